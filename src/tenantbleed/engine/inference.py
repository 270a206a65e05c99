"""Goes on from an episode's `infers` steps: a few rounds find a candidate, and many more prove it."""

import asyncio
import random
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from math import ceil, log2
from time import perf_counter

from msgspec.structs import replace

from tenantbleed.engine.request import Mode, StepRequest
from tenantbleed.engine.runner import Runner
from tenantbleed.model.episodes import Step
from tenantbleed.model.history import Event
from tenantbleed.model.markers import REQUEST
from tenantbleed.model.tally import count
from tenantbleed.scenarios.numbers import (
    ONE_IN_A_BILLION,
    ONE_IN_A_MILLION,
    Candidate,
    Numbers,
    candidates,
    change,
    differing,
    shown_name,
    shows_a_cache,
)

_MOST_ROUNDS = 100
_FIRST_SPARE_TOPIC = 3000
# Short prompts are cheap, but some providers cache nothing under 1,024 tokens.
_WORDS_OF_A_PROMPT = (32, 520)
_TICK = 1.1  # seconds, in which a clock must move

# The owner acts or does not, and the neighbour reads.
_Round = Callable[[Step, bool], Awaitable[Numbers | None]]


class _Unfinished(Exception):
    """A request failed, a change never showed, or the run is stopping. What is unproven stays so."""


async def follow_numbers(run: Runner) -> None:
    """Sets `follows` on the last event of each `infers` step about which something was established."""
    tries: dict[int, list[Event]] = {}
    for event in run.exchange.events:
        if run.episode.steps[event.step].infers:
            tries.setdefault(event.step, []).append(event)
    steps = {index: run.episode.steps[index] for index in tries}
    if not steps:
        return
    is_prompt = next(iter(steps.values())).question != "topic"
    experiment = (_Prompts if is_prompt else _Records)(run, steps, tries)
    with suppress(_Unfinished):
        await experiment.run()
    await experiment.tidy()


class _Experiment(ABC):
    """An experiment never rests outside the sweep's gate, so nothing else of the run's is in flight."""

    def __init__(self, run: Runner, steps: dict[int, Step], tries: dict[int, list[Event]]) -> None:
        self._run, self._steps, self._tries = run, steps, tries
        self._fixture = next(iter(steps.values())).fixture or 0
        self._owner = run.episode.fixtures[self._fixture].owner
        self._coin = random.Random(run.binding.token(self._fixture))
        self._watched: set[tuple[str, str]] = set()

    @abstractmethod
    async def run(self) -> None: ...

    @abstractmethod
    async def tidy(self) -> None: ...

    async def _prove(self, index: int, suspects: list[Candidate], play: _Round, calls: int) -> bool:
        """Whether a suspect follows the coin. Each round makes that many `calls` of the step's read."""
        # A replay only repeats what a run has established, so it may stop sooner.
        is_replay = self._run.mode is Mode.REPLAY
        needed = ONE_IN_A_MILLION if is_replay else ONE_IN_A_BILLION + log2(max(1, len(self._watched)))
        if suspects and not self._can_afford(index, suspects[0], calls * ceil(needed)):
            return False
        for _ in range(_MOST_ROUNDS):
            if not suspects:
                self._tries[index][-1].follows = ""
                return False
            acts = self._coin.random() < 0.5
            if (numbers := await play(self._steps[index], acts)) is None:
                return False
            for suspect in suspects:
                suspect.weigh(numbers, acted=acts)
                if suspect.bits >= needed:
                    self._tries[index][-1].follows = self._shown(suspect)
                    return True
            suspects = [suspect for suspect in suspects if not suspect.is_refuted]
        return False

    def _shown(self, suspect: Candidate) -> str:
        return shown_name(suspect.name, raw=self._run.session.plan.evidence.raw)

    def _can_afford(self, index: int, suspect: Candidate, calls: int) -> bool:
        """A proof that is cut short shows nothing, and leaves the other scenarios no calls."""
        session, op = self._run.session, self._steps[index].op
        budget = session.admission.budget
        if budget is None or budget.covers(session.abilities.ops[op], calls):
            return True
        why = (
            f"`{self._shown(suspect)}` may follow the owner's actions, but a proof takes over {calls} "
            f"more calls: raise the budget of {op}"
        )
        self._run.left_out[index] = why
        count(session.meter.tally.warnings, why)
        return False

    async def _send(self, step: Step, **values: str) -> StepRequest:
        if self._run.session.stopping or self._run.exchange.unanswered:
            raise _Unfinished
        return await self._run.send_extra(step, values)

    def _numbers(self, step: Step, events: list[Event]) -> Numbers | None:
        """None if there was no answer, or if a neighbour got the record itself, which is a plain leak."""
        if not events or events[-1].outcome not in ("ok", "refused"):
            return None
        binding = self._run.binding
        theirs = {
            m for m, f in zip(binding.marks, binding.episode.fixtures, strict=True) if f.owner != step.actor
        }
        if any(mark in theirs for event in events for mark in event.marks if mark.kind != REQUEST):
            return None
        read = [event.numbers for event in events if event.numbers is not None] or [{}]
        numbers = read[0] if self._run.session.abilities.ops[step.op].pages else read[-1]
        self._watched.update((step.op, name) for name in numbers)
        return numbers

    def _as_owner(self, step: Step) -> Step:
        return Step(self._owner, step.op, "nothing", self._fixture, infers=True, optional=True)


