"""The block of a `recommend`, as selections of clauses. Registers are inserted later, so data is never a tag."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

from pipebee.core import limits
from pipebee.core.errors import suggest
from pipebee.ss.errors import SourceError
from pipebee.ss.language import strings
from pipebee.ss.language.nodes import Clause, Const, Expression, Operation
from pipebee.ss.language.signatures import CLAUSES

_ATTRIBUTES = {
    "from": (),
    "match": (),
    "reject": (),
    "min": ("length",),
    "max": ("length",),
    "contains": ("text", "value"),
    "matches": ("pattern", "regex"),
    "rank": ("by", "context", "id"),
    "score": ("by", "context", "weight"),
    "limit": ("n", "value"),
    "rule": ("id", "extends"),
    "extends": ("rule", "id", "ref"),
    "select": ("rule", "rank", "limit", "from"),
    "recommend": (),
}
_PARENTS = ("rule", "select", "rank", "recommend")
_ATTRIBUTE = re.compile(r"""\s+(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|((?:(?!/>)[^\s"'>])+))""")
_OPENING = re.compile(rf"<(\w+)((?:{_ATTRIBUTE.pattern})*+)\s*(?P<empty>/?)>")
_BETWEEN = re.compile(r"(?:\s+|<!--.*?-->|#[^\n]*)*+", re.DOTALL)
_ENTITIES = {"&lt;": "<", "&gt;": ">", "&amp;": "&", "&quot;": '"', "&apos;": "'"}

_Valued = tuple[Clause, Expression]


@dataclass(eq=False)
class _Tag:
    name: str
    offset: int
    attributes: dict[str, str] = field(default_factory=dict)
    text: str = ""
    children: list["_Tag"] = field(default_factory=list)

    @property
    def value(self) -> str:
        """Its text, or the attribute that may stand for that."""
        if not (value := self.text or next(iter(self.attributes.values()), "")):
            raise SourceError(self.offset, f"<{self.name}> is empty")
        return value


def selections(text: str, offset: int, on_read: strings.OnRead) -> list[list[_Valued]]:
    """The clauses of each `<select>`, with its rules written out; without any, those of the block."""
    tags, _ = _tags(text, 0, offset, None, 0)
    if len(tags) == 1 and tags[0].name == "recommend":
        tags = tags[0].children
    return _Block(tags, on_read).selections(offset)


def _tags(text: str, at: int, offset: int, parent: _Tag | None, depth: int) -> tuple[list[_Tag], int]:
    tags: list[_Tag] = []
    while (at := _BETWEEN.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        if parent and text.startswith(closing := f"</{parent.name}>", at):
            return tags, at + len(closing)
        if not (opening := _OPENING.match(text, at)) or depth > 4:
            raise SourceError(offset + at, "expected a tag, such as <from>$list</from>")
        tag, at = _Tag(opening[1], offset + at), opening.end()
        if tag.name not in _ATTRIBUTES:
            raise SourceError(tag.offset, f"there is no tag <{tag.name}>; {suggest(tag.name, _ATTRIBUTES)}")
        for name, *values in _ATTRIBUTE.findall(opening[2]):
            if name not in _ATTRIBUTES[tag.name]:
                raise SourceError(tag.offset, f"<{tag.name}> has no {name}; {suggest(name, _ATTRIBUTES[tag.name])}")
            tag.attributes[name] = _plain("".join(values))
        tags.append(tag)
        if opening["empty"] or (tag.attributes and tag.name != "rule" and not _is_closed(tag.name, text, at)):
            continue
        if (end := text.find(f"</{tag.name}>", at)) < 0:
            raise SourceError(tag.offset, f"<{tag.name}> is never closed; add </{tag.name}>, or end it with />")
        if tag.name in _PARENTS and (tag.name != "rank" or text[at:end].lstrip().startswith("<")):
            tag.children, at = _tags(text, at, offset, tag, depth + 1)
        else:
            tag.text, at = _plain(text[at:end].strip()), end + len(tag.name) + 3
    if parent:
        raise SourceError(parent.offset, f"<{parent.name}> is never closed")
    return tags, at


def _is_closed(name: str, text: str, at: int) -> bool:
    """A tag whose attributes say it all may go without its slash."""
    following = re.compile(rf"<(/?){name}\b").search(text, at)
    return bool(following and following[1])


def _plain(text: str) -> str:
    return re.sub("|".join(_ENTITIES), lambda match: _ENTITIES[match[0]], text)


class _Block:
    def __init__(self, tags: list[_Tag], on_read: strings.OnRead) -> None:
        self._on_read = on_read
        self._selects = [tag for tag in tags if tag.name == "select"]
        self._named: dict[str, dict[str, _Tag]] = {"rule": {}, "rank": {}}
        self._shared: list[_Tag] = []
        for tag in tags:
            if tag.name == "rule" or (tag.name == "rank" and "id" in tag.attributes and self._selects):
                if (name := tag.attributes.get("id", "")) in ("", *self._named[tag.name]):
                    raise SourceError(tag.offset, f"a <{tag.name}> needs an id of its own")
                self._named[tag.name][name] = tag
            elif tag.name != "select":
                self._shared.append(tag)

    def selections(self, offset: int) -> list[list[_Valued]]:
        rules = self._named["rule"]
        for rule in rules.values():  # a rule that nothing selects must be sound too
            self._clauses([rule], (), set())
        chosen = [[select] for select in self._selects] or [list(rules.values())]
        found = [self._clauses([*self._shared, *tags], (), set()) for tags in chosen]
        if not all(any(clause.tag == "from" for clause, _ in clauses) for clauses in found):
            raise SourceError(offset, "recommend needs a <from>$list</from>")
        return found

    def _clauses(self, tags: list[_Tag], path: tuple[_Tag, ...], seen: set[_Tag]) -> list[_Valued]:
        clauses: list[_Valued] = []
        for tag in tags:
            if tag in path:
                ids = [each.attributes["id"] for each in (*path[path.index(tag) :], tag) if each.name == "rule"]
                raise SourceError(tag.offset, f"rules extend one another in a cycle: {' > '.join(ids)}")
            if len(path) > limits.SS_EXPRESSION_DEPTH:
                raise SourceError(tag.offset, f"rules extend one another more than {limits.SS_EXPRESSION_DEPTH} deep")
            if tag not in seen:
                seen.add(tag)
                clauses += self._clauses(self._included(tag), (*path, tag), seen) if tag.name != "rank" else []
                clauses += self._own(tag)
        return clauses

    def _included(self, tag: _Tag) -> list[_Tag]:
        get = tag.attributes.get
        names = tag.value if tag.name == "extends" else get("extends") or get("rule", "")
        included = []
        for name in names.replace(",", " ").split():
            if name not in self._named["rule"]:
                raise SourceError(tag.offset, f"there is no rule {name}; {suggest(name, self._named['rule'])}")
            included.append(self._named["rule"][name])
        if any(child.name in ("rule", "select", "recommend") for child in tag.children):
            raise SourceError(tag.offset, f"<{tag.name}> cannot hold a rule or a select")
        if tag.name == "select":
            if rank := get("rank"):
                included.append(self._named["rank"].get(rank) or _Tag("rank", tag.offset, {"by": rank}))
            included += [_Tag(name, tag.offset, text=get(name, "")) for name in ("from", "limit") if get(name)]
        return included + tag.children

    def _own(self, tag: _Tag) -> list[_Valued]:
        if tag.name == "score" or (tag.name == "rank" and any(child.name != "score" for child in tag.children)):
            raise SourceError(tag.offset, "a <score> goes in a <rank>, and nothing else does")
        if tag.name == "rank":
            return [self._rank(each, tag) for each in tag.children or [tag]]
        if tag.name not in CLAUSES:
            return []
        form = strings.PATTERN if tag.name == "matches" else strings.UNQUOTED
        value = self._value(tag.value, tag, form)
        match value:  # a register alone keeps its type, and may hold a whole pattern
            case Operation("text", [Operation("escape", [alone])]) | Operation("text", [alone]):
                value = alone
        if isinstance(value, Const) and (fault := clause_error(tag.name, value.value)):
            raise SourceError(tag.offset, fault)
        return [(Clause(tag.name, 1), value)]

    def _rank(self, tag: _Tag, rank: _Tag) -> _Valued:
        by = tag.text or tag.attributes.get("by") or rank.attributes.get("by", "")
        context = tag.attributes.get("context") or rank.attributes.get("context")
        try:
            weight = float(tag.attributes.get("weight", 1))
        except ValueError:
            weight = math.nan
        if not math.isfinite(weight):
            raise SourceError(tag.offset, "a weight is a number")
        if not (by or context):
            raise SourceError(tag.offset, f'<{tag.name}> needs a criterion, as in by="urgency"')
        return Clause("rank", weight), self._value(f"{by or 'relevance'} to: {context}" if context else by, tag)

    def _value(self, text: str, tag: _Tag, form: re.Pattern[str] = strings.UNQUOTED) -> Expression:
        return strings.template(text, tag.offset, lambda name, _: self._on_read(name, tag.offset), form)


def clause_error(tag: str, value: Any) -> str:
    """What is wrong with the value of a clause, if anything."""
    if tag in ("min", "max", "limit") and not re.fullmatch(r"\s*[0-9]{1,18}(\.0)?\s*", str(value)):
        return f"<{tag}> takes a whole number"
    try:
        if tag == "matches":
            re.compile(str(value))
    except (re.error, OverflowError, RecursionError) as error:
        return f"<matches> holds no regular expression: {error}"
    return ""
