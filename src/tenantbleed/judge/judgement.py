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
    attempts: list[tuple[Obligation, Entry]] = []  # each try at an obligation
    writes: list[Obligation] = []  # the writes of records that were then kept from a neighbour
    failed_controls: list[str] = []  # by operation
    unscoped: list[str] = []
    measures: list[tuple[str, float]] = []  # in seconds

    @property
    def probes(self) -> int:
        return sum(entry.state != "waived" for _, entry in self.attempts)

    @property
    def controlled(self) -> list[tuple[Crossing, str]]:
        return [(tried.boundary, tried.op) for tried, entry in self.attempts if entry.state == "held"]