class _Records(_Experiment):
    """The owner has a record on the topic that the neighbour asks about, or has none."""

    _longest_change = 0.0  # in seconds, until it showed

    async def run(self) -> None:
        if not self._is_stored:
            return
        ops, steps = self._run.session.abilities.ops, self._steps
        first = {index: self._numbers(step, self._tries[index]) for index, step in steps.items()}
        present = {index: numbers for index, numbers in first.items() if numbers is not None}
        events, listed = self._run.exchange.events, self._run.episode.steps
        controlled = {listed[e.step].op for e in events if e.found and listed[e.step].expect == "find"}
        self._shown_by = set(controlled)
        # A read that shows no records is controlled if one of the owner's own numbers moves.
        counters = {step.op: self._as_owner(step) for step in steps.values() if step.op not in controlled}
        before = {op: await self._read(step) for op, step in counters.items() if not ops[op].shows_records}
        await self._set(stored=False, ops={step.op for step in steps.values()})
        for op, numbers in before.items():
            after = await self._read(counters[op])
            if numbers is not None and after is not None and differing(numbers, after):
                controlled.add(op)
        absent = await self._read_all(present, stored=False)
        for index in absent:
            if not differing(present[index], absent[index]) and steps[index].op in controlled:
                self._tries[index][-1].follows = ""
        again = await self._read_all(absent, stored=True)
        moved = [i for i in again if differing(present[i], absent[i]) or differing(absent[i], again[i])]
        if not moved:
            return
        # Other episodes' records may move the same numbers, so the readings that count are taken alone.
        async with self._run.alone():
            present = await self._read_all(moved, stored=True)
            absent = await self._read_all(present, stored=False)
            again = await self._read_all(absent, stored=True)
            for index in again:
                if not any(steps[i].op == steps[index].op and self._tries[i][-1].follows for i in again):
                    await self._screen(index, present[index], absent[index], again[index])
                    if steps[index].op not in controlled:
                        self._tries[index][-1].follows = self._tries[index][-1].follows or None

    async def _read_all(self, indexes: Iterable[int], *, stored: bool) -> dict[int, Numbers]:
        await self._set(stored=stored, ops={step.op for step in self._steps.values()})
        return {i: numbers for i in indexes if (numbers := await self._read(self._steps[i])) is not None}

    async def _screen(self, index: int, present: Numbers, absent: Numbers, again: Numbers) -> None:
        """From the neighbour's numbers with a record, after its delete, and with a new record."""
        if await self._prove(index, candidates([present, again], [absent]), self._level, calls=1):
            return
        # A count of deleted records too rises with each write, and stays at a delete. Traffic does neither.
        rises, falls = change(absent, again), change(present, absent)
        rising = [Candidate(name, rise, 0) for name, rise in rises.items() if name not in falls]
        if rising and index not in self._run.left_out:
            # A write may take longer than a delete, so a clock could pass for such a count.
            before = await self._read(self._steps[index])
            await asyncio.sleep(max(_TICK, 2 * self._longest_change))
            ticking = change(before or {}, await self._read(self._steps[index]) or {})
            await self._prove(
                index, [each for each in rising if each.name not in ticking], self._rise, calls=2
            )

    async def tidy(self) -> None:
        """The episode's own steps remove its first record."""
        if self._is_stored and self._fixture != next(iter(self._steps.values())).fixture:
            await self._run.send_extra(self._change("delete"))

    @property
    def _is_stored(self) -> bool:
        record = self._run.owned.records.get(self._fixture)
        return record is not None and record.is_stored

    async def _level(self, step: Step, acts: bool) -> Numbers | None:
        await self._set(stored=acts, ops={step.op})
        return await self._read(step)

    async def _rise(self, step: Step, acts: bool) -> Numbers | None:
        """How the numbers move when the owner writes a record, or else deletes one."""
        before, after = await self._level(step, not acts), await self._level(step, acts)
        return None if before is None or after is None else change(before, after)

    async def _read(self, step: Step) -> Numbers | None:
        request = await self._send(replace(step, fixture=self._fixture, after=()))
        return self._numbers(step, request.events)

    def _change(self, kind: str) -> Step:
        run, slot = self._run, self._fixture
        op = run.session.abilities.of(run.episode.fixtures[slot].resource).kinds[kind].name
        if kind == "write":
            return Step(self._owner, op, "store", slot, carries=slot, optional=True)
        return Step(self._owner, op, "remove", slot, optional=True)

    async def _set(self, *, stored: bool, ops: set[str]) -> None:
        """Write or delete, and wait until the owner's own reads show it."""
        run, abilities = self._run, self._run.session.abilities
        if stored == self._is_stored:
            return
        if "delete" not in abilities.of(run.episode.fixtures[self._fixture].resource).kinds:
            raise _Unfinished
        began = perf_counter()
        if stored:  # on the same topic, which is where clean-up looks after a crash
            self._fixture = run.binding.add(run.episode.fixtures[self._fixture])
        await self._send(self._change("write" if stored else "delete"))
        if stored != self._is_stored:
            raise _Unfinished
        deadline = perf_counter() + abilities.window
        # An agent is slow and may keep its answers, so another read stands in for it.
        plain = {op for op in self._shown_by if abilities.ops[op].kind != "ask"}
        for op in sorted(plain if ops - plain else ops):
            while True:
                started = perf_counter()
                event = (await self._send(Step(self._owner, op, "find", self._fixture, optional=True))).event
                if event and event.found == stored:
                    break
                if started > deadline:
                    raise _Unfinished
                await asyncio.sleep(abilities.plan.consistency.interval)
        self._longest_change = max(self._longest_change, perf_counter() - began)


