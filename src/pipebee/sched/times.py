"""Intervals, schedules and active hours. Instants are seconds since 1970; `zone` None is the machine's."""

import contextlib
import functools
import re
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo

from pipebee.core.errors import UsageError

_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}
_UNITS = {spelling: size for unit, size in _SECONDS.items() for spelling in (unit, unit + "s", unit[0])}
_UNITS |= {"sec": 1, "secs": 1, "min": 60, "mins": 60, "hr": 3600, "hrs": 3600}
_ADVERBS = {"minutely": "1m", "hourly": "1h", "daily": "1d", "weekly": "1w"}
_WEEK = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_GROUPS = {"daily": range(7), "day": range(7), "everyday": range(7), "weekday": range(5), "weekend": range(5, 7)}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CRON_NAMES = {day[:3]: (n + 1) % 7 for n, day in enumerate(_WEEK)} | {month: n for n, month in enumerate(_MONTHS, 1)}
_CLOCK = r"(?:noon|midnight|\d{1,2}(?::\d\d)?(?: ?[ap]m)?)"
_MOST_SLACK_SECONDS = 30
_LONGEST_SECONDS = 36525 * 86400
_MINUTE = timedelta(minutes=1)


def _normalize(text: str) -> str:
    return " ".join(text.lower().replace("\u2013", "-").split()).removeprefix("every ")


def parse_duration(text: str) -> float:
    """Seconds, from the likes of 5m, every 15m, 1h30m, 2 hours and hourly."""
    words = _ADVERBS.get(tidied := _normalize(text), f"1 {tidied}" if tidied in _SECONDS else tidied)
    parts = re.findall(part := r"(\d{1,9}(?:\.\d+)?) ?([a-z]+) ?", words)
    if re.sub(part, "", words) or not all(unit in _UNITS for _, unit in parts) or not any(float(n) for n, _ in parts):
        raise UsageError(f"{text!r} is not a length of time such as 5m, every 15m, 2 hours or hourly")
    if (seconds := sum(float(number) * _UNITS[unit] for number, unit in parts)) > _LONGEST_SECONDS:
        raise UsageError(f"{text!r} is more than 100 years")
    return seconds


def _minute_of_day(clock: str) -> int:
    clock = {"noon": "12:00", "midnight": "0:00"}.get(clock, clock)
    hour, minute, half = re.findall(r"(\d+)(?::(\d+))? ?([ap]m)?", clock)[0]
    total = (int(hour) % 12 + 12 * (half == "pm") if half else int(hour)) * 60 + int(minute or 0)
    if int(minute or 0) > 59 or total > 1440 or (half and not 1 <= int(hour) <= 12):
        raise ValueError(clock)
    return total


def _days(text: str) -> frozenset[int]:
    """Days of the week, Monday being 0. Raises ValueError."""

    def day(word: str) -> int:
        [number] = [n for n, name in enumerate(_WEEK) if len(word) > 2 and (name + "s").startswith(word)]
        return number

    days: set[int] = set()
    for word in re.split(r"(?:[, ]|\band\b)+", re.sub(r" ?(-|\bto\b) ?", "-", text).strip()):
        if group := _GROUPS.get(word.removesuffix("s") or "daily"):
            days.update(group)
        else:
            first, _, last = word.partition("-")
            days.update((day(first) + step) % 7 for step in range((day(last or first) - day(first)) % 7 + 1))
    return frozenset(days)


@dataclass(frozen=True)
class Interval:
    seconds: float

    def next_after(self, started: float) -> float:
        return started + self.seconds

    def is_due(self, started: float, now: float) -> bool:
        """True slightly early too. Otherwise a punctual tick that follows a late one would skip the task."""
        return now >= self.next_after(started) - min(self.seconds / 4, _MOST_SLACK_SECONDS)

    @property
    def suits_five_minutes(self) -> bool:
        return self.seconds % 300 == 0


