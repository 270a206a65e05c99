"""Splits each operation's budget between the workers, so that none has to ask before a call."""

from collections import Counter
from collections.abc import Mapping
from math import ceil

from tenantbleed.scenarios.spending import PLANNED_SHARE


class Allowances:
    """What a lost worker held is never given out again, since no one knows how much of it was spent."""

    def __init__(self, budgets: Mapping[str, int], for_sweep: Mapping[str, int], workers: int) -> None:
        self._free = Counter(budgets)
        spare = {
            op: max(0, most - ceil(for_sweep.get(op, 0) / PLANNED_SHARE)) for op, most in budgets.items()
        }
        self._for_others = {op: calls // workers for op, calls in spare.items()}
        self._unserved = set(range(1, workers))

    def give(self, place: int) -> dict[str, int]:
        """The first worker runs the sweep, the clean-up and the confirmation, so it gets all the rest."""
        if place:
            given = {op: calls * (place in self._unserved) for op, calls in self._for_others.items()}
            self._unserved.discard(place)
        else:
            given = {
                op: self._free[op] - calls * len(self._unserved) for op, calls in self._for_others.items()
            }
        self._free.subtract(given)
        return given

    def take_back(self, unspent: Mapping[str, int]) -> None:
        """From a worker that has stopped in good order."""
        self._free.update({op: max(0, calls) for op, calls in unspent.items()})
