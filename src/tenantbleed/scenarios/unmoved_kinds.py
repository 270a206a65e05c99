"""Kinds of finding that have yet to move into their scenarios' files."""

from tenantbleed.judge.kinds import Cause, FindingKind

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
UNMOVED = (INJECTION,)
