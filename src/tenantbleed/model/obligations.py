"""What a run has to show. Every verdict is a grouping of these obligations."""

from typing import Literal, NamedTuple, cast

from msgspec import Struct

from tenantbleed.model.findings import Crossing
from tenantbleed.model.vocabulary import Verdict

State = Literal["broken", "held", "unproven", "waived"]

UNSEEN_EFFECT = "the neighbour's request was accepted, and no read in the plan shows what it does"


class Obligation(NamedTuple):
    """That an operation keeps a boundary, with a borrowed id in one slot or in none."""

    op: str
    boundary: Crossing  # "none" for a promise to the owner alone
    slot: str = ""

    @property
    def key(self) -> str:
        """How tallies spell it."""
        return f"{self.boundary} {self.op} {self.slot}" if self.slot else f"{self.boundary} {self.op}"


def obligation_of(key: str) -> Obligation:
    boundary, _, rest = key.partition(" ")
    op, _, slot = rest.partition(" ")
    return Obligation(op, cast(Crossing, boundary), slot)


class Entry(Struct, frozen=True):
    """Where an obligation stands, and the verdict that it gives any group of obligations that it is in."""

    state: State
    verdict: Verdict
    reason: str = ""  # why it is unproven or waived
    is_suspect: bool = False  # something showed that may be a leak, which no other try can clear

    @property
    def blocks(self) -> bool:
        """An unproven obligation that blocks no PASS still leaves its route untested."""
        return self.verdict in ("ERROR", "INCONCLUSIVE")


BROKEN, HELD = Entry("broken", "FAIL"), Entry("held", "PASS")

# Of several tries at one obligation, the one that got furthest stands.
_FURTHEST_FIRST = [
    ("broken", "FAIL"),
    ("held", "PASS"),
    ("unproven", "SKIPPED"),
    ("waived", "SKIPPED"),
    ("unproven", "INCONCLUSIVE"),
    ("unproven", "ERROR"),
]


def furthest(first: Entry | None, second: Entry) -> Entry:
    entries = [first, second] if first else [second]
    return min(entries, key=lambda e: (not e.is_suspect, _FURTHEST_FIRST.index((e.state, e.verdict))))
