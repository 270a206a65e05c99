"""Merges several actors' items into one order, keeping each actor's own order and every dependency.

Item `i` belongs to `actors[i]` and must follow the items in `after[i]`, which all have lower indexes.
"""

import random
from collections import deque
from collections.abc import Collection, Sequence
from typing import Final

_MOST_CHANGE_POINTS: Final = 3


def round_robin(actors: Sequence[int], after: Sequence[Collection[int]]) -> list[int]:
    """Actors take one item each in turn, in order of first appearance. One that must wait loses its turn."""
    merge = _Merge(actors, after)
    turns = deque(merge.waiting)
    while turns:
        actor = turns.popleft()
        if merge.is_ready(actor):
            merge.take(actor)
        if merge.waiting[actor]:
            turns.append(actor)
    return merge.order


def shuffled(actors: Sequence[int], after: Sequence[Collection[int]], rng: random.Random) -> list[int]:
    """The ready actor of highest priority runs, and at a few random points drops to the lowest.

    This follows PCT (Burckhardt and others, ASPLOS 2010): most races need only a few switches at the right
    places, which a uniform shuffle rarely leaves undisturbed. Only `rng.random()` is drawn on, since no
    other method promises the same results in every Python version.
    """
    merge = _Merge(actors, after)
    ranking = sorted(merge.waiting, key=lambda _: rng.random())
    changes = 1 + int(rng.random() * _MOST_CHANGE_POINTS)
    change_points = {int(rng.random() * len(actors)) for _ in range(changes)}
    for position in range(len(actors)):
        actor = next(filter(merge.is_ready, ranking))
        merge.take(actor)
        if not merge.waiting[actor]:
            ranking.remove(actor)
        elif position in change_points:
            ranking.remove(actor)
            ranking.append(actor)
    return merge.order


class _Merge:
    """An order in the making. The lowest item not yet taken is always ready, so it cannot get stuck."""

    def __init__(self, actors: Sequence[int], after: Sequence[Collection[int]]) -> None:
        if len(actors) != len(after):
            raise ValueError(f"{len(actors)} items have an actor, but {len(after)} have dependencies")
        self.order: list[int] = []
        self.waiting: dict[int, deque[int]] = {}
        self._after = after
        self._taken: set[int] = set()
        for item, (actor, earlier) in enumerate(zip(actors, after, strict=True)):
            if earlier and not 0 <= min(earlier) <= max(earlier) < item:
                raise ValueError(f"item {item} can only follow earlier items, not {sorted(earlier)}")
            self.waiting.setdefault(actor, deque()).append(item)

    def is_ready(self, actor: int) -> bool:
        return self._taken.issuperset(self._after[self.waiting[actor][0]])

    def take(self, actor: int) -> None:
        item = self.waiting[actor].popleft()
        self._taken.add(item)
        self.order.append(item)
