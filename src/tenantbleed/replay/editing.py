"""Cuts and changes a replay file while keeping it a sound experiment."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count

from msgspec.structs import replace

from tenantbleed.model.episodes import Step, beats, parent_of
from tenantbleed.model.op_names import qualified, resource_of
from tenantbleed.model.replay_file import ReplayFile
from tenantbleed.plan.abilities import Abilities
from tenantbleed.replay.crossings import crossing_in, essential_steps, with_their_records
from tenantbleed.scenarios.catalogue import KINDS
from tenantbleed.schedule.interleavings import rearranged
from tenantbleed.schedule.parents import parents_needed

READS = ("find", "probe", "keep", "nothing")
# Later steps' expectations rest on these, so without one a correct service would seem to fail.
_PREMISES = ("store", "revise", "remove")


def is_leak(code: str) -> bool:
    """A leak shows in one reply. Other codes may rest on the whole consistency window."""
    return KINDS[code].shows_in_one_reply


def alone(step: Step) -> Step:
    return replace(step, overlap=0, timing="whole", offset=0.0, offset_ms=0.0)


def beat_of(steps: Sequence[Step], index: int) -> range:
    return next(beat for beat in beats(steps) if index in beat)


def reordered(file: ReplayFile, order: Sequence[int], extra: Sequence[Step] = ()) -> ReplayFile:
    """The steps at these indexes. Those of `extra` count on from the file's last."""
    shows_at = order.index(file.shows_at) if file.shows_at is not None and file.shows_at in order else None
    steps = _regrouped(rearranged([*file.steps, *extra], order))
    return replace(file, steps=steps, shows_at=shows_at, reproduces=None, shrunk=False, primed=None)


def changed(file: ReplayFile, indexes: Iterable[int], change: Callable[[Step], Step]) -> ReplayFile:
    steps = list(file.steps)
    for index in indexes:
        steps[index] = change(steps[index])
    return reordered(replace(file, steps=tuple(steps)), range(len(steps)))


def inserted(file: ReplayFile, place: int, step: Step) -> ReplayFile:
    size = len(file.steps)
    return reordered(file, [*range(place), size, *range(place, size)], [step])


def aimed_at(file: ReplayFile, step: Step, fixture: int) -> Step:
    """The same read, asking for another fixture."""
    owns = file.fixtures[fixture].owner == step.actor
    step = replace(step, borrows=(), borrows_in="both") if owns else step
    return replace(step, fixture=fixture, expect="nothing" if owns else "probe", standing=False, settle=False)


def _regrouped(steps: Sequence[Step]) -> tuple[Step, ...]:
    """Overlaps numbered from 1, without those that no longer overlap anything."""
    result: list[Step] = []
    numbers = count(1)
    for beat in beats(steps):
        members = [steps[index] for index in beat]
        if len(members) == 1 or all(step.timing == "whole" for step in members):
            result += map(alone, members)
        else:
            number = next(numbers)
            for step in members:
                after = tuple(index for index in step.after if index < beat.start)
                result.append(replace(step, overlap=number, after=after))
    return tuple(result)


