"""A whole discovery: try every route until nothing new works, and clean up whatever happened."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from tenantbleed.discover.accounts import add_existing_kinds, learn_accounts
from tenantbleed.discover.changing import Changes
from tenantbleed.discover.chats import prove_chat
from tenantbleed.discover.creating import Life, NoRecord
from tenantbleed.discover.guessing import create_bindings, creates_of, waves
from tenantbleed.discover.journal import Heading
from tenantbleed.discover.pool import Binding, Kind, kinds_in
from tenantbleed.discover.reading import Reads
from tenantbleed.discover.records import Stopped
from tenantbleed.discover.routes import Route, is_relative
from tenantbleed.discover.start import Start
from tenantbleed.discover.survey import Survey
from tenantbleed.discover.workbench import Failed, Workbench, open_records
from tenantbleed.engine.journal import Journal
from tenantbleed.engine.session import RunKeys
from tenantbleed.model.errors import AccessError
from tenantbleed.records.holding import Holding

_MOST_ROUNDS = 4
_MOST_STRANDED = 10  # a service that takes every write and gives none back is not filled with them


async def discover(
    start: Start, survey: Survey, tell: Callable[[str, str, str], None], journal: Journal
) -> None:
    """Fills `survey`. Raises Stopped or AccessError, after cleaning up, if it could not go on."""
    keys = RunKeys.fresh()
    journal.note(None, Heading(*keys, start.address))
    async with open_records(start, keys, journal) as records:
        bench = Workbench(survey, records, tell)
        work = asyncio.create_task(_learn_and_clean_up(bench))
        try:
            await asyncio.shield(work)
        except asyncio.CancelledError:
            # A write in flight must be answered, and its record found, before that can be deleted.
            records.stopped = records.stopped or "it was interrupted"
            await work


async def _learn_and_clean_up(bench: Workbench) -> None:
    survey = bench.survey
    survey.is_clean = False
    try:
        await _learn(bench)
    finally:
        await _check_database(bench)
        for record in await bench.records.clean_up():
            kind = record.kind
            is_expected = "delete" not in kind.handling
            left = survey.lasting if is_expected else survey.remaining
            if is_expected and not record.stored.is_stored:
                continue  # its write failed, and nothing could be done about it either way
            left.append(bench.records.describe(record, kind.route.name if kind.route else ""))
        survey.is_clean = not survey.remaining
    try:
        await bench.check_existing()
    except AccessError:
        return
    if survey.moved:
        raise Stopped(survey.moved)


async def _check_database(bench: Workbench) -> None:
    """After a reset, the numbers that set-up gave may be a customer's, so teardown must not send them."""
    broker = bench.trial.session.broker
    seen = [each for each in bench.standing.values() if each.stored.was_seen and not each.parents]
    if seen and broker.tears_down_by_ids:
        broker.is_same_database = False
        with suppress(AccessError):
            broker.is_same_database = await bench.records.look(seen[0]) is Holding.OURS


async def _learn(bench: Workbench) -> None:
    survey = bench.survey
    await learn_accounts(bench)
    creates, reads, changes = _Creates(bench), Reads(bench), Changes(bench)
    for number in range(_MOST_ROUNDS):
        before = sum(len(kind.ops) for kind in survey.kinds)
        await creates.try_all()
        if not number:
            add_existing_kinds(bench)
        await reads.try_all()
        await changes.try_all(creates.waiting)
        await bench.check_existing()
        if sum(len(kind.ops) for kind in survey.kinds) == before:
            break
    for kind in (each for each in survey.kinds if list(each.ops) == ["write"] and not each.has_id):
        survey.drop(kind, "write", "it gives no id, and no read shows what it stores")
    for kind in survey.kinds:
        kind.is_random = kind.is_random and bench.records.has_unique_ids(kind)
        for name, op in list(kind.ops.items()):
            if op.route in bench.suspects:
                survey.drop(kind, name, bench.suspects[op.route], "withheld")
    families = {each for kind in survey.kinds if kind.parents for each in kind.lineage()}
    deletable = [kind for kind in survey.kinds if kind in families and "delete" in kind.lineage()[0].handling]
    await bench.together(partial(bench.confirm, kind) for kind in deletable)


class _Creates:
    def __init__(self, bench: Workbench) -> None:
        self._bench, self._survey = bench, bench.survey
        self.waiting = set(creates_of(self._survey))  # they have not worked, and are no further changes
        self._tried: set[tuple[object, ...]] = set()
        self._refused: set[Route] = set()  # for what their bodies lacked
        self._stranded: set[Kind] = set()  # they failed, and left a record

    async def try_all(self) -> None:
        for wave in waves(self._survey, self.waiting):
            await self._bench.together(partial(self._try, route) for route in wave)

    async def _try(self, route: Route) -> None:
        bench, kind = self._bench, self._survey.kind_of[route]
        for ids in create_bindings(self._survey, route):
            # A refusal may ask for an optional id, so a create is tried again once the pool has one more.
            fitting = (slot for slot in bench.pool.slots(route) if bench.pool.fitting(route, slot, ids))
            key = (
                route,
                *(each.template for each in ids.values()),
                *(fitting if route in self._refused else ()),
            )
            if key in self._tried or kind in self._stranded or route not in self.waiting:
                continue
            self._tried.add(key)
            try:
                await self._prove(kind, route, ids)
            except Failed as failure:
                bench.fail(route, failure)
                self._refused |= {route} if failure.code in (400, 422) else set()
                self._stranded |= {e.kind for e in bench.records.all if e.kind is kind and e.stored.is_stored}
                if route.verb != "update":
                    continue
            except NoRecord:
                pass
            self.waiting.discard(route)

    async def _prove(self, kind: Kind, route: Route, ids: Binding) -> None:
        bench, survey = self._bench, self._survey
        if len(self._stranded) >= _MOST_STRANDED and not survey.setting.disposable:
            raise Failed(f"it was not tried, after {_MOST_STRANDED} records that could not be deleted")
        if route.verb == "ask" and not kinds_in(ids):
            await prove_chat(bench, kind, route, ids)
        else:
            await Life(bench, kind, route, ids).prove()
        bench.tell(kind.name if kind.ops else route.name, "works", "")
        # A plan names one record of each resource, so a folder's parent needs a resource of its own.
        relatives = (
            slot for e in survey.routes if kind.noun in e.nouns[-2:] for slot in e.inputs if slot.is_id
        )
        is_only = [each.noun for each in survey.kind_of.values()].count(kind.noun) == 1
        if is_only and "delete" in kind.ops and any(map(is_relative, relatives)):
            twin = survey.pool.new_kind(route, kind.noun, is_written=True, name=f"other_{kind.name}")
            twin.is_twin = True
            with suppress(Failed, NoRecord):
                await Life(bench, twin, route, ids).prove()
