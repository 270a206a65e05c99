"""Merges and times a script's steps. Each actor's order and every dependency are kept."""

import random
from collections.abc import Sequence
from functools import lru_cache

from msgspec.structs import replace

from tenantbleed.model.episodes import Interleaving, Step, Timing
from tenantbleed.schedule.orders import round_robin, shuffled
from tenantbleed.schedule.seeding import pick

WIDEST_BURST = 64
# Most races are narrowest at the start, so most releases are simultaneous.
_VOLLEY_OFFSETS = (0.0, 0.0, 0.1, 0.25, 0.5)
_LEADS: dict[Interleaving, Timing] = {"hold": "held", "midstream": "leading"}

_in_turns = lru_cache(maxsize=1024)(round_robin)  # a run's scripts come in few shapes


def interleave(
    interleaving: Interleaving,
    steps: list[Step],
    meetings: Sequence[range],
    rng: random.Random,
    *,
    width: int = WIDEST_BURST,
    exact_first: bool = True,
) -> tuple[Step, ...]:
    """Takes over `steps`. `width` is a burst's. `exact_first`: an op's first volley has no offset."""
    if interleaving in ("turns", "shuffle"):
        return _merged(interleaving, steps, meetings, rng)
    led: set[str] = set()
    for number, meeting in enumerate(meetings, 1):
        first = steps[meeting.start]
        staggered = interleaving == "volley" and (first.op in led or not exact_first)
        led.add(first.op)
        for index in meeting:
            step = steps[index]
            step.overlap = number
            step.after = tuple(earlier for earlier in step.after if earlier not in meeting)
            if interleaving not in _LEADS:
                step.timing = "released"
                is_drawn = staggered and step is not first and not step.offset_ms
                step.offset = pick(rng, _VOLLEY_OFFSETS) if is_drawn else 0.0
        first.timing = _LEADS.get(interleaving, "released")
    return _widened(steps, meetings, width) if interleaving == "burst" else tuple(steps)


def _merged(
    interleaving: Interleaving, steps: list[Step], meetings: Sequence[range], rng: random.Random
) -> tuple[Step, ...]:
    for meeting in meetings:
        # Whoever would have overlapped still takes turns, the leader first unless shuffled.
        for index in meeting[1:]:
            follows = (index - 1,) if interleaving == "turns" else steps[meeting.start].after
            steps[index].after = tuple(sorted({*steps[index].after, *follows}))
    actors, after = tuple([step.actor for step in steps]), tuple([step.after for step in steps])
    order = _in_turns(actors, after) if interleaving == "turns" else shuffled(actors, after, rng)
    return rearranged(steps, order)


def _widened(steps: list[Step], meetings: Sequence[range], width: int) -> tuple[Step, ...]:
    """Repeat each meeting's reads, in rotation, until there are `width` of them."""
    ends = {meeting[-1]: meeting for meeting in meetings}
    order: list[int] = []
    for index in range(len(steps)):
        order.append(index)
        if meeting := ends.get(index):
            reads = [i for i in meeting if steps[i].expect in ("probe", "nothing")]
            order += [reads[n % len(reads)] for n in range(width - len(meeting))] if reads else []
    return rearranged(steps, order)


def reread(steps: Sequence[Step], rounds: int) -> tuple[Step, ...]:
    """Repeats the last unbroken run of plain reads, as real traffic reads a record far more than once."""
    plain = [
        step.expect in ("probe", "nothing") and not (step.overlap or step.slot or step.kind == "ask")
        for step in steps
    ]
    end = max((index + 1 for index, is_plain in enumerate(plain) if is_plain), default=0)
    start = max((index + 1 for index in range(end) if not plain[index]), default=0)
    return (*steps[:start], *(replace(step, rounds=rounds) for step in steps[start:end]), *steps[end:])


def narrowed(steps: Sequence[Step], width: int) -> list[int]:
    """The places in one overlap that are left once it sheds a burst's copies, down to `width` if it can."""
    if len(steps) <= width:
        return list(range(len(steps)))
    copies = [place for place, step in enumerate(steps) if step in steps[:place]]
    shed = set(copies[::-1][: len(steps) - width])
    return [place for place in range(len(steps)) if place not in shed]


def rearranged(steps: Sequence[Step], order: Sequence[int]) -> tuple[Step, ...]:
    """The steps at these indexes, with dependencies renumbered; those on steps left out are dropped."""
    places: dict[int, int] = {}
    result = []
    for place, index in enumerate(order):
        step = steps[index]
        after: tuple[int, ...] = ()
        for earlier in step.after:
            if earlier in places:
                after += (places[earlier],)
        result.append(step if after == step.after else replace(step, after=after))
        places.setdefault(index, place)
    return tuple(result)
