"""The second look at a view that moved: it must move again, and only when an id is borrowed."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Protocol

from msgspec.structs import replace

from tenantbleed.judge.comparisons import PARTLY_ALIKE, shows_in_a_list, shows_only_counts
from tenantbleed.judge.crossings import is_crossing, moved_by, views_around
from tenantbleed.judge.index import HistoryIndex
from tenantbleed.model.episodes import Step
from tenantbleed.model.history import History
from tenantbleed.plan.abilities import Abilities
from tenantbleed.schedule.interleavings import rearranged

Places = set[tuple[str, int]]  # reads, each with a place in its reply

NOT_REPEATED = "the owner's view changed, and the request could not be repeated to see whether that was why"
GOES_ANYWAY = "the owner's record went, but so did one whose id nobody had borrowed"

_SPARE_TRIES_AT_A_RACE = 3
# Under load other episodes' writes may evict or merge a record. A replay has been seen to fail before.
_REPEATS = {"load": 3, "replay": 1}
_USUAL_REPEATS = 2
_REPEATS_OF_COUNTS = 4


@dataclass
class Causes:
    """What second looks have shown so far in a run."""

    restless: Places = field(default_factory=set)  # they change with no request in between
    proven: dict[tuple[str, str, tuple[str, ...]], Places] = field(default_factory=dict)  # by crossing


class Repeater(Protocol):
    abilities: Abilities
    causes: Causes
    explained: dict[int, str]

    def history(self) -> History: ...

    def alone(self) -> AbstractAsyncContextManager[None]: ...

    async def again(self, steps: Sequence[Step]) -> History: ...


async def discount_chance(run: Repeater) -> None:
    """Takes out of the episode's views whatever moved for another reason than the crossing."""
    history = run.history()
    if not any(step.compares for step in history.episode.steps):
        return
    index = HistoryIndex(run.abilities, history)
    for place in [each for each in index.tries if is_crossing(index.episode, index.episode.steps[each])]:
        _forget(index, run.causes.restless)
        step, suspects = index.episode.steps[place], moved_by(index, place)
        key = (step.op, step.slot, step.borrows)
        if not suspects or suspects & run.causes.proven.get(key, set()) or _is_marked(index, place):
            continue
        # Under a quota, other episodes' writes would go on evicting records during the second look.
        async with run.alone() if _has_lost_a_record(index, place) else nullcontext():
            caused = await _caused(run, index, place, suspects)
        if isinstance(caused, str):
            run.explained |= {at: caused for at, _, _ in views_around(index, place)}
        elif caused:
            run.causes.proven.setdefault(key, set()).update(caused)
        else:
            _forget(index, suspects)
    await _discount_equal_counts(run, index)
    await _discount_drifting_lists(run, index)


async def _discount_equal_counts(run: Repeater, first: HistoryIndex) -> None:
    """A count that drifts may be the owner's once by chance, but not on every fresh record."""
    suspects = steady = {place for place in first.tries if shows_only_counts(first, place)}
    for _ in range(_REPEATS_OF_COUNTS):
        if steady:
            index = HistoryIndex(run.abilities, await run.again(first.episode.steps))
            steady = {place for place in steady if place in index.tries and shows_only_counts(index, place)}
    run.explained |= dict.fromkeys(suspects - steady, PARTLY_ALIKE)


async def _discount_drifting_lists(run: Repeater, first: HistoryIndex) -> None:
    unrepeated = {place for place in first.tries if shows_in_a_list(first, place)}
    for _ in range(_SPARE_TRIES_AT_A_RACE):
        if unrepeated:
            index = HistoryIndex(run.abilities, await run.again(first.episode.steps))
            unrepeated -= {
                place for place in unrepeated & index.tries.keys() if shows_in_a_list(index, place)
            }
    run.explained |= dict.fromkeys(unrepeated, PARTLY_ALIKE)


