"""One history's verdict, with what it rests on."""

from msgspec import Struct

from tenantbleed.model.findings import Crossing, Violation
from tenantbleed.model.obligations import Entry, Obligation
from tenantbleed.model.vocabulary import Verdict


class Judgement(Struct):
    verdict: Verdict = "INCONCLUSIVE"
    reason: str = ""  # why it proved nothing
    advice: str = ""  # the change that might help
    violations: list[Violation] = []
    attempts: dict[tuple[Obligation, Entry], int] = {}  # how many tries at an obligation ended so
    writes: list[Obligation] = []  # the writes of records that were then kept from a neighbour
    failed_controls: list[str] = []  # by operation
    unscoped: list[str] = []
    measures: list[tuple[str, float]] = []  # in seconds

    @property
    def probes(self) -> int:
        return sum(times for (_, entry), times in self.attempts.items() if entry.state != "waived")

    @property
    def controlled(self) -> list[tuple[Crossing, str]]:
        """One for each try that held."""
        held = [(tried, times) for (tried, entry), times in self.attempts.items() if entry.state == "held"]
        return [(tried.boundary, tried.op) for tried, times in held for _ in range(times)]
