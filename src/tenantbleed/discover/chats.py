"""Tries a route that answers a prompt and names no record, and finds out what it remembers."""

from contextlib import suppress
from dataclasses import replace
from time import perf_counter
from typing import Any

from tenantbleed.check.locating import spelt
from tenantbleed.discover.creating import Life, NoRecord
from tenantbleed.discover.drafting import Draft
from tenantbleed.discover.guessing import handlers_of
from tenantbleed.discover.pool import Binding, Kind
from tenantbleed.discover.records import TrialRecord
from tenantbleed.discover.routes import Route
from tenantbleed.discover.trial import Answer
from tenantbleed.discover.workbench import Failed, Workbench
from tenantbleed.model.documents import leaves
from tenantbleed.plan.openapi.naming import last_name
from tenantbleed.plan.openapi.shapes import plain
from tenantbleed.plan.variables import as_literal
from tenantbleed.records.record import Seen

_REMEMBER = "Remember this: {content}"
ANSWERS = ("answer", "reply", "response", "output", "completion", "content", "text", "delta", "message")


async def prove_chat(bench: Workbench, kind: Kind, route: Route, ids: Binding) -> None:
    """Raises Failed unless the route answers, and NoRecord if it turns out to be a change to a record."""
    record = bench.records.new(kind, is_standing=True)
    may_be_stored = bool(handlers_of(bench.survey, kind).gets)
    kind.is_written = kind.has_id = False  # until it is seen to remember

    async def send(draft: Draft) -> Answer:
        return await bench.records.change(draft.keys(kind), record)

    telling, told = await bench.first_working(bench.survey.draft(route, ids, prompt=_REMEMBER), kind, send)
    if inside := await _conversation_in(bench, route, record, told):
        # Each answer is then a record in a conversation of the run's own, and goes when that does.
        kind.is_written = kind.has_id = True
        await Life(bench, kind, route, ids | inside).prove()
        asking = replace(telling, prompt="{query}", ids=telling.ids | inside)
        known = ["prompt"] * record.is_in(told)
        bench.survey.keep(kind, asking, _described(asking.keys(kind), told, record, known), "ask")
        return
    asking, asker = replace(telling, prompt="{query}"), bench.records.new(kind, is_standing=True)
    # A question that is kept needs a word of its own, or nothing could show that it may be deleted.
    first = replace(asking, prompt="{title}") if may_be_stored else asking
    answer, keys = await bench.records.change(first.keys(kind), asker), asking.keys(kind)
    remembers = record.is_in(answer)
    source = next((each for each, its in bench.standing.items() if each.has_text and its.is_in(answer)), None)
    knows = {"memory": source or remembers, "history": source and remembers, "prompt": record.is_in(told)}
    known = [name for name in knows if knows[name]]
    keys = _described(keys, answer, record, known)
    is_stored = may_be_stored and await _stores_answers(
        bench, kind, route, ids, {record: told, asker: answer}
    )
    if source and source.is_written and "ask" not in source.ops:
        bench.survey.keep(source, asking, keys, "ask")
        return
    # What comes back in a later answer was stored, so saying it is this resource's write.
    if remembers and not is_stored:
        kind.is_written, kind.handling["write"] = True, telling.keys(kind)
        bench.note_stream(kind.handling["write"], told)
        bench.survey.keep(kind, telling, kind.handling["write"], "write")
        record.stored.note(Seen.WRITTEN, perf_counter())
        bench.standing[kind] = record
    elif source and not remembers:
        keys["knows"] = known[1:]
    bench.survey.keep(kind, asking, keys, "ask")
    bench.pool.kinds += [kind] * (not is_stored)


async def _stores_answers(
    bench: Workbench, kind: Kind, route: Route, ids: Binding, earlier: dict[TrialRecord, Answer]
) -> bool:
    """Where a route reads an answer by its id, each prompt writes a record, as the `earlier` ones did."""
    kind.is_written = kind.has_id = True
    with suppress(Failed, NoRecord):
        await Life(bench, kind, route, ids).prove()
        for record, answer in earlier.items():
            if (answer_id := dict(leaves(answer.document)).get(kind.id_path)) is not None:
                await bench.records.remove(bench.records.adopt(record, answer_id))
        return True
    kind.is_written = kind.has_id = False
    kind.has_text, kind.handling = True, {}
    return False


async def _conversation_in(bench: Workbench, route: Route, record: TrialRecord, told: Answer) -> Binding:
    """A service that is not given a conversation may start one, and say so. A run would leave many."""
    given = {
        plain(last_name(path)): value for each in told.documents for path, value in leaves(each) if value
    }
    for slot in (each for each in bench.pool.slots(route) if plain(each.name) in given):
        for id in bench.pool.fitting(route, slot, {})[:1]:
            if id.kind and id == id.kind.id and "delete" in id.kind.handling and not id.kind.parents:
                bench.pool.meant.add((route, slot))
                await bench.records.remove(bench.records.adopt(record, given[plain(slot.name)], id.kind))
                return {slot: id}
    return {}


def _described(keys: dict[str, Any], answer: Answer, record: TrialRecord, known: list[str]) -> dict[str, Any]:
    """With what the chat knows, and where and how its answer comes."""
    keys = keys | ({"knows": known} if known else {})
    keys |= {"text": as_literal(at, template=False)} if (at := _answer_in(answer, record)) else {}
    Workbench.note_stream(keys, answer)
    return keys


def _answer_in(answer: Answer, record: TrialRecord) -> str | None:
    texts = [
        (path, value) for each in answer.documents for path, value in leaves(each) if isinstance(value, str)
    ]
    named = [(path, value) for path, value in texts if plain(last_name(path)) in ANSWERS and value]
    return next((spelt(path) for path, _ in sorted(named, key=lambda leaf: not record.holds(leaf[1]))), None)