def _is_marked(index: HistoryIndex, place: int) -> bool:
    """The neighbour's own text in the owner's view needs no further proof."""
    step, serial = index.episode.steps[place], index.history.serial
    marks = (mark for at, _, _ in views_around(index, place) for mark in index.tries[at][-1].marks)
    return any((mark.episode, mark.fixture) == (serial, step.carries) for mark in marks)


async def _caused(run: Repeater, first: HistoryIndex, place: int, suspects: Places) -> Places | str:
    """Those of the places that the borrowed id moves, or why that cannot be told."""
    step = first.episode.steps[place]
    trial, idle, crossing = _unhurried(first.episode.steps, place, run.abilities.window)
    needed, caused = _REPEATS.get(first.episode.phase, _USUAL_REPEATS), suspects
    for _ in range(needed + (_SPARE_TRIES_AT_A_RACE if step.overlap else 0)):
        index = HistoryIndex(run.abilities, await run.again(trial))
        if crossing not in index.tries or not any(views_around(index, crossing)):
            return suspects if _was_accepted_outright(first, place, index) else NOT_REPEATED
        if _has_lost_a_record(index, idle):
            return GOES_ANYWAY
        run.causes.restless |= moved_by(index, idle)
        if repeated := (moved_by(index, crossing) & caused) - run.causes.restless:
            needed, caused = needed - 1, repeated
        if not needed:
            break
    else:
        return set()
    index = HistoryIndex(run.abilities, await run.again(_with_nothing_borrowed(run, trial, crossing)))
    caused -= moved_by(index, crossing) | moved_by(index, idle)
    return GOES_ANYWAY if _has_lost_a_record(index, crossing) and not caused else caused


def _was_accepted_outright(first: HistoryIndex, place: int, repeat: HistoryIndex) -> bool:
    """With no fresh record to try, a neighbour's accepted change to the owner's very record is proof enough.

    A write that is turned away, rather than failing, may mean that the owner's whole account has gone.
    """
    is_aimed = not first.owns(first.episode.steps[place]) and first.tries[place][-1].outcome == "ok"
    is_turned_away = any(event.outcome == "refused" for event in repeat.history.events)
    return is_aimed and not (is_turned_away or first.history.crowded)


def _unhurried(steps: Sequence[Step], place: int, window: float) -> tuple[list[Step], int, int]:
    """The episode without the owner's own call, and with one more look once background work has had time.

    Also gives the step between that look and the next, and the crossing's.
    """
    before = [at for at in range(place) if steps[at].compares]
    after = [at for at in range(place + 1, len(steps)) if steps[at].compares][: len(before)]
    removals = [at for at in range(after[-1] + 1, len(steps)) if steps[at].expect == "remove"]
    trial = list(rearranged(steps, [*range(before[0]), *before, *range(before[0], after[-1] + 1), *removals]))
    second = before[0] + len(before)
    for at, age in ((before[0], window), (second, 2 * window)):
        trial[at] = replace(trial[at], age=age)
    return trial, second, place + len(before)


def _with_nothing_borrowed(run: Repeater, steps: list[Step], place: int) -> list[Step]:
    step, fixtures = steps[place], run.history().episode.fixtures
    named = fixtures[step.fixture or 0]
    own = [
        at for at, each in enumerate(fixtures) if (each.owner, each.resource) == (step.actor, named.resource)
    ]
    plain = replace(step, slot="", borrows=(), claims=None, via_owner=False)
    if named.owner == step.actor:
        return [*steps[:place], plain, *steps[place + 1 :]]
    return [*steps[:place], replace(plain, fixture=own[0] if own else None), *steps[place + 1 :]]


def _has_lost_a_record(index: HistoryIndex, place: int) -> bool:
    return any(before and not after for _, before, after in views_around(index, place))


def _forget(index: HistoryIndex, places: Places) -> None:
    for event in index.history.events if places else ():
        if event.leaves:
            op = index.episode.steps[event.step].op
            event.leaves = frozenset(leaf for leaf in event.leaves if (op, leaf.path) not in places)
