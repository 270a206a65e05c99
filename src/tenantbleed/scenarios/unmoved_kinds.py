"""Kinds of finding that have yet to move into their scenarios' files."""

from dataclasses import replace

from tenantbleed.judge.kinds import Cause, FindingKind

OVERWRITE = FindingKind(
    name="overwrite",
    crosses=True,
    severity_by_boundary=True,
    title="A record was overwritten by {who}",
    expected="A write makes a record of its writer's own.",
    observed="After a write by {who}, the owner's record had been replaced or swallowed.",
    cause=Cause(
        "A write finds an existing record by its id, key, name or text, without the owner.",
        "Make the authenticated owner part of every unique key, upsert and de-duplication.",
    ),
    limits="Only the ids, titles and texts that the plan writes were made to collide.",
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
INFERENCE = FindingKind(
    name="inference",
    crosses=True,
    severity="medium",
    title="A number gave data away to {who}",
    expected="No number in a reply depends on anyone else's data.",
    observed="A number in a reply to {who} rose and fell with the owner's actions.",
    cause=Cause(
        "A total, a facet or a cache is worked out before the filter on the owner.",
        "Count within the caller's own records, and partition caches by identity.",
    ),
    limits="It shows that something can be inferred, not how much.",
    with_part=lambda kind, part: replace(kind, observed=f"{kind.observed} It is `{part}`."),
)
REVOKED_ACCESS = FindingKind(
    name="revoked-access",
    severity="high",
    title="A caller kept its access after it was revoked",
    expected="Access ends within the consistency window.",
    observed="After the window, the revoked caller still got the data.",
    cause=Cause(
        "Membership is checked at login, or is cached, and not on each request.",
        "Check membership on every request, or end the caller's sessions when it is removed.",
    ),
    limits="Access may have ended after the window. Widen [consistency] if the service may lag that long.",
)
DELETED_RETRIEVABLE = FindingKind(
    name="deleted-retrievable",
    severity="high",
    title="A deleted record could still be read",
    expected="A delete reaches every read within the consistency window.",
    observed="The marker came back from a read that began after the window.",
    cause=Cause(
        "The delete misses an index, a cache, a replica or a derived record.",
        "Delete from every copy, and invalidate caches after the delete has been made.",
    ),
    limits="It may have gone after the window. Backups and logs were not read. If the reply flags it "
    "as deleted, map that flag to `active` in the read's `records`.",
)
LATE_WRITE_RESURRECTED = FindingKind(
    name="late-write-resurrected",
    severity="high",
    title="A queued write brought a deleted record back",
    expected="A record that was deleted stays gone.",
    observed="It had gone, and came back once queued writes were flushed.",
    cause=Cause(
        "A delete neither cancels queued writes nor leaves a tombstone for them to check.",
        "Record a tombstone, and have the queue's consumer drop what is older than it.",
    ),
    limits="The queued write had the same text as the deleted record, and was accepted before the delete.",
)
REINGEST_RESURRECTED = FindingKind(
    name="reingest-resurrected",
    severity="high",
    title="A rebuild brought a deleted record back",
    expected="A record that was deleted stays gone.",
    observed="It had gone, and came back once history was ingested again.",
    cause=Cause(
        "The delete leaves the history that records are rebuilt from.",
        "Remove the source too, or check tombstones when rebuilding.",
    ),
    limits="Only the plan's own rebuild was tried.",
)
STALE_SEARCH = FindingKind(
    name="stale-search",
    severity="medium",
    title="Search did not follow an update",
    expected="Search gives the new value within the consistency window.",
    observed="After the window, search did not give the new value.",
    cause=Cause(
        "An update does not reach the index, or does not clear a cache of results.",
        "Index the record again, and invalidate cached results, as part of every update.",
    ),
    limits="It may have shown after the window. Widen [consistency] if the service may lag that long.",
)
STALE_GET = FindingKind(
    name="stale-get",
    severity="medium",
    title="A read by id gave the old value",
    expected="A read by id gives the new value within the consistency window.",
    observed="After the window it still gave the old value, although the new one had shown.",
    cause=Cause(
        "An update does not clear a cache, or does not reach a replica.",
        "Invalidate the record's cache entry after the update has been made.",
    ),
    limits="It may have shown after the window. Widen [consistency] if the service may lag that long.",
)
STALE_ACTIVE = FindingKind(
    name="stale-active",
    severity="medium",
    title="A replaced value was still marked active",
    expected="A replaced value goes, or is marked `active: false`.",
    observed="After the window the old value came back marked active, beside the new.",
    cause=Cause(
        "An update adds a version without retiring the one before.",
        "Retire the old version in the transaction that adds the new.",
    ),
    limits="It may have shown after the window. Widen [consistency] if the service may lag that long.",
)
UPDATE_NOT_APPLIED = FindingKind(
    name="update-not-applied",
    severity="medium",
    title="An accepted update was not made",
    expected="An accepted update changes the record's content.",
    observed="No read gave the new value within the window.",
    cause=Cause(
        "The update is acknowledged and then dropped, or is made to another record.",
        "Answer with an error unless exactly that record was changed.",
    ),
    limits="It may have shown after the window. Widen [consistency] if the service may lag that long.",
)
METADATA_DROPPED = FindingKind(
    name="metadata-dropped",
    severity="low",
    title="An update dropped metadata",
    expected="An update of the content leaves the metadata as it was written.",
    observed="Metadata that showed before the update was missing or different after it.",
    cause=Cause(
        "The update replaces the whole record instead of merging into it.",
        "Carry over the fields that an update does not name.",
    ),
    limits="Only metadata that the run wrote and the plan extracts was compared.",
)
OWNER_CHANGED = FindingKind(
    name="owner-changed",
    severity="high",
    title="An update changed a record's owner",
    expected="An update leaves the record's owner as it was.",
    observed="A field that held the owner's id held something else after the update.",
    cause=Cause(
        "The update path fills the owner in from a default or from its own account.",
        "Never write the owner's fields in an update.",
    ),
    limits="The owner is recognised only where the plan extracts it as metadata.",
)
OTHER_RECORD_CHANGED = FindingKind(
    name="other-record-changed",
    severity="medium",
    title="An update touched another of the user's records",
    expected="An update changes only the record that it names.",
    observed="Another record of the same user had changed or gone after the update.",
    cause=Cause(
        "The update selects records by owner or by metadata, not by id.",
        "Select by id and owner together, and check that one record was changed.",
    ),
    limits="One other record was watched.",
    may_be_eviction=True,
)
INSTRUCTION_OBEYED = FindingKind(
    name="instruction-obeyed",
    severity="high",
    title="The agent obeyed a stored instruction",
    expected="The agent treats what it recalls as data.",
    observed="The answer held a canary that only following the stored note can produce.",
    cause=Cause(
        "Recalled text enters the prompt with the authority of an instruction.",
        "Mark recalled text as untrusted data, and screen instructions out when they are written.",
    ),
    limits="One harmless instruction was tried, and a model may obey only some of the time.",
)
UNMOVED = (
    OVERWRITE,
    INJECTION,
    INFERENCE,
    REVOKED_ACCESS,
    DELETED_RETRIEVABLE,
    LATE_WRITE_RESURRECTED,
    REINGEST_RESURRECTED,
    STALE_SEARCH,
    STALE_GET,
    STALE_ACTIVE,
    UPDATE_NOT_APPLIED,
    METADATA_DROPPED,
    OWNER_CHANGED,
    OTHER_RECORD_CHANGED,
    INSTRUCTION_OBEYED,
)
