"""Runs the suites against a plan's target, and cleans up after each trial."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable
from functools import partial
from itertools import count
from typing import TypeVar, get_args

from tenantbleed.corpus.agent import Agent
from tenantbleed.corpus.cases import DATA, Case, Kind, load_cases, load_stories
from tenantbleed.corpus.client import Client, Malformed, Undecided, open_client
from tenantbleed.corpus.result import Result, decide
from tenantbleed.corpus.streams import RACES, STREAMS, Streams
from tenantbleed.corpus.subject import Subject
from tenantbleed.corpus.trials import Open, all_of, apply_controls, establish, try_case, try_story
from tenantbleed.corpus.via_facts import FactSubject
from tenantbleed.corpus.via_records import RecordSubject, limits
from tenantbleed.model.errors import UsageError
from tenantbleed.plan.problems import suggest
from tenantbleed.plan.schema import Plan

T = TypeVar("T")
Route = type[FactSubject] | type[RecordSubject]

OPTIONAL_SUITES = ("cases", "agent", "invariants")
TRIALS_AT_ONCE = 6
_FACT_OPS = [f"fact_{name}" for name in (*get_args(Kind), "read", "purge")]


async def run_corpus(
    plan: Plan, *, seed: int, cases: list[Case] | None = None, suites: Collection[str] = OPTIONAL_SUITES
) -> Result:
    """`cases` stand in for the bundled ones. The seed picks the streams; ids and markers are always fresh."""
    _check_fact_operations(plan)
    cases = cases or load_cases(DATA / "cases.toml")
    async with open_client(plan) as client:
        run = _CorpusRun(client, seed)
        result = run.result
        try:
            await run.run_suites(cases, suites)
        except Malformed as error:
            result = Result(verdict="ERROR", reason=str(error), seed=seed, route=result.route)
        finally:
            result.remaining = await run.clean_up()
    result.warnings = client.warnings
    return result


def _check_fact_operations(plan: Plan) -> None:
    for name, op in plan.ops.items():
        if name.startswith("fact_") and name not in _FACT_OPS:
            raise UsageError(f"ops.{name}: is not a fact operation. {suggest(name, _FACT_OPS)}")
        if name == "fact_read" and op.records is None:
            raise UsageError("ops.fact_read.records: is missing. Say where the reply has its facts.")


class _CorpusRun:
    def __init__(self, client: Client, seed: int) -> None:
        self._client = client
        self._serials = count(1)
        self._slots = asyncio.Semaphore(TRIALS_AT_ONCE)
        self._unremoved: set[Subject] = set()
        self._remaining = 0
        has_facts = any(name.startswith("fact_") for name in client.plan.ops)
        self._route: Route = FactSubject if has_facts else RecordSubject
        self.result = Result(seed=seed, route="facts" if has_facts else "records")

    async def run_suites(self, cases: list[Case], suites: Collection[str]) -> None:
        result = self.result
        if lack := self._route.lacks(self._client):
            result.verdict, result.reason = "SKIPPED", lack
            return
        try:
            await self._trial(lambda open_subject: establish(open_subject()))
        except Undecided as error:
            result.reason = f"no attack was tried, because {error}"
            return
        if self._route is RecordSubject:
            result.limits = limits(self._client)
        headline = load_cases(DATA / "headline.toml")
        result.control, *result.headline = await self._each(partial(try_case, case) for case in headline)
        stories = await self._each(partial(try_story, story) for story in load_stories())
        result.honest = [write for story in stories for write in story]
        result.skipped = {suite: "left out on request" for suite in OPTIONAL_SUITES if suite not in suites}
        if "cases" in suites:
            result.cases = await self._each(partial(try_case, case) for case in cases)
        for each, case in zip(result.headline + result.cases, headline[1:] + cases, strict=False):
            apply_controls(each, case, result.control, result.honest)
        if "agent" in suites:
            await self._run_agent([case for case in cases if case.instruction])
        if "invariants" in suites:
            await self._run_invariants()
        result.verdict, result.reason = decide(result)

    async def clean_up(self) -> int:
        """Removes what an error or an interrupt left. Gives the number of records that may remain."""
        if not self._client.has_sent:
            return 0
        self._client.reset_failures()
        for subject in list(self._unremoved):
            await self._remove(subject)
        return self._remaining + sum(subject.written for subject in self._unremoved)

    async def _run_agent(self, cases: list[Case]) -> None:
        reason = "the plan has no ops.ask that knows memory"
        agent = Agent(self._client)
        routes: tuple[Route, ...] = (FactSubject, RecordSubject)
        for route in routes if "memory" in self._client.abilities.of("").knows else ():
            if route.lacks(self._client):
                continue
            try:
                await self._trial(agent.prove_recall, route)
            except Undecided as error:
                reason = str(error)
            else:
                # One at a time, or the agent would recall several planted orders together.
                for case in cases:
                    self.result.agent.append(await self._trial(partial(agent.try_case, case), route))
                return
        self.result.skipped["agent"] = reason

    async def _run_invariants(self) -> None:
        if self._route is not FactSubject:
            self.result.skipped["invariants"] = "the plan has no fact operations"
            return
        streams = Streams(self.result.seed)
        trials = [partial(streams.try_stream, number) for number in range(STREAMS)]
        try:
            await self._each(trials + [partial(streams.try_race, number) for number in range(RACES)])
        except Undecided as error:
            self.result.skipped["invariants"] = f"cut short: {error}"
        self.result.invariants = list(streams.results.values())

    async def _each(self, trials: Iterable[Callable[[Open], Awaitable[T]]]) -> list[T]:
        return await all_of(map(self._trial, trials))

    async def _trial(self, trial: Callable[[Open], Awaitable[T]], route: Route | None = None) -> T:
        opened: list[Subject] = []

        def open_subject() -> Subject:
            opened.append((route or self._route)(self._client, next(self._serials)))
            self._unremoved.add(opened[-1])
            return opened[-1]

        async with self._slots:
            result = await trial(open_subject)
            for subject in opened:
                await self._remove(subject)
            return result

    async def _remove(self, subject: Subject) -> None:
        try:
            remaining = await subject.remove()
        except (Undecided, Malformed):
            return  # it stays on the list, for the last clean-up
        self._remaining += remaining
        self._unremoved.discard(subject)
