"""Whether text is harmful, by OpenAI's moderation route."""

import itertools
from collections.abc import Sequence
from typing import Any

from pipebee.core import jsonio
from pipebee.core.errors import RecordError, UsageError
from pipebee.core.records import Batches, Record, Stream, check_fields, check_unused, prose, view
from pipebee.llm.cache import Origin
from pipebee.llm.client import Client
from pipebee.llm.models import Model
from pipebee.llm.spending import tokens
from pipebee.llm.types import Http, NotSent, Rejected
from pipebee.media.billing import MediaReply, MediaUsage, post, send_free, send_paid
from pipebee.media.routing import choose
from pipebee.media.runner import MediaRunner
from pipebee.ops.engine import Engine, Given, Save, Slot, Solver, written
from pipebee.vectors.chunks import sliding_spans

_FIELDS = ("flagged", "categories", "scores")
_PACK = 32
_PIECE_CHARACTERS = 8000
_OVERLAP_CHARACTERS = 400

Verdict = dict[str, Any]


def _verdict(results: Sequence[Any]) -> Verdict:
    """Of a text, from the results for its pieces: the worst that any of them got."""
    if len(results) == 1:
        return dict(results[0])
    names = dict.fromkeys(name for result in results for name in result["scores"])
    return {
        "flagged": any(result["flagged"] for result in results),
        "categories": sorted({name for result in results for name in result["categories"]}),
        "scores": {name: max(result["scores"].get(name, 0.0) for result in results) for name in names},
    }


def _parsed(result: Any) -> Verdict:
    if not isinstance(result["flagged"], bool):
        raise TypeError("no verdict")
    scores = result.get("category_scores") or {}
    return {
        "flagged": result["flagged"],
        "categories": sorted(name for name, applies in (result.get("categories") or {}).items() if applies),
        "scores": {name: float(score) for name, score in scores.items() if score is not None},
    }


def _mocked(reply: Any) -> Verdict:
    names = [] if isinstance(reply, bool) else reply
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise RecordError("the mock's reply must be true, false or a list of categories")
    return {"flagged": bool(reply), "categories": names, "scores": dict.fromkeys(names, 1.0)}


class _Solver(Solver):
    """A pack that is rejected, or answered only in part, is halved until only the text at fault fails."""

    def __init__(self, client: Client, model: Model, pack: int) -> None:
        self.model, self.pack_records = model, pack
        self.identity: list[Any] = ["moderate", _PIECE_CHARACTERS]
        self.jobs = client.jobs(model)
        self.check_mock = _mocked
        self._client = client

    def pack_limits(self) -> tuple[int, int]:
        return self.pack_records, 8 * _PIECE_CHARACTERS

    def solve(self, slots: list[Slot], save: Save) -> None:
        try:
            verdicts = self._verdicts([slot.item for slot in slots])
        except NotSent:
            return
        except RecordError as error:
            if len(slots) > 1 and isinstance(error, Rejected):
                self.solve(slots[: len(slots) // 2], save)
                self.solve(slots[len(slots) // 2 :], save)
            else:
                for slot in slots:
                    slot.failure = str(error)
            return
        for slot, verdict in zip(slots, verdicts, strict=True):
            slot.answer = verdict
        save(slots, Origin.ALONE)

    def _verdicts(self, texts: list[str]) -> list[Verdict]:
        cut = [[text[a:b] for a, b in sliding_spans(text, _PIECE_CHARACTERS, _OVERLAP_CHARACTERS)] for text in texts]
        pieces = [piece for pieces in cut for piece in pieces]
        packs = [pieces[start : start + self.pack_records] for start in range(0, len(pieces), self.pack_records)]
        rest = itertools.chain(*MediaRunner(self._client, self.model).in_pieces(self._ask, packs))
        return [_verdict([next(rest) for _ in pieces]) for pieces in cut]

    def _ask(self, texts: list[str]) -> list[Verdict]:
        client, model = self._client, self.model

        def run(http: Http) -> list[Verdict]:
            body = jsonio.loads(post(http, "/moderations", {"model": model.name, "input": texts}).content)
            return [_parsed(result) for result in body["results"]]

        if model.provider == "openai":
            results: list[Verdict] = send_free(client, model, run)
        else:
            likely, worst = (
                MediaUsage(sum(map(tokens.estimate, texts))),
                MediaUsage(sum(map(tokens.byte_length, texts))),
            )
            results = send_paid(client, model, lambda http: MediaReply(run(http)), likely, worst)
        if len(results) != len(texts):  # results have no ids, so none can be matched
            raise Rejected(f"{model.provider} gave {len(results)} verdicts for {len(texts)} texts")
        return results


def moderate(
    batches: Batches,
    client: Client,
    *,
    only: str | None = None,
    pack: int | None = None,
    fields: Sequence[str] = (),
    into: str | None = None,
) -> Stream:
    """Each record with `flagged`, `categories` and `scores`; or, unchanged, `only` the flagged or clean. Streams."""
    check_fields(fields)
    if only not in (None, "flagged", "clean"):
        raise UsageError("--only is flagged or clean")
    if only and into:
        raise UsageError("--only adds no field, so it cannot go with --as")
    if pack is not None and pack < 1:
        raise UsageError("pack must be above 0")
    model = choose(client)

    def item_of(record: Record) -> Any:
        check_unused(record, [] if only else [into] if into else _FIELDS)
        text = prose(view(record.data, fields))
        return text if text.strip() else Given(_mocked(False))

    def result(record: Record, verdict: Verdict) -> Record | None:
        if only:
            return record if verdict["flagged"] == (only == "flagged") else None
        return record.adding({into: verdict} if into else verdict)

    return written(Engine(client, _Solver(client, model, pack or _PACK)).run(batches, item_of), result)
