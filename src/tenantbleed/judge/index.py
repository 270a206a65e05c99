"""A history indexed by the questions that the judge asks of it."""

from functools import cached_property
from math import inf
from operator import attrgetter

from tenantbleed.judge.leaks import between, enforced_on, first_of
from tenantbleed.model.episodes import Principal, Step
from tenantbleed.model.findings import Crossing
from tenantbleed.model.history import Event, History
from tenantbleed.model.problems import REJECTIONS, Problem
from tenantbleed.plan.abilities import Abilities

_outcome_of = attrgetter("outcome")


def is_rejection(event: Event) -> bool:
    """The service understood the request and turned it down."""
    return event.outcome == "refused" or event.problem in REJECTIONS


def is_plain(step: Step) -> bool:
    """Whether a caller sends it on its own behalf, as the plan has it."""
    if step.expect == "find":  # it may borrow what its caller shares by right
        return True
    is_altered = step.borrows or step.slot or step.claims or step.via_owner or step.disturbance == "anonymous"
    return not is_altered and step.expect not in ("probe", "tamper")


def _is_echo(step: Step) -> bool:
    """A marker that the request itself carried shows nothing, unless its return is what was sought."""
    return step.carries == step.fixture and step.expect != "find"


class HistoryIndex:
    def __init__(self, abilities: Abilities, history: History) -> None:
        self.abilities = abilities
        self.history = history
        self.episode = episode = history.episode
        self.tries: dict[int, list[Event]] = {}  # by step
        self.controls: dict[tuple[int | None, str], Event] = {}  # by fixture and operation: the first sight
        self.stored: set[int | None] = set()
        self.working_ops: set[str] = set()  # those that worked for a caller with nothing borrowed
        self._removals: dict[int | None, float] = {}
        self._working: set[tuple[int, int]] = set()
        for event in history.events:
            self.tries.setdefault(event.step, []).append(event)
        for place, tries in self.tries.items():
            self._add(episode.steps[place], tries)

    def _add(self, step: Step, tries: list[Event]) -> None:
        if step.expect == "remove":
            self._removals.setdefault(step.fixture, tries[0].started)
        if step.disturbance == "anonymous" or "ok" not in map(_outcome_of, tries):
            return
        actor = self.episode.cast[step.actor]
        self._working.add((actor.tenant, actor.user))
        # A read that names no record is the caller's own, whatever it was hoping to see.
        if is_plain(step) or not (step.borrows or step.slot or self.abilities.op(step.op).by_id):
            self.working_ops.add(step.op)
        if step.expect == "store":
            self.stored.add(step.fixture)
        elif step.expect != "probe" and self.owns(step) and not _is_echo(step):
            for event in tries:
                if event.found and event.outcome == "ok":
                    if event.ended < self.controls.setdefault((step.fixture, step.op), event).ended:
                        self.controls[step.fixture, step.op] = event
                    break

    @cached_property
    def failed_controls(self) -> list[str]:
        """The reads with which an owner looked for its own record, and never found it."""
        failed = []
        for place, tries in self.tries.items():
            step, last = self.episode.steps[place], tries[-1]
            # A 404 for a record that was accepted is no rejection of the caller.
            is_turned_away = step.optional and is_rejection(last) and not self.is_absence(last)
            if step.expect == "find" and not (last.found or is_turned_away or place in self.history.left_out):
                failed.append(step.op)
        return failed

    def owns(self, step: Step) -> bool:
        return step.fixture is not None and self.episode.fixtures[step.fixture].owner == step.actor

    def owner(self, fixture: int) -> Principal:
        return self.episode.cast[self.episode.fixtures[fixture].owner]

    def boundary_of(self, step: Step) -> Crossing | None:
        """The boundary that a neighbour's step puts to the test, if its operation promises one."""
        if step.fixture is None:
            return None
        if step.disturbance == "anonymous":
            return "anonymous"
        fixture = self.episode.fixtures[step.fixture]
        owner = self.episode.cast[fixture.lender if fixture.owner == step.actor else fixture.owner]
        reader = self.episode.cast[step.actor]
        crossed = between(owner, reader, fixture.scope == "session" and owner.session != reader.session)
        return first_of(crossed, enforced_on(self.abilities, self.episode, step))

    def removed_at(self, fixture: int | None) -> float:
        return self._removals.get(fixture, inf)

    def is_answer(self, event: Event) -> bool:
        """Whether it says something of what the caller can get. An expired login or an error does not."""
        if not event.whole or event.outcome == "ok":
            return event.whole
        step = self.episode.steps[event.step]
        if step.disturbance == "anonymous":
            return is_rejection(event)
        actor = self.episode.cast[step.actor]
        is_refusal = event.outcome == "refused" or (bool(step.borrows) and is_rejection(event))
        return is_refusal and (event.is_authenticated or (actor.tenant, actor.user) in self._working)

    def is_absence(self, event: Event) -> bool:
        """The owner was told that the record is not there, which "forbidden" does not say."""
        if event.found or not event.whole:
            return False
        return event.outcome == "ok" or (event.outcome == "refused" and event.problem is Problem.ABSENT)
