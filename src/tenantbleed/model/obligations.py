"""What a run has to show. Every verdict is a grouping of these obligations."""

from typing import Literal, NamedTuple

from tenantbleed.model.findings import Crossing

State = Literal["broken", "held", "unproven", "waived"]


class Obligation(NamedTuple):
    """That an operation keeps a boundary, with a borrowed id in one slot or in none."""

    op: str
    boundary: Crossing
    slot: str = ""


class Attempt(NamedTuple):
    """One try at showing an obligation."""

    obligation: Obligation
    state: State
    reason: str = ""  # why it is unproven or waived
