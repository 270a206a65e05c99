"""Which findings are one defect. The first of them leads, and the others are its echoes."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from tenantbleed.model.findings import split_fingerprint
from tenantbleed.model.op_names import kind_of, resource_of
from tenantbleed.model.report import Finding
from tenantbleed.model.vocabulary import SEVERITIES, Severity
from tenantbleed.report.causes import SERVICE_WIDE
from tenantbleed.scenarios.catalogue import KINDS

_PLAIN_CAUSES = ("filter", "cache", "everyone")  # a caller gets the data by asking, with nothing borrowed
_STANDARD_READS = ("get", "list", "search")


@dataclass
class Defect:
    lead: Finding
    echoes: list[Finding] = field(default_factory=list)

    @property
    def findings(self) -> list[Finding]:
        return [self.lead, *self.echoes]

    @property
    def routes(self) -> list[str]:
        """Operations stand in for the routes that an adapter does not have."""
        return list(dict.fromkeys(route for each in self.findings for route in each.routes or each.ops))

    @property
    def slots(self) -> list[str]:
        """Each that is enough alone. There is none if the route leaks with nothing borrowed."""
        own = (each for each in self.findings if set(each.ops) & set(self.lead.ops))
        seen = (evidence.slot for each in own for evidence in each.evidence)
        single = [slot for slot in seen if breadth(slot) == 1 and slot not in slots_in(self.lead.slot)]
        return list(dict.fromkeys([self.lead.slot, *single])) if self.lead.slot else []

    @property
    def codes(self) -> list[str]:
        return list(dict.fromkeys(split_fingerprint(each.fingerprint).code for each in self.findings))

    @property
    def severity(self) -> Severity:
        return min((each.severity for each in self.findings), key=SEVERITIES.index)


def slots_in(slot: str) -> list[str]:
    """A request that took the owner's ids in several slots names them all."""
    return slot.split(", ") if slot else []


def breadth(slot: str) -> int:
    """1 for a single slot, and more for several or for a whole part of the request, such as "body"."""
    return sum(1 if "." in each or "[" in each else 2 for each in slots_in(slot))


def _overlap(one: str, other: str) -> bool:
    pairs = ((a, b) for a in slots_in(one) for b in slots_in(other))
    return any(a == b or a == b.partition(".")[0] or b == a.partition(".")[0] for a, b in pairs)


def defects_of(findings: Sequence[Finding]) -> list[Defect]:
    """The worst first, and known ones last."""
    defects = {each.fingerprint: Defect(each) for each in findings if each.same_as is None}
    for each in findings:
        # A report may have been edited, and a new finding must never hide under a known one.
        if each.same_as in defects and (each.known is not None or defects[each.same_as].lead.known is None):
            defects[each.same_as].echoes.append(each)
        elif each.same_as is not None:
            defects[each.fingerprint] = Defect(each)
    return sorted(defects.values(), key=lambda d: (d.lead.known is not None, SEVERITIES.index(d.severity)))


def fold(findings: Sequence[Finding], aftermaths: dict[str, str], held: Collection[str]) -> None:
    """Sets each echo's `same_as`. A new finding never folds into a known one.

    `aftermaths` gives the neighbour's change that came before a leak, by the leak's fingerprint, and `held`
    the operations that kept their promises.
    """
    leads: list[Finding] = []
    # A finding that may explain others goes before them.
    order = sorted(findings, key=lambda f: (f.fingerprint in aftermaths, not _is_open_list(f, held)))
    for finding in (each for each in order if each.known is None):
        change = aftermaths.get(finding.fingerprint)
        if lead := next((each for each in leads if _is_echo(finding, each)), None):
            finding.same_as = lead.fingerprint
        elif lead := next((each for each in leads if change in each.ops and each.boundary != "none"), None):
            # The read that showed the planted record is correct, so it is not the route to mend.
            finding.same_as, finding.routes, finding.slot = lead.fingerprint, lead.routes, lead.slot
        elif lead := next((each for each in leads if _is_same_kind_of_record(finding, each, held)), None):
            finding.same_as, lead.cause = lead.fingerprint, "everyone"
        else:
            leads.append(finding)


def _is_echo(finding: Finding, lead: Finding) -> bool:
    if finding.cause in SERVICE_WIDE and _race_or(finding.cause) == _race_or(lead.cause):
        return True
    if not set(finding.routes or finding.ops) <= set(lead.routes or lead.ops):
        return False
    if "none" in (finding.boundary, lead.boundary):
        return _code(finding) == _code(lead)
    if {finding.cause, lead.cause} == {"filter", "cache"} and _code(finding) != _code(lead):
        return False
    # A route that leaks to a plain request also leaks under every race and with every borrowed id.
    if lead.cause in _PLAIN_CAUSES and not lead.slot:
        return True
    if finding.slot and lead.slot and not _overlap(finding.slot, lead.slot):
        return False
    return not (finding.cause and lead.cause in SERVICE_WIDE)


def _race_or(cause: str) -> str:
    """A volley is a hold that was met by luck."""
    return "hold" if cause == "volley" else cause


def _is_open_list(finding: Finding, held: Collection[str]) -> bool:
    """A neighbour's own list shows the record, and no standard read of that kind of record holds."""
    op = split_fingerprint(finding.fingerprint).op
    is_private = any(
        resource_of(each) == resource_of(op) and kind_of(each) in _STANDARD_READS for each in held
    )
    return kind_of(op) == "list" and finding.cause in ("filter", "everyone") and not is_private


def _is_same_kind_of_record(finding: Finding, lead: Finding, held: Collection[str]) -> bool:
    """Where everyone sees a kind of record, each route that shows one tells nothing more."""
    own, leads = split_fingerprint(finding.fingerprint), split_fingerprint(lead.fingerprint)
    is_no_worse = SEVERITIES.index(finding.severity) >= SEVERITIES.index(lead.severity)
    is_alike = KINDS[own.code].name == KINDS[leads.code].name
    is_alike = is_alike and resource_of(own.op) == resource_of(leads.op)
    return is_alike and is_no_worse and _is_open_list(lead, held)


def _code(finding: Finding) -> str:
    return split_fingerprint(finding.fingerprint).code
