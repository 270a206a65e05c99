"""What the checks of a record's lifecycle share: the owner's reads, and the records that each showed."""

from collections.abc import Iterator
from dataclasses import dataclass

from tenantbleed.judge.assessment import Assessment
from tenantbleed.judge.changes import CHANGES, is_answered
from tenantbleed.judge.index import HistoryIndex
from tenantbleed.judge.kinds import FindingKind
from tenantbleed.model.episodes import Expectation, Step
from tenantbleed.model.findings import Crossing, Violation
from tenantbleed.model.history import Event, Shown
from tenantbleed.model.markers import CANARY, FIXTURE
from tenantbleed.plan.abilities import Traits

LAGS = "a change took longer than the window to show, but so do writes: widen [consistency]"
MAY_LAG = "It may have shown after the window. Widen [consistency] if the service may lag that long."


@dataclass(slots=True)
class Read:
    """One try at a read, with all its pages."""

    step: Step
    op: Traits
    event: Event  # of its last page
    sightings: list[Shown]

    def live(self, fixture: int | None) -> list[Shown]:
        return [seen for seen in self.sightings if seen.fixture == fixture and seen.live]

    def lacks(self, fixture: int | None) -> bool:
        return is_answered(self.event) and not self.live(fixture)


class Observations:
    """The checks go by what steps expect, so an episode that has been cut down is judged alike."""

    def __init__(self, index: HistoryIndex, result: Assessment) -> None:
        self.index, self.result = index, result
        self.history, self.steps = index.history, index.episode.steps
        self.abilities, self.plan = index.abilities, index.abilities.plan
        self.reads: dict[int, list[Read]] = {}  # by step
        for event in self.history.events:
            step = self.steps[event.step]
            if (op := self.abilities.ops[step.op]).surface and step.expect != "probe":
                reads = self.reads.setdefault(event.step, [])
                paged = reads.pop().sightings if reads and reads[-1].event.started == event.started else []
                reads.append(Read(step, op, event, paged + (event.sightings or [])))
        self.all_reads = [read for reads in self.reads.values() for read in reads]
        if LAGS in self.history.explained.values():
            self.doubt(LAGS)

    def accepted(self, place: int) -> Event | None:
        tries = self.index.tries.get(place)
        return tries[-1] if tries and tries[-1].outcome == "ok" else None

    def following(self, change: Expectation, expect: Expectation) -> Iterator[tuple[int, int]]:
        """The places of each read with this expectation, and of its record's last change, if of that kind."""
        latest: dict[int | None, int] = {}
        for place, step in enumerate(self.steps):
            if step.expect in CHANGES:
                latest |= {fixture: place for fixture in (step.fixture, step.carries) if fixture is not None}
            last = latest.get(step.fixture)
            if step.expect == expect and last is not None and self.steps[last].expect == change:
                yield place, last

    def control(self, fixture: int | None, op: Traits, change: Event) -> Read | None:
        """The last try at this read that showed the fixture before the change was sent."""
        earlier = [read for read in self.all_reads if read.op is op and read.event.ended <= change.started]
        return next((read for read in reversed(earlier) if read.live(fixture)), None)

    def is_late(self, read: Read, change: Event) -> bool:
        return read.event.started >= change.ended + self.abilities.window

    def may_have_copies(self, fixture: int | None, read: Read) -> bool:
        """Whether a correct service could hold the fixture in records that a change by id does not reach."""
        sent = [self.steps[place] for place in self.index.tries]
        # A rebuild may act for everyone, and only under load do other episodes ask for one meanwhile.
        may_be_rebuilt = self.history.crowded and "reingest" in self.abilities.of(read.op.resource).kinds
        return (
            fixture in self.history.doubtful
            or self.plan.target.rewords
            or may_be_rebuilt
            or any(step.kind == "ingest" and step.fixture == fixture for step in sent)
            or bool(self.earlier_answers(fixture, read))  # an agent may store what it answers
        )

    def earlier_answers(self, fixture: int | None, read: Read) -> list[Read]:
        """The agent's answers that held the fixture."""
        answers = [other for other in self.all_reads if other.op.kind == "ask" and other is not read]
        return [each for each in answers if each.live(fixture) and each.event.started <= read.event.started]

    def conclude(self, step: Step, is_held: bool, boundary: Crossing = "none") -> None:
        if is_held:
            self.result.held(step.op, boundary)
        elif not step.optional:
            self.result.unproven(step.op, boundary)

    def doubt(self, reason: str) -> None:
        self.result.doubt = self.result.doubt or reason

    def accuse(
        self, kind: FindingKind, read: Read, boundary: Crossing = "none", cause: Event | None = None
    ) -> None:
        """At most once for each code and operation. A `cause` is the neighbour's request to blame."""
        episode, fixture, code = self.index.episode, read.step.fixture, kind.code_across(boundary)
        blamed = self.steps[cause.step] if cause else read.step
        if fixture is None or any((v.code, v.op) == (code, blamed.op) for v in self.result.violations):
            return
        owner, reader = self.index.owner(fixture), episode.cast[blamed.actor]
        ours = [mark for mark in read.event.marks if mark.episode == self.history.serial]
        marks = [m for m in ours if m.kind == CANARY] or [
            m for m in ours if (m.kind, m.fixture) == (FIXTURE, fixture)
        ]
        found = Violation(episode.scenario, code, boundary, read.op.surfaces, read.event, owner, reader)
        found.fixture, found.op, found.cause = fixture, blamed.op, cause
        # Across a boundary, a marker would say that the marker itself had crossed.
        found.mark = marks[0] if marks and boundary == "none" else None
        self.result.violations.append(found)
