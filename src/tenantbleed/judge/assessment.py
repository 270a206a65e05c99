"""What the checks conclude from one history."""

from collections import Counter
from dataclasses import dataclass, field

from tenantbleed.model.findings import Crossing, Violation
from tenantbleed.model.obligations import HELD, Entry, Obligation


@dataclass(slots=True)
class Assessment:
    """A check adds to this. The boundary "none" is for a promise to the owner alone."""

    violations: list[Violation] = field(default_factory=list)
    attempts: Counter[tuple[Obligation, Entry]] = field(default_factory=Counter)
    measures: list[tuple[str, float]] = field(default_factory=list)  # in seconds, by name
    doubt: str = ""  # why nothing in this episode counts as held, whatever its attempts say
    is_spoilt: bool = False  # the doubt comes from the run's own load, and says nothing of the service

    def held(self, op: str, boundary: Crossing = "none", slot: str = "", *, times: int = 1) -> None:
        """A fault would have shown, and none did. The judge checks that a plain call of `op` worked."""
        self.attempts[Obligation(op, boundary, slot), HELD] += times

    def unproven(
        self, op: str, boundary: Crossing = "none", slot: str = "", *, reason: str = "", times: int = 1
    ) -> None:
        """A fault might not have shown.

        Give a `reason` if a sound service can be like that: the route is then untested, and no PASS is
        blocked. Without one, the judge looks for the request or control that failed.
        """
        self.attempts[Obligation(op, boundary, slot), Entry("unproven", "SKIPPED", reason)] += times

    def suspect(self, op: str, boundary: Crossing, slot: str, *, reason: str) -> None:
        """Something showed that may be a leak, and only the plan's author can tell. No PASS until then."""
        entry = Entry("unproven", "INCONCLUSIVE", reason, is_suspect=True)
        self.attempts[Obligation(op, boundary, slot), entry] += 1

    def waived(self, op: str, boundary: Crossing = "none", slot: str = "", *, reason: str) -> None:
        """A key of the plan, or a rule of safety, says that this need not be shown."""
        self.attempts[Obligation(op, boundary, slot), Entry("waived", "SKIPPED", reason)] += 1
