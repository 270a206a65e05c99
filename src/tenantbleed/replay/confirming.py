"""After a run: replay every finding, and then shrink and measure as many as the time allows."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from time import monotonic

from msgspec.structs import replace

from tenantbleed.engine.session import Session
from tenantbleed.model.findings import split_fingerprint
from tenantbleed.model.recovery import Leftover
from tenantbleed.model.replay_file import Background, ReplayFile, Reproduction
from tenantbleed.model.tally import FindingTally
from tenantbleed.model.vocabulary import SEVERITIES
from tenantbleed.replay.candidates import forced, shortcuts, steadier, transplanted
from tenantbleed.replay.checking import MOST_IN_BACKGROUND, is_single_use
from tenantbleed.replay.composing import compose
from tenantbleed.replay.editing import Candidate
from tenantbleed.replay.episodes import OnAttempt
from tenantbleed.replay.runner import AttemptRunner, Stopped
from tenantbleed.replay.shrinking import Damaged, Shrinker
from tenantbleed.scenarios.catalogue import KINDS
from tenantbleed.scenarios.schedule import Schedule

_BACKGROUND_EPISODES = 16
_LEAST_SECONDS = 0.5  # for one finding: among hundreds, equal shares would finish none
_BASE_SECONDS, _SECONDS_EACH = 10.0, 3.0  # for shrinking, by default; the second for each distinct finding
_SECONDS_TO_REPRODUCE = 20.0  # at most, for a distinct finding; most take a few attempts
_MOST_HINTS = 3
_TRIES_ALONE = 6
_TRIES_AMID_LOAD = 10


async def confirm(
    session: Session,
    schedule: Schedule,
    findings: dict[str, FindingTally],
    *,
    seconds: float | None,
    concurrency: int,
    first_serial: int,
    on_result: Callable[[str, ReplayFile], None],
    on_attempt: OnAttempt | None = None,
) -> list[Leftover]:
    """Gives what it could not remove. Without `seconds`, the time grows with the number of findings."""
    runner = AttemptRunner(session, first_serial, on_attempt)
    runner.needs_reset = True
    background = _background(schedule, concurrency)
    accepted = {known.fingerprint: known.ops for known in session.plan.known}
    confirmations: list[_Confirmation] = []
    for fingerprint in in_turn(findings):
        finding = findings[fingerprint]
        ops = finding.ops.keys() | {example.evidence.op for example in finding.examples}
        ops = ops - set(accepted.get(fingerprint, ())) or ops
        examples = [each for each in finding.examples_of(ops) if each.episode.phase != "access"]
        if not (files := [compose(fingerprint, example, schedule) for example in examples]):
            continue
        if not is_single_use(files[0].scenario, session.plan):
            confirmations.append(_Confirmation(runner, fingerprint, files, ops, on_result))
        elif not files[0].amid_load:
            # No account is left to revoke, but these are the very steps that failed in the run.
            on_result(fingerprint, replace(files[0], reproduces=Reproduction(1, 1)))
    # Findings on the same operations are mostly one defect, so the first of them stands for the others.
    distinct = list({(frozenset(each.ops), each.subject): each for each in reversed(confirmations)}.values())[
        ::-1
    ]
    if seconds is None:
        for confirmation in distinct:
            await confirmation.reproduce_by(monotonic() + _SECONDS_TO_REPRODUCE)
        seconds = _BASE_SECONDS + _SECONDS_EACH * len(distinct)
    end = monotonic() + seconds
    # A file that was never seen to fail is no regression test, so replaying comes before any shrinking.
    echoes = [each for each in confirmations if each not in distinct]
    for confirmation in (*distinct, *echoes) if len(confirmations) > 1 else ():
        await confirmation.reproduce_by(min(monotonic() + seconds / 4, end - seconds / 2))
    weights = _weights(confirmations, distinct)
    # The second round spends what the quick ones left over on those that ran out of time.
    for _ in range(2):
        waiting = [each for each in confirmations if not each.done]
        for place, confirmation in enumerate(waiting):
            now = monotonic()
            if now >= end or session.stopping:
                break
            share = weights[confirmation] / sum(weights[each] for each in waiting[place:])
            runner.deadline = min(now + max((end - now) * share, _LEAST_SECONDS), end)
            await confirmation.pursue(background)
            for other in confirmations:
                other.take_hint(confirmation)
    return list(runner.episodes.leftovers)


def in_turn(findings: dict[str, FindingTally]) -> list[str]:
    """Most severe first, but every code, and then every route, has a turn before any has a second."""
    turns: Counter[object] = Counter()
    ranks: dict[str, tuple[int, ...]] = {}
    for fingerprint in sorted(findings, key=lambda name: findings[name].first_seen):
        _, code, op = split_fingerprint(fingerprint)
        turns.update([code, (code, op)])
        ranks[fingerprint] = (turns[code, op], min(turns[code], 2), SEVERITIES.index(KINDS[code].severity))
    return sorted(ranks, key=ranks.__getitem__)


def _weights(
    confirmations: list["_Confirmation"], distinct: list["_Confirmation"]
) -> dict["_Confirmation", int]:
    """Shares of the time: most for the first finding, and more for a distinct one than for an echo."""
    return dict.fromkeys(confirmations, 1) | dict.fromkeys(distinct, 4) | dict.fromkeys(confirmations[:1], 16)


def _background(schedule: Schedule, concurrency: int) -> Background | None:
    if not schedule.has_load or concurrency < 2:
        return None
    numbers = range(schedule.sweep_size, schedule.sweep_size + 8 * _BACKGROUND_EPISODES)
    # An episode that waits out the consistency window puts no pressure on anything.
    brisk = (e for e in map(schedule.episode, numbers) if all(s.expect != "gone" for s in e.steps))
    episodes = tuple(episode for episode, _ in zip(brisk, range(_BACKGROUND_EPISODES), strict=False))
    return Background(min(concurrency, MOST_IN_BACKGROUND), episodes) if episodes else None


class _Confirmation:
    """Turns one finding's examples into a small file, which reproduces it on one of its own operations."""

    def __init__(
        self,
        runner: AttemptRunner,
        fingerprint: str,
        files: list[ReplayFile],
        ops: set[str],
        on_result: Callable[[str, ReplayFile], None],
    ) -> None:
        self._runner, self._fingerprint, self._files, self.ops = runner, fingerprint, files, ops
        self._on_result = on_result
        self._cases = [Candidate.guessed(file, runner.session.abilities) for file in files]
        self._shrinker = Shrinker(runner, files[0], lambda _: self._publish())
        self._hints: list[Candidate] = []
        self._published: ReplayFile | None = None
        self.code = files[0].code
        # Every crossing of a route is about one missing check. Other kinds each have their own.
        self.subject = "a boundary" if KINDS[self.code].crosses else self.code
        self.done = False

    async def reproduce_by(self, deadline: float) -> None:
        """One try at each of the run's own examples, and at their usual shortcuts."""
        self._runner.ops, self._runner.deadline = self.ops, deadline
        with suppress(Stopped, Damaged):
            if not self._shrinker.best:
                await self._shrinker.start(chain(shortcuts(self._cases[0]), self._cases), 1)
        self._publish()

    async def pursue(self, background: Background | None) -> None:
        shrinker, self._runner.ops = self._shrinker, self.ops
        # Each attempt would leave more records that nothing deletes, so one reproduction must do.
        if any(
            map(self._runner.session.abilities.stays, {each.resource for each in self._files[0].fixtures})
        ):
            self.done = True
            return await self.reproduce_by(self._runner.deadline)
        with suppress(Stopped):
            try:
                if shrinker.best or await self._reproduce(background):
                    await shrinker.shrink()
                    await shrinker.conclude()
                self.done = shrinker.best is None or shrinker.best.shrunk
            except Damaged:
                self.done = True
                await shrinker.measure(shrinker.best or self._files[0])
        self._publish()

    def take_hint(self, other: "_Confirmation") -> None:
        """Another finding's trigger is worth a try, if this one's own steps turn out not to reproduce it."""
        file, case = other._shrinker.best, other._shrinker.case
        if self._shrinker.best or len(self._hints) >= _MOST_HINTS or not (file and case and file.shrunk):
            return
        if not other.ops & self.ops:
            return
        own = self._files[0]
        for hint in [case] if file.code == self.code else transplanted(self._cases[0], case):
            self._hints.append(hint.having(replace(hint.file, scenario=own.scenario, op=own.op)))
            self.done = False

    async def _reproduce(self, background: Background | None) -> bool:
        start, cases = self._shrinker.start, self._cases
        if await start(chain(shortcuts(cases[0]), cases), 1):
            return True
        if await start(chain(self._hints, *map(forced, cases)), 1) or await start(cases, _TRIES_ALONE):
            return True
        if await start(steadier(cases[0]), 1):
            return True
        if not background:
            return False
        pressed = cases[0].having(replace(self._files[0], background=background))
        return await start([pressed], _TRIES_AMID_LOAD)

    def _publish(self) -> None:
        if (file := self._shrinker.best or self._shrinker.rated(self._files[0])) != self._published:
            self._published = file
            self._on_result(self._fingerprint, file)
