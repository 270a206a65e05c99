"""Turns a finding's example into a replay file, merging the episodes that had a part in it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from tenantbleed.model.episodes import (
    NO_SESSION,
    STANDING_TOPIC,
    Episode,
    Fixture,
    Principal,
    Step,
    beats,
    number_of,
)
from tenantbleed.model.findings import Example, StepTiming, split_fingerprint
from tenantbleed.model.op_names import qualified, resource_of
from tenantbleed.model.replay_file import REPLAY_FORMAT, ReplayFile
from tenantbleed.replay.editing import aimed_at, alone, reordered
from tenantbleed.scenarios.schedule import Schedule
from tenantbleed.schedule.soundness import LONGEST_OFFSET_MS


@dataclass(frozen=True)
class _Beat:
    """Steps that ran together in one of the episodes."""

    track: int
    steps: range
    start: float
    end: float

    def shared(self, other: "_Beat") -> float:
        return min(self.end, other.end) - max(self.start, other.start)


def compose(fingerprint: str, example: Example, schedule: Schedule) -> ReplayFile:
    merger = _Merger(schedule)
    others: list[tuple[Episode, Sequence[StepTiming]]] = []
    if example.source is not None and example.source != example.serial:
        source = schedule.episode(number_of(example.source))
        if source.phase != "standing" or len(source.cast) > 1:
            others.append(
                (replace(source, steps=tuple(s for s in source.steps if not s.age)), example.source_timings)
            )
        else:
            merger.stand(source.cast[0], example.episode.steps[example.step].op)
            if example.bystander not in (None, example.serial):
                others.append(
                    (schedule.episode(number_of(example.bystander or 0)), example.bystander_timings)
                )
    other = merger.add(*others[0]) if others else []
    reader = merger.add(example.episode, example.timings)
    shows_at = reader[0].steps.start + example.step
    if example.episode.phase == "cleanup":  # it showed once the other's steps were over, its deletes too
        groups = [[beat] for beat in (*other, *merger.take_closing(), *reader)]
    elif example.timings and others and others[0][1]:
        groups = merger.by_time(reader, other, shows_at)
    else:
        cut = next((n for n, b in enumerate(other) if merger.steps[b.steps.start].expect == "remove"), None)
        groups = [[beat] for beat in (*other[:cut], *reader, *(other[cut:] if cut is not None else ()))]
    scenario, code, op = split_fingerprint(fingerprint)
    file = ReplayFile(
        format=REPLAY_FORMAT, scenario=scenario, code=code, shows_at=shows_at, cast=(), fixtures=(), steps=()
    )
    amid_load = example.source is not None or example.episode.phase == "load"
    return merger.finish(replace(file, op=op, amid_load=amid_load), groups)


class _Merger:
    """Several episodes' parts under one numbering, in which what was apart stays apart."""

    def __init__(self, schedule: Schedule) -> None:
        self._abilities = schedule.abilities
        self._cast: list[Principal] = []
        self._fixtures: list[Fixture] = []
        self.steps: list[Step] = []
        self._numbers: dict[str, dict[Hashable, int]] = {}
        self._tracks = 0
        self._standing: int | None = None
        self._opening: list[int] = []
        self._closing: list[int] = []

    def stand(self, owner: Principal, op: str) -> None:
        """The run's standing record becomes one of the file's, on a topic that each attempt has afresh."""
        self._cast.append(replace(owner, session=1 + self._number("session", "standing")))
        self._keep_standing(len(self._cast) - 1, op, is_found=True)

    def add(self, episode: Episode, timings: Sequence[StepTiming]) -> list[_Beat]:
        track = self._tracks = self._tracks + 1
        actors, slots, first = len(self._cast), len(self._fixtures), len(self.steps)
        for principal in episode.cast:
            if principal.session != NO_SESSION:
                session = self._number("session", principal.session_id or (track, principal.session))
                principal = replace(principal, session=1 + session)
            self._cast.append(principal)
        for fixture in episode.fixtures:
            topic = self._number("topic", (track, fixture.topic))
            target = None if fixture.target is None else actors + fixture.target
            self._fixtures.append(replace(fixture, owner=actors + fixture.owner, topic=topic, target=target))
        for step in episode.steps:
            shared = step.connection
            self.steps.append(
                replace(
                    step,
                    actor=actors + step.actor,
                    fixture=None if step.fixture is None else slots + step.fixture,
                    carries=None if step.carries is None else slots + step.carries,
                    after=tuple(first + index for index in step.after),
                    connection=None if shared is None else self._number("connection", (track, shared)),
                )
            )
        times = {index: (start, end) for index, start, end in timings}
        result, clock = [], min((start for start, _ in times.values()), default=0.0)
        for beat in beats(episode.steps):
            known = [times[index] for index in beat if index in times] or [(clock, clock)]
            start = max(clock, min(start for start, _ in known))
            clock = max(start, *(end for _, end in known))
            result.append(_Beat(track, range(first + beat.start, first + beat.stop), start, clock))
        return result

    def take_closing(self) -> list[_Beat]:
        """The delete of the standing record, which would otherwise come last."""
        closing, self._closing = self._closing, []
        return [_Beat(0, range(index, index + 1), 0.0, 0.0) for index in closing]

    def by_time(self, reader: list[_Beat], other: list[_Beat], shows_at: int) -> list[list[_Beat]]:
        """The beats in the order that they began, grouped where they were in flight together."""
        place = next(n for n, beat in enumerate(reader) if shows_at in beat.steps)
        shown = reader[place]
        met = [beat for beat in other if beat.shared(shown) > 0]
        if not met:
            return self._paired([*reader, *other])
        if not self._holds(shown):
            met = [max(met, key=shown.shared)]
        start = other.index(met[0])
        before, after = other[:start], other[other.index(met[-1]) + 1 :]
        return [
            *self._paired([*reader[:place], *before]),
            [shown, *other[start : len(other) - len(after)]],
            *self._paired([*reader[place + 1 :], *after]),
        ]

    def finish(self, file: ReplayFile, groups: list[list[_Beat]]) -> ReplayFile:
        askers = [index for index, step in enumerate(self.steps) if step.standing]
        if askers and self._standing is None:
            self._keep_standing(self.steps[askers[0]].actor, self.steps[askers[0]].op, is_found=False)
        file = replace(file, cast=tuple(self._cast), fixtures=tuple(self._fixtures))
        for index in askers:
            self.steps[index] = aimed_at(file, self.steps[index], self._standing or 0)
        order = list(self._opening)
        for number, group in enumerate(groups, 1):
            order += self._joined(group, number)
        return reordered(replace(file, steps=tuple(self.steps)), [*order, *self._closing])

    def _paired(self, timed: list[_Beat]) -> list[list[_Beat]]:
        groups: list[list[_Beat]] = []
        for beat in sorted(timed, key=lambda beat: beat.start):
            lead = groups[-1][0] if groups else beat
            meets = lead.track != beat.track and lead.shared(beat) > 0
            if meets and (len(groups[-1]) == 1 or self._holds(lead)):
                groups[-1].append(beat)
            else:
                groups.append([beat])
        return groups

    def _holds(self, beat: _Beat) -> bool:
        return any(self.steps[index].timing == "held" for index in beat.steps)

    def _joined(self, group: list[_Beat], number: int) -> list[int]:
        """Make one overlap of a group, and give its steps in order."""
        hold = next(filter(self._holds, group), None)
        began, order = min(beat.start for beat in group), []
        for beat in sorted(group, key=lambda beat: (beat is not hold, beat.start)):
            for index in beat.steps:
                step = self.steps[index]
                if hold and beat is not hold:
                    step = alone(step)
                elif not hold and len(group) > 1:
                    offset = min(round(1000 * (beat.start - began), 2), LONGEST_OFFSET_MS)
                    step = replace(step, timing="released", offset_ms=offset)
                self.steps[index] = replace(step, overlap=number)
                order.append(index)
        return order

    def _keep_standing(self, actor: int, op: str, *, is_found: bool) -> None:
        slot, ops = len(self._fixtures), self._abilities.of(resource_of(op))
        topic = self._number("topic", STANDING_TOPIC)
        self._fixtures.append(Fixture(actor, topic=topic, resource=ops.name, distinct=True))
        self._standing, first = slot, len(self.steps)
        self.steps.append(Step(actor, qualified(ops.name, "write"), "store", slot, carries=slot))
        if is_found and any(read.name == op for read in ops.record_reads):
            self.steps.append(Step(actor, op, "find", slot))
        self._opening += range(first, len(self.steps))
        if "delete" in ops.kinds:
            self._closing.append(len(self.steps))
            self.steps.append(Step(actor, ops.kinds["delete"].name, "remove", slot))

    def _number(self, kind: str, key: Hashable) -> int:
        numbers = self._numbers.setdefault(kind, {})
        return numbers.setdefault(key, len(numbers))
