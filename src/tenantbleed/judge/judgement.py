"""One history's verdict, with what it rests on."""

from msgspec import Struct

from tenantbleed.model.findings import Crossing, Violation
from tenantbleed.model.vocabulary import Verdict


class Judgement(Struct):
    verdict: Verdict = "INCONCLUSIVE"
    reason: str = ""  # why it proved nothing
    violations: list[Violation] = []
    probes: int = 0  # leaving out optional ones that came to nothing
    controlled: list[tuple[Crossing, str]] = []  # each controlled probe's boundary and operation
    writes: list[tuple[Crossing, str]] = []  # likewise, the writes of the records that they probed
    advice: str = ""
    failed_controls: list[str] = []  # by operation
    unscoped: list[str] = []
    measures: list[tuple[str, float]] = []  # in seconds
