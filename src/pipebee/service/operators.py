"""The record operators: the options of each, and `apply`, which runs it on a stream of records."""

from collections.abc import Iterable, Mapping
from dataclasses import field
from typing import TYPE_CHECKING, Annotated, Any

from pipebee.service.base import Flag, Names, Range, listed, whole
from pipebee.service.options import MODEL, AnswerOptions, As, AttachOptions, Limit, Pack, RecordOptions, Seed, Top

if TYPE_CHECKING:
    from pipebee.core.records import Batches, Stream
    from pipebee.llm.client import Client

_AUDIT = "Afterwards, ask again about N records one at a time, and report the agreement."
_APPROX = "Ask about only part of the input, keeping precision and recall of at least TARGET, such as 0.9. Buffers."
Audit = Annotated[int | None, Flag("--audit N", _AUDIT, within=whole())]
Candidates = Annotated[
    int | None,
    Flag("--candidates N", "How many near records the model is asked about, for each.", within=whole(1, 1000)),
]
Threshold = Annotated[
    float | None, Flag("--threshold COSINE", "With -m tiny: the least similarity that counts.", MODEL, Range(-1, 1))
]


class FilterOptions(AttachOptions, RecordOptions):
    """The options of `ai-filter`."""

    criterion: str = field(kw_only=False)
    invert: Annotated[bool, Flag("--invert", "Keep the records that do not meet it.")] = False
    approx: Annotated[float | None, Flag("--approx TARGET", _APPROX, within=Range(0.5, 1))] = None
    seed: Seed = 0
    limit: Limit = None
    audit: Audit = None
    pack: Pack = None
    threshold: Threshold = None

    def apply(self, batches: "Batches", client: "Client") -> "Stream":
        from pipebee.ops.filter import keep

        return keep(
            batches,
            self.criterion,
            client,
            fields=listed(self.fields),
            invert=self.invert,
            pack=self.pack,
            threshold=self.threshold,
            audit=self.audit,
            approx=self.approx,
            seed=self.seed,
            limit=self.limit,
            attaching=self.attaching(client),
        )


class MapOptions(AnswerOptions, AttachOptions, RecordOptions):
    """The options of `ai-map`."""

    instruction: str = field(kw_only=False)
    as_: As = None
    limit: Limit = None
    pack: Pack = None

    def apply(self, batches: "Batches", client: "Client", values: Mapping[str, Any] | None = None) -> "Stream":
        from pipebee.ops.map import transform

        return transform(
            batches,
            self.instruction,
            client,
            fields=listed(self.fields),
            schema=self.parsed_schema,
            into=self.as_,
            pack=self.pack,
            max_tokens=self.max_tokens,
            values=values,
            limit=self.limit,
            attaching=self.attaching(client),
        )


class ClassifyOptions(AttachOptions, RecordOptions):
    """The options of `ai-classify`."""

    into: Annotated[
        str | Iterable[str] | Mapping[str, str],
        Flag("--into LABELS", "a,b,c or @FILE, with a label a line. A description may follow ': '."),
    ] = field(kw_only=False)
    hint: str = field(default="", kw_only=False)
    multi: Annotated[bool, Flag("--multi", "Give each a list of all the labels that apply.")] = False
    as_: As = None
    limit: Limit = None
    audit: Audit = None
    pack: Pack = None
    threshold: Threshold = None

    def apply(self, batches: "Batches", client: "Client") -> "Stream":
        from pipebee.ops.classify import classify, parse_labels

        return classify(
            batches,
            parse_labels(self.into),
            client,
            hint=self.hint,
            multi=self.multi,
            fields=listed(self.fields),
            into=self.as_,
            pack=self.pack,
            threshold=self.threshold,
            audit=self.audit,
            limit=self.limit,
            attaching=self.attaching(client),
        )


class SortOptions(RecordOptions):
    """The options of `ai-sort`."""

    criterion: str = field(kw_only=False)
    top: Top = None

    def apply(self, batches: "Batches", client: "Client") -> "Stream":
        from pipebee.ops.sort import sort

        return sort(batches, self.criterion, client, fields=listed(self.fields), top=self.top)


class PairOptions(RecordOptions):
    """What the operators that compare pairs of records take."""

    as_: As = None
    limit: Limit = None
    candidates: Candidates = None
    pack: Pack = None
    threshold: Threshold = None


class DedupeOptions(PairOptions):
    """The options of `ai-dedupe`."""

    hint: str = field(default="", kw_only=False)
    groups: Annotated[bool, Flag("--groups", "Keep every record, and add the number of its group.")] = False

    def apply(self, batches: "Batches", client: "Client") -> "Stream":
        from pipebee.ops.dedupe import dedupe

        return dedupe(
            batches,
            client,
            hint=self.hint,
            groups=self.groups,
            fields=listed(self.fields),
            into=self.as_,
            candidates=self.candidates,
            limit=self.limit,
            pack=self.pack,
            threshold=self.threshold,
        )


class JoinOptions(PairOptions):
    """The options of `ai-join`."""

    criterion: str = field(kw_only=False)
    left: Annotated[bool, Flag("--left", "Also write the records that have no match.")] = False
    other_fields: Annotated[Names, Flag("--other-field NAME", "Like -f, for the records of FILE.")] = ()

    def apply(self, batches: "Batches", client: "Client", others: "Batches") -> "Stream":
        from pipebee.ops.join import join

        return join(
            batches,
            self.criterion,
            others,
            client,
            left=self.left,
            fields=listed(self.fields),
            other_fields=listed(self.other_fields),
            into=self.as_,
            candidates=self.candidates,
            limit=self.limit,
            pack=self.pack,
            threshold=self.threshold,
        )


class ReduceOptions(AnswerOptions, RecordOptions):
    """The options of `ai-reduce`."""

    instruction: str = field(kw_only=False)
    by: Annotated[Names, Flag("--by FIELD", "Write one record for each value of this field. Repeatable.")] = ()
    as_: As = None

    def apply(self, batches: "Batches", client: "Client") -> "Stream":
        from pipebee.ops.reduce import reduce

        return reduce(
            batches,
            self.instruction,
            client,
            by=listed(self.by),
            fields=listed(self.fields),
            schema=self.parsed_schema,
            into=self.as_,
            max_tokens=self.max_tokens,
        )
