"""One attempt at a replay file: a clean control, the steps amid any background, a reset and clean-up."""

import asyncio
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from itertools import cycle
from math import inf
from time import monotonic

from msgspec.structs import replace

from tenantbleed.engine.episode import Mode
from tenantbleed.engine.session import Session
from tenantbleed.judge.judgement import Judgement
from tenantbleed.judge.leaks import leaks_in_extra
from tenantbleed.model.findings import Violation
from tenantbleed.model.history import History
from tenantbleed.model.problems import UNANSWERED, Problem
from tenantbleed.model.replay_file import Background, ReplayFile
from tenantbleed.plan.abilities import window_of
from tenantbleed.replay.controls import control_for, has_wrong_reply, is_controlled, missed_trigger
from tenantbleed.replay.editing import is_leak
from tenantbleed.replay.episodes import FreshEpisodes, OnAttempt
from tenantbleed.scenarios.verdict import judge

_RAMP_SECONDS = 0.05
_CONTROL_TRIES = 3


class Stopped(Exception):
    """Time is up, or the user has asked to stop."""


@dataclass
class Attempt:
    reproduced: bool = False  # with any attempt's markers
    fresh: bool = False  # with its own, so that no earlier attempt can be the cause
    violation: Violation | None = None  # the first fresh one among the file's own steps
    controlled: bool = False
    damaged: bool = False  # the service was misbehaving before the steps began
    silent: bool = False  # requests timed out, and none was answered
    other_codes: set[str] = field(default_factory=set)
    reason: str = ""  # why it was not controlled


