"""Keeps the run's state up to date and on disk, always ahead of the work that it describes."""

from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from time import monotonic

import msgspec

from tenantbleed.coordinator.backlog import Backlog
from tenantbleed.coordinator.directory import RunDirectory
from tenantbleed.coordinator.timeline import Timeline
from tenantbleed.engine.access.messages import Made
from tenantbleed.engine.access.needs import Needs
from tenantbleed.engine.session import ACCESS, Context
from tenantbleed.model.episodes import FIRST_STANDING, number_of
from tenantbleed.model.errors import UsageError
from tenantbleed.model.findings import Example
from tenantbleed.model.history import History
from tenantbleed.model.recovery import AttemptNote, Entry, Leftover
from tenantbleed.model.replay_file import ReplayFile
from tenantbleed.model.run_state import RunState
from tenantbleed.model.tally import OpTally, Tally
from tenantbleed.scenarios.schedule import Schedule
from tenantbleed.worker.messages import Batch, Timings

_SAVE_SECONDS = 1.0
_SAVING_SHARE = 0.01  # of the coordinator's time, at most
_MOST_SAVED_AT_ONCE = 256  # notes of set-up
_MOST_WARNINGS = 50
_ATTEMPTS_NOTED = 24  # episodes, beside any background; each attempt cleans up before the next begins
_MOST_NOTED = 256