@dataclass(frozen=True)
class Candidate:
    """A file, and the fixture whose promise it shows broken."""

    file: ReplayFile
    subject: int | None
    abilities: Abilities

    @classmethod
    def guessed(cls, file: ReplayFile, abilities: Abilities) -> "Candidate":
        """Before any attempt has said which fixture it is."""
        if file.shows_at is None:
            return cls(file, None, abilities)
        shown = file.steps[file.shows_at]
        if not is_leak(file.code) or shown.compares:
            return cls(file, shown.fixture, abilities)
        foreign = [
            step.carries
            for step in file.steps[: beat_of(file.steps, file.shows_at).stop]
            if step.carries is not None
            and step.actor != shown.actor
            and not file.fixtures[step.carries].is_parent
        ]
        subject = shown.fixture if shown.fixture in foreign or not foreign else foreign[0]
        return cls(file, subject, abilities)

    def having(self, file: ReplayFile) -> "Candidate":
        return Candidate(file, self.subject, self.abilities)

    def only(self, indexes: Iterable[int]) -> "Candidate":
        """These steps, with the one that shows it, the writes and deletes that they need, and a control."""
        file, steps = self.file, self.file.steps
        if (crossing := crossing_in(file)) is not None:
            needed = {*indexes, *essential_steps(file, crossing, self.abilities)}
            return self.having(reordered(file, with_their_records(file, needed, self.abilities)))._compacted()
        kept = {*indexes, *([] if file.shows_at is None else [file.shows_at]), *self._essentials()}
        # Parents are kept for as long as a step needs them, and no longer.
        spare = {slot for slot, fixture in enumerate(file.fixtures) if fixture.is_parent} - {self.subject}
        kept = {i for i in kept if i == file.shows_at or steps[i].fixture not in spare}
        named = {f for i in kept for f in (steps[i].fixture, steps[i].carries) if f is not None}
        named.update([] if self.subject is None else [self.subject])
        for step in reversed(steps):
            if step.expect == "revise" and named & {step.fixture, step.carries}:
                named.update(f for f in (step.fixture, step.carries) if f is not None)
        for _ in range(2 if spare else 1):
            kept.update(
                i for i, step in enumerate(steps) if step.expect in _PREMISES and step.fixture in named
            )
            needs = parents_needed(file.episode(), [steps[i] for i in kept], self.abilities) if spare else ()
            named |= {slot for need in needs if (slot := parent_of(file.episode(), *need)) is not None}
        return self.having(reordered(file, sorted(kept)))._controlled()._cleaned()._compacted()

    def mended(self) -> "Candidate":
        return self.only(range(len(self.file.steps)))

    def without_fixtures(self, fixtures: set[int]) -> "Candidate":
        """Reads that may be part of the trigger ask for the subject instead."""
        file, subject = self.file, self.subject
        if crossing_in(file) is not None:
            return self.only(n for n, step in enumerate(file.steps) if step.fixture not in fixtures)
        steps, order = list(file.steps), []
        fixtures = {slot for slot in fixtures if not file.fixtures[slot].is_parent}
        for index, step in enumerate(file.steps):
            if step.carries in fixtures and step.expect in READS:
                steps[index] = step = replace(step, carries=None)
            if step.fixture in fixtures or step.carries in fixtures:
                telling = step.overlap or step.expect in ("probe", "nothing") or index == file.shows_at
                is_read = step.expect in READS and self.abilities.ops[step.op].surface
                if subject is None or not (is_read and telling):
                    continue
                steps[index] = aimed_at(file, step, subject)
            order.append(index)
        needed = [*self._essentials(), *([] if file.shows_at is None else [file.shows_at])]
        if not set(needed) <= set(order):
            return self
        return self.having(reordered(replace(file, steps=tuple(steps)), order)).mended()

    def _control_op(self) -> str | None:
        """The read on which the owner must find the subject: where it showed, if that is a read."""
        if self.subject is None:
            return None
        resource = self.file.fixtures[self.subject].resource
        if self.file.fixtures[self.subject].style == "prompt":
            return qualified(resource, "ask")
        reads = [op.name for op in self.abilities.of(resource).record_reads]
        used = [step.op for step in self.file.steps if step.expect == "find" and step.fixture == self.subject]
        shown = [] if self.file.shows_at is None else [self.file.steps[self.file.shows_at].op]
        return next((op for op in (*shown, *used, *reads) if op in reads or op in used), None)

    def lineage(self) -> set[int | None]:
        """The subject, and what its record was before or became after an update."""
        revisions = [{s.fixture, s.carries} for s in self.file.steps if s.expect == "revise"]
        return {self.subject}.union(*(pair for pair in revisions if self.subject in pair))

    def _finds(self, fixture: int | None) -> list[int]:
        """The first control for a fixture, on the read that matters."""
        wanted = ("find", self._control_op(), fixture)
        return [i for i, s in enumerate(self.file.steps) if (s.expect, s.op, s.fixture) == wanted][:1]

    def _essentials(self) -> list[int]:
        """The finding may show without these, but a fixed service could not pass without them."""
        file, steps = self.file, self.file.steps
        if subscribed := self._subscribed():
            return subscribed
        if is_leak(file.code):
            return self._finds(self.subject)
        collides = any(fixture.shares for fixture in file.fixtures)
        if collides and not KINDS[file.code].needs_only_a_control and file.shows_at is not None:
            # The control is a record that its owner found with the read in which the finding shows.
            shown = steps[file.shows_at]
            return [i for i, step in enumerate(steps) if (step.expect, step.op) == ("find", shown.op)]
        kept = [i for i, step in enumerate(steps) if step.expect == "revise"]
        stored = {step.fixture for step in steps if step.expect == "store"}
        inspects = file.shows_at is not None and steps[file.shows_at].expect == "inspect"
        controls = [i for f in self.lineage() if f in stored or not inspects for i in self._finds(f)]
        anyones = [i for i, s in enumerate(steps) if s.expect == "find" and s.op == self._control_op()]
        kept += controls or anyones[:1]
        # Another queued write that does land is the control for one that must not.
        queues = any(step.kind == "ingest" and step.expect != "store" for step in steps)
        queued = {
            step.fixture for step in steps if queues and step.kind == "ingest" and step.expect == "store"
        }
        notes = {slot for slot, fixture in enumerate(file.fixtures) if fixture.style == "instruction"}
        return kept + [
            index
            for index, step in enumerate(steps)
            if step.fixture in queued | notes and step.expect in ("store", "find")
        ]

    def _subscribed(self) -> list[int]:
        """The owner's subscriptions, which are the control for whatever happens while they are open."""
        steps, ops = self.file.steps, self.abilities.ops
        return [i for i, step in enumerate(steps) if step.expect == "find" and ops[step.op].listens]

    def _controlled(self) -> "Candidate":
        if self._subscribed():
            return self
        file, subject, op = self.file, self.subject, self._control_op()
        if subject is None or op is None or self._finds(subject) or not KINDS[file.code].needs_only_a_control:
            return self
        first = next((index for index, step in enumerate(file.steps) if step.carries == subject), None)
        if first is None:
            return self
        fixture = file.fixtures[subject]
        repeats = fixture.style == "prompt" and "prompt" in self.abilities.of(fixture.resource).knows
        find = Step(fixture.owner, op, "find", subject, carries=subject if repeats else None)
        beat = beat_of(file.steps, first)
        return self.having(inserted(file, beat.start if repeats else beat.stop, find))

    def _cleaned(self) -> "Candidate":
        file = self.file
        removed = {step.fixture for step in file.steps if step.expect == "remove"}
        # A record that was revised is removed under either of its fixtures.
        removed |= {
            step.fixture for step in file.steps if step.expect == "revise" and step.carries in removed
        }
        for step in reversed(self.file.steps):  # so that a parent goes after what is in it
            delete = qualified(resource_of(step.op), "delete")
            if step.expect == "store" and step.fixture not in removed and delete in self.abilities.ops:
                removed.add(step.fixture)
                file = inserted(file, len(file.steps), Step(step.actor, delete, "remove", step.fixture))
        return self.having(file)

    def _compacted(self) -> "Candidate":
        """Without the fixtures and actors that no step names."""
        file = self.file
        used = sorted({f for step in file.steps for f in (step.fixture, step.carries) if f is not None})
        kept = [file.fixtures[slot] for slot in used]
        actors = sorted({step.actor for step in file.steps} | {a for f in kept for a in (f.owner, f.lender)})
        slots: dict[int | None, int] = {old: new for new, old in enumerate(used)}
        parts: dict[int | None, int] = {old: new for new, old in enumerate(actors)}
        file = replace(
            file,
            cast=tuple(file.cast[actor] for actor in actors),
            fixtures=tuple(replace(f, owner=parts[f.owner], target=parts.get(f.target)) for f in kept),
            steps=tuple(
                replace(s, actor=parts[s.actor], fixture=slots.get(s.fixture), carries=slots.get(s.carries))
                for s in file.steps
            ),
        )
        return Candidate(file, slots.get(self.subject), self.abilities)