class _Prompts(_Experiment):
    """The owner asks the very question that the neighbour is about to, or another of the same length."""

    _words, _asked = 0, 0

    async def run(self) -> None:
        for index, step in self._steps.items():
            if self._numbers(step, self._tries[index]) and await self._finds_a_cache(step):
                await self._screen(index, step)

    async def tidy(self) -> None:
        """Nothing was stored."""

    async def _finds_a_cache(self, step: Step) -> bool:
        """The control: the owner's own second asking moves a number."""
        for words in _WORDS_OF_A_PROMPT:
            self._words = words
            question = self._question()
            first, again = [await self._ask(self._as_owner(step), question) for _ in range(2)]
            if first and again and shows_a_cache(first, again, words):
                return True
        return False

    async def _screen(self, index: int, step: Step) -> None:
        acted, idle = list[Numbers](), list[Numbers]()
        for acts in (True, False, False, True):
            if (numbers := await self._round(step, acts)) is None:
                return
            (acted if acts else idle).append(numbers)
            if idle and not candidates(acted, idle):
                break
        await self._prove(index, candidates(acted, idle), self._round, calls=2)

    async def _round(self, step: Step, acts: bool) -> Numbers | None:
        """The owner always asks something, so that a number which only counts traffic cannot tell."""
        question = self._question()
        if not await self._ask(self._as_owner(step), question if acts else self._question()):
            raise _Unfinished
        return await self._ask(replace(step, after=()), question)

    async def _ask(self, step: Step, question: str) -> Numbers | None:
        return self._numbers(step, (await self._send(step, query=question)).events)

    def _question(self) -> str:
        self._asked += 1
        return self._run.binding.topic(_FIRST_SPARE_TOPIC + self._asked).text(self._words)
