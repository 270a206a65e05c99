"""The calls that one process may still make of the operations that have a budget."""

from collections import Counter
from collections.abc import Mapping

from tenantbleed.model.vocabulary import BEYOND_BUDGET
from tenantbleed.plan.abilities import Abilities, Traits
from tenantbleed.scenarios.spending import PLANNED_SHARE, removal_ops

_CALLS_TO_REMOVE = 2  # of each operation, for one record: one, and one to spare
_KEPT_FOR_SEARCHES = 0.1  # of the budget of a read with which clean-up finds records


def over_budget(op: str) -> str:
    return f"{op} was not sent: {BEYOND_BUDGET}"


class Budget:
    """A record is written only while there are calls left to remove it, and those are kept for that."""

    def __init__(self, limits: Mapping[str, int], abilities: Abilities) -> None:
        self.limits = limits
        self.spent: Counter[str] = Counter()
        self.promised: Counter[str] = Counter()  # to the load's episodes in flight
        self.refusals = 0
        self._removal = {name: removal_ops(abilities, name) for name in abilities.resources}
        finders = (op for name, ops in self._removal.items() if ops for op in abilities.of(name).finders)
        self._finders = {op.name for op in finders}
        self._stored: Counter[str] = Counter()  # by resource: the records that may exist

    def refusal(self, op: Traits, *, stores: bool) -> str | None:
        """The operation whose budget stands in the way of this call, if any does."""
        if self._spare(op.name, op.resource) < 1:
            return op.name
        removal = self._removal.get(op.resource, ()) if stores else ()
        return next((name for name in removal if self._spare(name, op.resource) < _CALLS_TO_REMOVE), None)

    def covers(self, op: Traits, calls: int) -> bool:
        return self._spare(op.name, op.resource) >= calls

    def spend(self, op: Traits, *, stores: bool) -> bool:
        """False if that went over the budget, as only a removal may."""
        self.spent[op.name] += 1
        self._stored[op.resource] += stores
        return self.spent[op.name] <= self.limits.get(op.name, self.spent[op.name])

    def note_gone(self, resource: str) -> None:
        """A record was removed, or its write was turned away."""
        self._stored[resource] = max(0, self._stored[resource] - 1)

    def unaffordable(self, calls: Mapping[str, int]) -> frozenset[str]:
        """Which of an episode's operations the load must do without."""
        return frozenset(
            op
            for op, limit in self.limits.items()
            if calls.get(op) and self.spent[op] + self.promised[op] + calls[op] > PLANNED_SHARE * limit
        )

    def _spare(self, op: str, resource: str) -> float:
        if (limit := self.limits.get(op)) is None:
            return float("inf")
        kept = _CALLS_TO_REMOVE * self._stored[resource] if op in self._removal[resource] else 0
        kept += int(_KEPT_FOR_SEARCHES * limit) if op in self._finders else 0
        return limit - self.spent[op] - kept