@dataclass(frozen=True)
class Schedule:
    """A cron schedule. croniter is given only wall-clock times, so daylight saving cannot confuse it."""

    cron: str
    zone: tzinfo | None

    @staticmethod
    def parse(text: str, zone: tzinfo | None) -> "Schedule":
        cron = f"@{words}" if (words := _normalize(text)) in ("hourly", "daily", "weekly", "monthly") else words
        try:
            if match := re.fullmatch(rf"([a-z][a-z, -]*?)(?: at)?(?: ({_CLOCK}))?", cron):
                hour, minute = divmod(_minute_of_day(match[2] or "0") % 1440, 60)
                cron = f"{minute} {hour} * * {','.join(str((day + 1) % 7) for day in sorted(_days(match[1])))}"
            if not cron.startswith("@") and len(cron.split()) != 5:
                raise ValueError(cron)
            cron = re.sub(r"(?<![\w/])(\w+)-(\w+)(/\d+)?", _without_empty_range, cron)
            _next_occurrence(cron, datetime(2000, 1, 1))
        except (ValueError, KeyError):
            raise UsageError(f"{text!r} is not a schedule such as monday 9am, weekdays 09:30 or */5 * * * *") from None
        return Schedule(cron, zone)

    def next_after(self, started: float) -> float:
        """When the clock first reaches the next occurrence. One that it jumps over counts as reached by the jump."""
        moment = datetime.fromtimestamp(started, self.zone)
        while moment.fold:  # in a repeated hour, the clock has already been to the end of it
            moment = datetime.fromtimestamp(started := started - 1 - started % 60, self.zone)
        wall = _next_occurrence(self.cron, moment.replace(tzinfo=None, second=0, microsecond=0))
        while True:
            instant = wall.replace(tzinfo=self.zone).timestamp()
            if datetime.fromtimestamp(instant, self.zone).replace(tzinfo=None) == wall:
                return instant
            wall += _MINUTE

    def is_due(self, started: float, now: float) -> bool:
        return now >= self.next_after(started)

    @property
    def suits_five_minutes(self) -> bool:
        return bool(re.match(r"@|(\*/)?\d?[05](,\d?[05])* ", self.cron))


def _without_empty_range(match: re.Match[str]) -> str:
    """croniter takes a range such as 9-9 for a whole cycle. To cron it is one value."""
    first, last = (int(end) if end.isdigit() else _CRON_NAMES.get(end) for end in match.group(1, 2))
    is_weekday = " " not in match.string[match.end() :]
    is_sunday = is_weekday and first == 7 and last == 0
    return match[1] if is_sunday or (first is not None and first == last) else match[0]


@functools.lru_cache(maxsize=4096)
def _next_occurrence(cron: str, wall: datetime) -> datetime:
    from croniter import croniter

    following: datetime = croniter(cron, wall).get_next(datetime)
    return following


@dataclass(frozen=True)
class Window:
    """Active hours, in minutes of the day, the end left out. One that crosses midnight belongs to the day it starts."""

    days: frozenset[int]
    start: int
    end: int
    zone: tzinfo | None

    @staticmethod
    def parse(text: str, zone: tzinfo | None) -> "Window":
        pattern = rf"([a-z, -]*?) ?(?:(?:between |from )?({_CLOCK}) ?(?:-|and|to) ?({_CLOCK}))?"
        if (match := re.fullmatch(pattern, _normalize(text))) and match[0]:
            with contextlib.suppress(ValueError):
                start, end = _minute_of_day(match[2] or "0"), _minute_of_day(match[3] or "24")
                if start != end:
                    return Window(_days(match[1]), start, end, zone)
        raise UsageError(f"{text!r} is not a span such as weekdays between 09:00-17:00")

    def holds(self, instant: float) -> bool:
        moment = datetime.fromtimestamp(instant, self.zone)
        minute, day = moment.hour * 60 + moment.minute, moment.weekday()
        if self.start < self.end:
            return day in self.days and self.start <= minute < self.end
        return day in self.days if minute >= self.start else minute < self.end and (day - 1) % 7 in self.days

    def first_from(self, instant: float) -> float:
        if self.holds(instant):
            return instant
        days = ",".join(str((day + 1) % 7) for day in sorted(self.days))
        return Schedule(f"{self.start % 60} {self.start // 60 % 24} * * {days}", self.zone).next_after(instant)
