"""Sends a check's steps as one user, by the code that a run uses, and keeps what went each way."""

import asyncio
from collections.abc import Callable
from typing import Any

from tenantbleed.check import diagnosis, transcript
from tenantbleed.check.diagnosis import Try
from tenantbleed.check.locating import Holds
from tenantbleed.check.sections import PROBLEM, Section
from tenantbleed.check.tap import Tapped
from tenantbleed.engine.episode import EpisodeRun, Mode
from tenantbleed.engine.session import Session
from tenantbleed.model.episodes import Episode, Principal, Step, parent_of
from tenantbleed.model.problems import SERVER_FAULTS
from tenantbleed.records.permits import UNNAMED

EMPTY_EPISODE = Episode(
    number=0,
    scenario="check",
    phase="replay",
    interleaving="turns",
    cast=(Principal(0, 0),),
    fixtures=(),
    steps=(),
)


class Trials:
    def __init__(self, session: Session, serial: int) -> None:
        self.session, self.calls = session, list[Tapped]()
        self.run = EpisodeRun(session, EMPTY_EPISODE, serial, Mode.DIRECT)
        self.veil = transcript.Veil(session.plan.evidence.raw, session.plan.fixtures.wording or "")

    async def once(self, step: Step) -> Try | None:
        """None if the request needs a value that is unset."""
        self.calls.clear()
        request = await self.run.perform(step)
        self.session.secrets.update(transcript.cookies_in(self.calls))
        if request.reply is None:
            return request.event and Try(request.event)
        # The reads by which the engine makes sure of a record come before the step's own calls.
        start = min(event.started for event in request.events if event.step == request.index)
        calls = [call for call in self.calls if call.response.started_at >= start]
        return Try(request.event, calls, {**request.values, **request.caller.values}, request.reply)

    async def repeat(self, step: Step, is_final: Callable[[Try], bool], tries: int) -> tuple[Try | None, int]:
        count = 1
        while True:
            tried = await self.once(step)
            if tried is None or count == tries or is_final(tried) or not _may_mend(tried):
                return tried, count
            await asyncio.sleep(self.session.plan.consistency.interval)
            count += 1

    async def until(self, name: str, fixture: int, *, shows: bool) -> tuple[Try | None, int]:
        """Reads through the consistency window, until the fixture shows or until it does not."""

        def is_final(tried: Try) -> bool:
            # A marker that `records` misses will be missed however long one waits.
            missed = shows and self.run.binding.marks[fixture] in tried.event.marks
            return tried.settled(shows) or missed or tried.event.capped

        step = Step(0, name, "inspect", fixture)
        return await self.repeat(step, is_final, self.session.plan.consistency.attempts)

    def describe(self, name: str, tried: Try | None) -> Section:
        """For the step that was tried last."""
        section = Section(name)
        if tried is None:
            section.add(PROBLEM, self._why_unsent(self.run.episode.steps[-1]))
            return section
        section.lines += transcript.of_try(name, tried, self.veil)
        if not tried.worked:
            section.lines.append(diagnosis.failure(tried.event))
            section.add(
                "hidden", *["Set evidence.raw = true to see what the reply says."] * (not self.veil.is_raw)
            )
        return section

    def holds(self, fixture: int, *, or_word: bool = True) -> Holds:
        """A test for the fixture's long marker, or else for one of the short words that only it has."""
        binding, scanner = self.run.binding, self.session.scanner
        words = [word for (slot, _), word in binding.sent_words.items() if slot == fixture and or_word]

        def holds(value: Any) -> bool:
            text = value.encode(errors="replace") if isinstance(value, str) else b""
            return binding.marks[fixture] in scanner.marks(text) or any(w in text.lower() for w in words)

        return holds

    def _why_unsent(self, step: Step) -> str:
        run, op = self.run, self.session.abilities.ops[step.op]
        why = run.left_out.get(len(run.episode.steps) - 1, UNNAMED)
        if not why.endswith(UNNAMED):
            return f"The {why}."
        for parent in op.parents:
            record = run.owned.records.get(parent_of(run.episode, 0, parent) or 0)
            if record is None or (record.id is None and f"{parent}.id" in op.names):
                return f"It was not sent, for it needs a `{parent}`. Mend {parent}.write first."
        is_unnamed = op.by_id and run.owned.id_of(step.fixture or 0) is None
        lacks = "the id of a written record" if is_unnamed else "a value"
        return f"It was not sent, for it needs {lacks} and nothing gave one."


def _may_mend(tried: Try) -> bool:
    return tried.is_answered or tried.event.problem in SERVER_FAULTS
