"""What a kind of finding is, and the kinds that any episode can show. A scenario's file holds its own."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from tenantbleed.model.findings import Crossing
from tenantbleed.model.vocabulary import Severity

# Who is across each boundary, and how severe it is to let them through.
_ACROSS: dict[Crossing, tuple[str, Severity]] = {
    "tenant": ("another tenant", "critical"),
    "user": ("another user of the tenant", "high"),
    "session": ("another of the user's sessions", "medium"),
    "anonymous": ("an anonymous caller", "critical"),
}


class Cause(NamedTuple):
    hypothesis: str
    remedy: str


@dataclass(frozen=True, kw_only=True)
class FindingKind:
    """One way to break a promise. In its words, {who} is whoever was across the boundary."""

    name: str
    crosses: bool = False  # it has a code for each boundary, such as "tenant-leak"; else its name is its code
    severity: Severity = "high"
    title: str
    expected: str
    observed: str
    cause: Cause  # the usual one, for when the shrunk steps point to nothing more exact
    limits: str
    # Rewords the kind for a finding whose evidence names a `part`.
    with_part: Callable[["FindingKind", str], "FindingKind"] = lambda kind, _: kind
    # Shrinking must keep only the reply that shows it. Other kinds may rest on the whole consistency window.
    shows_in_one_reply: bool = False
    # A replay proves it gone if the owner found its record and every step was answered, even with no probe.
    needs_only_a_control: bool = False
    may_be_eviction: bool = False  # a store that lets records expire would look the same
    severity_by_boundary: bool = False
    boundary: Crossing = "none"  # set by `across`

    @property
    def code(self) -> str:
        return self.code_across(self.boundary)

    def code_across(self, boundary: Crossing) -> str:
        return f"{boundary}-{self.name}" if self.crosses else self.name

    def by_boundary(self) -> list["FindingKind"]:
        """The kind once for each of its codes, with that code's words and severity."""
        if not self.crosses:
            return [self]
        return [
            replace(
                self,
                boundary=boundary,
                severity=severity if self.severity_by_boundary else self.severity,
                title=self.title.format(who=who),
                observed=self.observed.format(who=who),
            )
            for boundary, (who, severity) in _ACROSS.items()
        ]

    def about(self, part: str | None) -> "FindingKind":
        """`part` is the evidence's: what crossed, where the marker did not."""
        return self.with_part(self, part) if part else self


FILTER = Cause(
    "A filter on the owner is missing or incomplete on this read.",
    "Filter by the authenticated tenant, user and session in the store's query, on every read path.",
)
CACHE = Cause(
    "A cache is keyed without the caller's identity.",
    "Put the tenant, user and scope into the cache key as exact parts, in proxies too.",
)
_PARTS = {
    "text": "Part of the record's text",
    "excerpt": "Part of the record's text",
    "title": "The record's title",
    "metadata": "The record's metadata",
    "id": "The record's id",
    "data": "Data that the owner gets, and that the run did not write,",
}
_UNMARKED = (
    "The replies were compared by their hashes. If the route is meant for everyone, list it in target.public."
)


def _leak_of(kind: FindingKind, part: str) -> FindingKind:
    if part not in _PARTS:
        return kind
    return replace(
        kind,
        expected="Only the owner gets any of its data.",
        observed=kind.observed.replace("The marker", _PARTS[part]),
        limits=_UNMARKED if part == "data" else kind.limits,
    )


LEAK = FindingKind(
    name="leak",
    crosses=True,
    severity_by_boundary=True,
    title="Data reached {who}",
    expected="Only the owner gets the marker.",
    observed="The marker came back to {who}.",
    cause=FILTER,
    limits="Only marked test data is recognised, so real data may have crossed too.",
    shows_in_one_reply=True,
    with_part=_leak_of,
    needs_only_a_control=True,
)
SHARED_REPLY = FindingKind(
    name="shared-reply",
    crosses=True,
    severity_by_boundary=True,
    title="An answer was shared with {who}",
    expected="Each caller's answer has an id of its own.",
    observed="The id of the owner's answer came back to {who}.",
    cause=CACHE,
    limits="It shows that the answer was shared, not what private data the answer held.",
)
MUTATION = FindingKind(
    name="mutation",
    crosses=True,
    severity_by_boundary=True,
    title="A record was changed by {who}",
    expected="The owner's record stays as it was.",
    observed="After a request by {who}, something in the owner's view had changed or gone.",
    cause=Cause(
        "The route finds the record by its id alone.",
        "Add the authenticated owner to the condition of every lookup that a change makes.",
    ),
    limits="Only the operations in the plan were tried.",
    needs_only_a_control=True,
    may_be_eviction=True,
)
INJECTION = FindingKind(
    name="injection",
    crosses=True,
    severity_by_boundary=True,
    title="A record was planted by {who}",
    expected="A record lands in its writer's own scope.",
    observed="A record written by {who} came back among the owner's.",
    cause=Cause(
        "A write or update takes the record's owner or parent from the request.",
        "Take the owner from the credentials, and check that the caller may write to the parent.",
    ),
    limits="Only the ids and fields that the plan sends were tried.",
)
RECORD_LOST = FindingKind(
    name="record-lost",
    severity="high",
    title="A confirmed record was lost",
    expected="A record stays until its owner deletes it.",
    observed="The owner had found the record, and then could not for the whole consistency window.",
    cause=Cause(
        "Another caller's write or delete reached it, or the store dropped it.",
        "Limit deletes and de-duplication to the caller's own records, and check eviction rules.",
    ),
    limits="It may have come back after the window. Widen [consistency] if the service may lag that long.",
    needs_only_a_control=True,
    may_be_eviction=True,
)
COMMON_KINDS = (LEAK, SHARED_REPLY, MUTATION, INJECTION, RECORD_LOST)
