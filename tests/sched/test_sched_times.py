"""When a task is due, tick by tick."""

import random
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from pipebee.sched.tasks import read_plan
from pipebee.sched.times import Schedule
from support.skills import write


def task(settings, zone="UTC"):
    write("SCHEDULER.toml", f'timezone = "{zone}"\n[t]\ntask = {{run = "true"}}\n{settings}')
    plan = read_plan(".")
    return plan.tasks.get("t") or str(plan.faults["t"])


def runs(settings, start, hours, zone="UTC", jitter=lambda: 0):
    """The local times at which five-minute ticks run a task that last ran at `start`."""
    chosen, times = task(settings, zone), []
    began = started = datetime.fromisoformat(start).replace(tzinfo=ZoneInfo(zone)).timestamp()
    for tick in range(1, int(hours * 12) + 1):
        if chosen.is_due(started, now := began + tick * 300 + jitter()):
            times.append(datetime.fromtimestamp(started := now, ZoneInfo(zone)).strftime("%a %H:%M"))
    return times


@pytest.mark.parametrize(
    ("text", "seconds"), [("5m", 300), ("Every 15m", 900), ("1H", 3600), ("2 hours", 7200), ("HOURLY", 3600)]
)
def test_intervals(text, seconds):
    assert task(f'interval = "{text}"').timing.seconds == seconds


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Monday 9AM", ["Mon 09:00"]),
        ("daily 12am", ["Sat 00:00", "Sun 00:00", "Mon 00:00"]),
        ("weekdays 09:30", ["Fri 09:30", "Mon 09:30"]),
        ("sat, sun at 12pm", ["Sat 12:00", "Sun 12:00"]),
        ("0 8 * * 0", ["Sun 08:00"]),
        ("0 8 * * 7", ["Sun 08:00"]),
        ("0 8 * * FRI", ["Fri 08:00"]),
    ],
)
def test_schedules(text, expected):
    assert runs(f'schedule = "{text}"', "2027-01-01T01:00", 90) == expected


@pytest.mark.parametrize(
    "settings",
    [
        'interval = "5"',
        'interval = "0m"',
        'interval = "5 months"',
        'schedule = "monday 25:00"',
        'schedule = "0 0 30 2 *"',
        'schedule = "daily 9am"\ninterval = "5m"',
        'intervall = "5m"',
        'interval = "5m"\ntimezone = "Mars/Olympus"',
        'interval = "5m"\nactive_schedule = "sometimes"',
        'interval = "5m"\ndepends_on = "t"',
        'interval = "5m"\nenabled = "no"',
    ],
)
def test_a_wrong_setting_names_the_task(settings):
    assert task(settings).startswith("task t")


def test_a_five_minute_task_runs_on_every_five_minute_tick():
    draw = random.Random(1)
    assert len(runs('interval = "5m"', "2027-01-01T00:00", 24, jitter=lambda: draw.uniform(0, 20))) == 288


@pytest.mark.parametrize(
    ("zone", "start", "clock", "expected"),
    [
        ("America/New_York", "2027-03-13T12:00", "02:30", ["Sun 03:00", "Mon 02:30"]),
        ("America/New_York", "2027-11-06T12:00", "01:30", ["Sun 01:30", "Mon 01:30"]),
        ("Australia/Lord_Howe", "2027-10-02T12:00", "02:15", ["Sun 02:30", "Mon 02:15"]),
        ("Australia/Lord_Howe", "2027-04-03T12:00", "01:45", ["Sun 01:45", "Mon 01:45"]),
        ("America/Santiago", "2027-09-04T12:00", "00:00", ["Sun 01:00", "Mon 00:00"]),
    ],
)
def test_each_local_time_fires_once_when_the_clocks_change(zone, start, clock, expected):
    assert runs(f'schedule = "daily {clock}"', start, 48, zone) == expected


def test_active_hours_across_midnight_belong_to_the_day_they_start():
    settings = 'interval = "2h"\nactive_schedule = "friday between 22:00-03:00"'
    assert runs(settings, "2027-01-01T00:00", 72) == ["Fri 22:00", "Sat 00:00", "Sat 02:00"]


@pytest.mark.parametrize(
    ("cron", "same"),
    [
        ("0 9-9 * * *", "0 9 * * *"),
        ("0 0 * * 1-1", "0 0 * * 1"),
        ("5-5/2 09-9,12-13 * * *", "5 09,12-13 * * *"),
        ("0 0 3-3 feb-2 mon-mon", "0 0 3 feb mon"),
        ("0 0 * * 7-sun", "0 0 * * 7"),
    ],
)
def test_a_range_of_one_value_is_that_value(cron, same):
    assert Schedule.parse(cron, None) == Schedule.parse(same, None)