class RunRecorder:
    def __init__(
        self, state: RunState, directory: RunDirectory, context: Context, schedule: Schedule
    ) -> None:
        self.state, self.directory, self._schedule = state, directory, schedule
        self._context, self._needs = context, Needs(plan := context.plan)
        context.on_extra_reply = self._take_extra_reply
        self.backlog = Backlog(context.abilities.window)
        self._attempts: deque[Leftover] = deque(
            maxlen=min(_ATTEMPTS_NOTED + (plan.load.concurrency or 1), _MOST_NOTED)
        )
        self.timeline = Timeline(state.timeline, plan.guards)
        self.open_serials: Callable[[], Iterable[int]] = list
        self.on_stop: Callable[[], None] = lambda: None
        self._stop_at_finding = plan.guards.first_finding
        self._made: dict[tuple[str, str, str], Made] = {}
        self._origin = monotonic()
        self._save_at = 0.0
        self._next = 0  # the first number never leased
        self._access_counted = 0

    def now(self) -> float:
        return monotonic() - self._origin

    def stop(self, why: str) -> None:
        if self.state.stopped is None:
            self.state.stopped = why
            self.on_stop()

    def warn(self, warning: str) -> None:
        if warning not in self.state.warnings and len(self.state.warnings) < _MOST_WARNINGS:
            self.state.warnings.append(warning)

    def record_lease(self, serials: list[int]) -> bool:
        """Make sure that a crash would leave word of these. False if it could not be written."""
        self._next = max([self._next, *(serial + 1 for serial in serials if serial < FIRST_STANDING)])
        return self._journal(map(self._unheard, serials))

    def _unheard(self, serial: int) -> Leftover:
        return Leftover.of(self._schedule.episode(number_of(serial)), serial)

    def _journal(self, leftovers: Iterable[Leftover]) -> bool:
        try:
            self.directory.journal.note_all((each.serial, Entry(leftover=each)) for each in leftovers)
        except UsageError as error:
            self.directory.release_reserve()
            self.stop(str(error).removesuffix("."))
            return False
        return True

    def take(self, batch: Batch) -> list[Example]:
        """Gives the examples that were kept and still lack their other episode's timings."""
        state, now = self.state, self.now()
        if batch.stop:
            self.stop(batch.stop)
        if state.phase == "confirm":
            self.count_requests(batch.tally)
            return []
        for leftover in batch.leftovers:
            self.backlog.add(leftover, now)
        known, seen = state.brief.accepts, state.tally.findings
        # A known finding is new again when it shows through an operation that the plan does not accept.
        new = [
            name
            for name, finding in batch.tally.findings.items()
            if name not in seen or (known(name, seen[name].ops) and not known(name, finding.ops))
        ]
        state.tally.add(batch.tally)
        self.timeline.add(batch.tally)
        for warning in batch.tally.warnings:
            self.warn(warning)
        offered = [example for finding in batch.tally.findings.values() for example in finding.examples]
        for fingerprint in new:
            self.compose(fingerprint)
        if new:
            self.save()
        if self._stop_at_finding and not all(known(name, seen[name].ops) for name in new):
            self.stop("guards.first_finding: stopped at the first finding")
        kept = {id(example) for example in self._examples()} if offered else set()
        return [e for e in offered if id(e) in kept and e.source is not None and not e.source_timings]

    def take_timings(self, timings: Timings) -> None:
        for example in self._examples():
            if example.source == timings.serial:
                example.source_timings = timings.timings

    def count_requests(self, tally: Tally) -> None:
        """For requests that are no part of the load, so that their latency and errors stay out of it."""
        self.state.tally.add(Tally(ops={name: OpTally(op.requests) for name, op in tally.ops.items()}))

    def count_access(self, total: int) -> None:
        if total > self._access_counted:
            self.count_requests(Tally(ops={ACCESS: OpTally(total - self._access_counted)}))
            self._access_counted = total

    def write_off(self, serial: int) -> None:
        """For an episode whose worker was lost before it said what it had left."""
        self.backlog.add(self._unheard(serial), self.now())

    def note_attempt(self, note: AttemptNote) -> bool:
        """False if it could not be written, so that the attempt must not be made."""
        self._attempts.append(leftover := note.leftover())
        return self._journal([leftover])

    def attempts_ended(self, remaining: list[Leftover] | None) -> None:
        """None if it is not known what they left."""
        for leftover in self._attempts if remaining is None else remaining:
            self.backlog.add(leftover, self.now())
        self._attempts.clear()
        self.save()

    def note_anchor(self, anchor: Leftover | None) -> bool:
        self.state.recovery.anchor = anchor
        return self.save()

    def note_made(self, made: Made) -> None:
        self._made[made.level, made.tenant, made.user] = made
        # Many users' set-up would otherwise rewrite the state once for each.
        if len(self._made) <= _MOST_SAVED_AT_ONCE:
            self.save()

    def torn_down(self) -> None:
        self._made.clear()

    def compose(self, fingerprint: str) -> None:
        from tenantbleed.replay.composing import compose

        finding = self.state.tally.findings[fingerprint]
        wanted = finding.examples_of(self.state.brief.unaccepted(fingerprint, finding.ops))
        # Set-up happens once, so no steps would make it happen again.
        if examples := [e for e in wanted if e.episode.phase != "access"]:
            self.keep_replay(fingerprint, compose(fingerprint, examples[0], self._schedule))

    def keep_replay(self, fingerprint: str, replay: ReplayFile) -> None:
        self.state.replays[fingerprint] = replay
        try:
            self.directory.write_replay(self.state, fingerprint)
        except OSError as error:
            self._cannot_write(error)

    def save_if_due(self) -> None:
        if self.now() >= self._save_at:
            self.save()

    def save(self) -> bool:
        state, recovery, began = self.state, self.state.recovery, self.now()
        recovery.open = sorted(self.open_serials())
        recovery.leftovers, recovery.given_up = (
            [self._needs.without_secrets(each, self._context.secrets) for each in self.backlog.everything()],
            self.backlog.given_up,
        )
        recovery.made = msgspec.to_builtins(list(self._made.values()))
        state.elapsed = began
        try:
            self.directory.save(state)
        except OSError as error:
            self._cannot_write(error)
            with suppress(OSError):
                self.directory.save(state)
            return False
        finally:
            self._save_at = began + max(_SAVE_SECONDS, min((self.now() - began) / _SAVING_SHARE, 10.0))
        with suppress(UsageError):  # a lease will say so, if there is another
            self.directory.journal.keep_only([*recovery.open, *(each.serial for each in self._attempts)])
        if state.phase == "done" and not recovery.open:
            self.directory.drop_journal()
        return True

    def _take_extra_reply(self, history: History) -> None:
        self.take(Batch(self._context.findings_in(history, self.now()), [], [], 0.0))

    def _cannot_write(self, error: OSError) -> None:
        self.directory.release_reserve()
        self.stop(f"cannot write to {self.directory.path} ({error.strerror})")

    def _examples(self) -> list[Example]:
        return [example for finding in self.state.tally.findings.values() for example in finding.examples]