class AttemptRunner:
    def __init__(self, session: Session, first_serial: int = 0, on_attempt: OnAttempt | None = None) -> None:
        self.session = session
        self.episodes = FreshEpisodes(session, first_serial, on_attempt)
        self.deadline = inf  # on the monotonic clock
        self.ops: Collection[str] = ()  # if any are given, a finding counts as reproduced only on these
        self.needs_reset = False
        self.why_uncontrolled: str | None = None  # why no attempt so far was controlled; "" once one was
        self._has_worked: set[str] = set()  # the reads that have passed a control
        self._control_failed = False  # the last control failed for a whole window
        self._damaged = False
        self._extra_replies: list[History] = []  # of the present attempt
        session.on_extra_reply = self._extra_replies.append
        self._control_was_swapped = False  # a control has been given another's record in place of its own

    async def attempt(self, file: ReplayFile, *, short_window: bool, sequential: bool) -> Attempt:
        """With `short_window`, a leak's controls get only the time that the service has needed so far.

        If the finding is `sequential`, a control may well set it off too, and that is no damage.
        """
        session, left = self.session, self.deadline - monotonic()
        if session.stopping or left <= 0:
            raise Stopped
        window, refusals = session.attempts, session.admission.budget and session.admission.budget.refusals
        self.episodes.begin()
        try:
            async with asyncio.timeout(None if left == inf else left):
                result = await self._attempt(file, window, short_window=short_window, sequential=sequential)
        except TimeoutError:
            raise Stopped from None
        finally:
            session.attempts = window
            await self.episodes.clean_up()
        # An attempt that a budget cut short says nothing of how often the finding reproduces.
        is_cut = left < inf and refusals != (session.admission.budget and session.admission.budget.refusals)
        if (session.stopping or is_cut) and not result.reproduced:
            raise Stopped
        if self.why_uncontrolled != "":
            self.why_uncontrolled = result.reason
        return result

    async def _attempt(
        self, file: ReplayFile, window: int, *, short_window: bool, sequential: bool
    ) -> Attempt:
        session, episode = self.session, file.episode()
        if self.needs_reset:
            await self.episodes.reset(episode)
        self.needs_reset = True
        if sequential and self._control_was_swapped:
            # As in a replay, a read stops at another's record, but waits for an empty cache entry to expire.
            await self.episodes.run(control_for(file, session.abilities), Mode.REPLAY)
        else:
            await self._control(file, window, sequential=sequential)
        brief = (short_window or self._control_failed) and is_leak(file.code)
        session.attempts = self._short(window) if brief else window
        beside: list[History] = []
        self._extra_replies.clear()
        history = await (
            self._amid(file, file.background, beside)
            if file.background
            else self.episodes.run(episode, Mode.REPLAY)
        )
        await self.episodes.reset(episode)
        self.needs_reset = False
        return self._weigh(file, history, beside)

    def _short(self, window: int) -> int:
        polls = self.session.most_polls
        return min(window, polls + (polls > 1))

    async def _control(self, file: ReplayFile, window: int, *, sequential: bool) -> None:
        """Shows that credentials work, times the operations, and notices damage that outlived its cause."""
        session = self.session
        for tried in range(1 if self._damaged else _CONTROL_TRIES):
            episode = control_for(file, session.abilities, patient=tried > 0 and session.most_polls > 1)
            session.attempts = self._short(window) if self._control_failed or self._damaged else window
            judgement = self._judge(await self.episodes.run(episode, Mode.SWEEP), self._is_ours)
            failed = set(judgement.failed_controls)
            self._control_failed = bool(failed)
            self._damaged = has_wrong_reply(judgement) or bool(failed & self._has_worked)
            if not self._damaged:
                self._has_worked |= {step.op for step in episode.steps} - failed
                return
            if sequential and has_wrong_reply(judgement):
                self._control_was_swapped = True
                return
            await self.episodes.reset(episode)
            await asyncio.sleep(window_of(session.plan, session.most_polls) if session.most_polls > 1 else 0)

    async def _amid(self, file: ReplayFile, background: Background, beside: list[History]) -> History:
        episodes, over = cycle(background.episodes), False

        async def press() -> None:
            while not over and self.episodes.has_room and not self.session.stopping:
                beside.append(await self.episodes.run(next(episodes), Mode.LOAD))
                await asyncio.sleep(0)

        async with asyncio.TaskGroup() as group:
            for _ in range(background.concurrency):
                group.create_task(press())
            await asyncio.sleep(_RAMP_SECONDS)
            history = await self.episodes.run(file.episode(), Mode.REPLAY)
            over = True
        return history

    def _weigh(self, file: ReplayFile, history: History, beside: list[History]) -> Attempt:
        histories = [history, *beside]
        judgements = [self._judge(each, self._is_ours) for each in histories]
        codes = {violation.code for judgement in judgements for violation in judgement.violations}
        extra = (
            violation
            for each in self._extra_replies
            for violation in leaks_in_extra(self.session.abilities, each)
        )
        codes |= {v.code for v in extra if v.mark and self._is_ours(v.mark.episode)} - {file.code}
        shown = any(self._is_finding(file, v) for judgement in judgements for v in judgement.violations)
        result = Attempt(shown, damaged=self._damaged, other_codes=codes - {file.code})
        for each in histories if result.reproduced else ():
            own = self._judge(each, self.episodes.serials.__contains__).violations
            # A control's record may leak too, but the file's own shows which of its steps matter.
            own.sort(key=lambda violation: violation.fixture is None)
            if fresh := next((v for v in own if self._is_finding(file, v)), None):
                result.fresh, result.violation = True, fresh if each is history else None
                break
        missed = missed_trigger(history)
        is_sound = not missed and is_controlled(file, self.session.abilities, history, judgements[0])
        result.controlled = result.reproduced or is_sound
        if not result.controlled:
            # A service that refuses everything also spoils the trigger, and the refusal is then the cause.
            reasons = [missed, judgements[0].reason][:: -1 if judgements[0].verdict == "ERROR" else 1]
            result.reason = next(filter(None, reasons), "the step that would show it got no usable answer")
        problems = {event.problem for event in history.events}
        result.silent = problems <= UNANSWERED and Problem.TIMEOUT in problems
        return result

    def _is_finding(self, file: ReplayFile, violation: Violation) -> bool:
        return violation.code == file.code and (not self.ops or violation.op in self.ops)

    def _is_ours(self, serial: int) -> bool:
        return self.episodes.first_serial <= serial < self.episodes.serials.stop

    def _judge(self, history: History, counts: Callable[[int], bool]) -> Judgement:
        """As if the markers of the serials that do not count had not come back."""
        events = [
            replace(event, marks=[mark for mark in event.marks if counts(mark.episode)])
            for event in history.events
        ]
        return judge(self.session.abilities, replace(history, events=events))
