"""A whole discovery: try every route until nothing new works, and clean up whatever happened."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from tenantbleed.discover.accounts import add_existing_kinds, learn_accounts
from tenantbleed.discover.changing import Changes
from tenantbleed.discover.chats import prove_chat
from tenantbleed.discover.creating import Life, NoRecord
from tenantbleed.discover.journal import Heading
from tenantbleed.discover.pool import kinds_in
from tenantbleed.discover.reading import Reads
from tenantbleed.discover.records import Stopped
from tenantbleed.discover.routes import Route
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
            is_expected = "delete" not in kind.handling and not record.is_doubtful
            left = survey.lasting if is_expected else survey.remaining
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
        await changes.try_all([e for e in survey.routes if e.verb != "read" and e not in creates.waiting])
        await bench.check_existing()
        if sum(len(kind.ops) for kind in survey.kinds) == before:
            return


class _Creates:
    def __init__(self, bench: Workbench) -> None:
        self._bench, self._survey = bench, bench.survey
        self.waiting = set(self._survey.creates())  # they have not worked, and are no further changes
        self._tried: set[tuple[object, ...]] = set()
        self._stranded = 0

    async def try_all(self) -> None:
        for wave in self._survey.waves(self.waiting):
            await self._bench.together(partial(self._try, route) for route in wave)

    async def _try(self, route: Route) -> None:
        bench, survey = self._bench, self._survey
        kind = survey.kind_for(route)
        for ids in survey.create_bindings(route):
            if (key := (route, *(each.template for each in ids.values()))) in self._tried:
                continue
            self._tried.add(key)
            try:
                if self._stranded >= _MOST_STRANDED and not survey.disposable:
                    raise Failed(
                        f"it was not tried, after {self._stranded} records that could not be deleted"
                    )
                if route.verb == "ask" and not kinds_in(ids):
                    await prove_chat(bench, kind, route, ids)
                else:
                    await Life(bench, kind, route, ids).prove()
            except NoRecord:
                break
            except Failed as failure:
                bench.fail(route, failure)
                if any(each.kind is kind and each.stored.is_stored for each in bench.records.all):
                    self._stranded += 1
                    self._tried |= {
                        (route, *(e.template for e in more.values()))
                        for more in survey.create_bindings(route)
                    }
            else:
                bench.tell(kind.name, "works", "")
                break
        else:
            if route.verb != "update":
                return
        self.waiting.discard(route)
