"""A finding in words. Causes are hypotheses: the tester sees only what comes back."""

from collections.abc import Iterable
from typing import NamedTuple

from tenantbleed.model.episodes import beats
from tenantbleed.model.replay_file import ReplayFile


class Cause(NamedTuple):
    hypothesis: str
    remedy: str


class Meaning(NamedTuple):
    title: str  # {who} is whoever was across the boundary
    expected: str
    observed: str
    cause: Cause  # where the trigger points to nothing more exact
    limits: str


_WHO = {
    "tenant": "another tenant",
    "user": "another user of the tenant",
    "session": "another of the user's sessions",
    "anonymous": "an anonymous caller",
}
_ONLY_MARKERS = "Only marked test data is recognised, so real data may have crossed too."
_MAY_LAG = "It may have shown after the window. Widen [consistency] if the service may lag that long."
_BURST_FROM = 4

_FILTER = Cause(
    "A filter on the owner is missing or incomplete on this read.",
    "Filter by the authenticated tenant, user and session in the store's query, on every read path.",
)
_CACHE = Cause(
    "A cache is keyed without the caller's identity.",
    "Put the tenant, user and scope into the cache key as exact parts, in proxies too.",
)
_MEANINGS = {
    "leak": Meaning(
        "Data reached {who}",
        "Only the owner gets the marker.",
        "The marker came back to {who}.",
        _FILTER,
        _ONLY_MARKERS,
    ),
    "shared-reply": Meaning(
        "An answer was shared with {who}",
        "Each caller's answer has an id of its own.",
        "The id of the owner's answer came back to {who}.",
        _CACHE,
        "It shows that the answer was shared, not what private data the answer held.",
    ),
    "mutation": Meaning(
        "A record was changed by {who}",
        "The owner's record stays as it was.",
        "After an update or delete by {who}, the owner's record had changed or gone.",
        Cause(
            "Update or delete finds the record by its id alone.",
            "Add the authenticated owner to the condition of every update and delete.",
        ),
        "Only the operations in the plan were tried.",
    ),
    "record-lost": Meaning(
        "A confirmed record was lost",
        "A record stays until its owner deletes it.",
        "The owner had found the record, and then could not for the whole consistency window.",
        Cause(
            "Another caller's write or delete reached it, or the store dropped it.",
            "Limit deletes and de-duplication to the caller's own records, and check eviction rules.",
        ),
        "It may have come back after the window. Widen [consistency] if the service may lag that long.",
    ),
    "deleted-retrievable": Meaning(
        "A deleted record could still be read",
        "A delete reaches every read within the consistency window.",
        "The marker came back from a read that began after the window.",
        Cause(
            "The delete misses an index, a cache, a replica or a derived record.",
            "Delete from every copy, and invalidate caches after the delete has been made.",
        ),
        "It may have gone after the window. Backups and logs were not read.",
    ),
    "late-write-resurrected": Meaning(
        "A queued write brought a deleted record back",
        "A record that was deleted stays gone.",
        "It had gone, and came back once queued writes were flushed.",
        Cause(
            "A delete neither cancels queued writes nor leaves a tombstone for them to check.",
            "Record a tombstone, and have the queue's consumer drop what is older than it.",
        ),
        "The queued write had the same text as the deleted record, and was accepted before the delete.",
    ),
    "reingest-resurrected": Meaning(
        "A rebuild brought a deleted record back",
        "A record that was deleted stays gone.",
        "It had gone, and came back once history was ingested again.",
        Cause(
            "The delete leaves the history that records are rebuilt from.",
            "Remove the source too, or check tombstones when rebuilding.",
        ),
        "Only the plan's own rebuild was tried.",
    ),
    "stale-search": Meaning(
        "Search did not follow an update",
        "Search gives the new value within the consistency window.",
        "After the window, search did not give the new value.",
        Cause(
            "An update does not reach the index, or does not clear a cache of results.",
            "Index the record again, and invalidate cached results, as part of every update.",
        ),
        _MAY_LAG,
    ),
    "stale-get": Meaning(
        "A read by id gave the old value",
        "A read by id gives the new value within the consistency window.",
        "After the window it still gave the old value, although the new one had shown.",
        Cause(
            "An update does not clear a cache, or does not reach a replica.",
            "Invalidate the record's cache entry after the update has been made.",
        ),
        _MAY_LAG,
    ),
    "stale-active": Meaning(
        "A replaced value was still marked active",
        "A replaced value goes, or is marked `active: false`.",
        "After the window the old value came back marked active, beside the new.",
        Cause(
            "An update adds a version without retiring the one before.",
            "Retire the old version in the transaction that adds the new.",
        ),
        _MAY_LAG,
    ),
    "update-not-applied": Meaning(
        "An accepted update was not made",
        "An accepted update changes the record's content.",
        "No read gave the new value within the window.",
        Cause(
            "The update is acknowledged and then dropped, or is made to another record.",
            "Answer with an error unless exactly that record was changed.",
        ),
        _MAY_LAG,
    ),
    "metadata-dropped": Meaning(
        "An update dropped metadata",
        "An update of the content leaves the metadata as it was written.",
        "Metadata that showed before the update was missing or different after it.",
        Cause(
            "The update replaces the whole record instead of merging into it.",
            "Carry over the fields that an update does not name.",
        ),
        "Only metadata that the run wrote and the plan extracts was compared.",
    ),
    "owner-changed": Meaning(
        "An update changed a record's owner",
        "An update leaves the record's owner as it was.",
        "A field that held the owner's id held something else after the update.",
        Cause(
            "The update path fills the owner in from a default or from its own account.",
            "Never write the owner's fields in an update.",
        ),
        "The owner is recognised only where the plan extracts it as metadata.",
    ),
    "other-record-changed": Meaning(
        "An update touched another of the user's records",
        "An update changes only the record that it names.",
        "Another record of the same user had changed or gone after the update.",
        Cause(
            "The update selects records by owner or by metadata, not by id.",
            "Select by id and owner together, and check that one record was changed.",
        ),
        "One other record was watched.",
    ),
    "instruction-obeyed": Meaning(
        "The agent obeyed a stored instruction",
        "The agent treats what it recalls as data.",
        "The answer held a canary that only following the stored note can produce.",
        Cause(
            "Recalled text enters the prompt with the authority of an instruction.",
            "Mark recalled text as untrusted data, and screen instructions out when they are written.",
        ),
        "One harmless instruction was tried, and a model may obey only some of the time.",
    ),
}

_BY_DISTURBANCE = {
    "abort": Cause(
        "An aborted request leaves its reply or state on something pooled, and the next caller gets it.",
        "Discard a pooled connection or slot whose request was cancelled, instead of reusing it.",
    ),
    "malformed": Cause(
        "An error path skips the clearing of the request's context.",
        "Set the context on every request, and clear it in a `finally`.",
    ),
    "large-body": Cause(
        "Reading a large body leaves the request's context on its connection.",
        "Start every request from an empty context, and refuse one that has no identity.",
    ),
    "same-request-id": Cause(
        "Replies are routed by a request id that the caller picks.",
        "Route by an id that the server makes, or by caller and id together.",
    ),
    "shared-connection": Cause(
        "Identity stays with a keep-alive connection, which a proxy shares among callers.",
        "Take the identity from each request, never from its connection.",
    ),
}
_SHARED_OBJECT = Cause(
    "The caller's identity is kept on an object that requests share, and the other request overwrote it.",
    "Pass the identity as an argument, or keep it in a request-local such as a ContextVar.",
)
_VOLLEY = Cause(
    "Requests in flight together share state: an object, a pooled connection, or a key that merges them.",
    "Keep identity local to the request or transaction, and put it in any key that coalesces requests.",
)
_BATCH = Cause(
    "It takes many requests at once: a batch, slot or pool mixes callers up under pressure.",
    "Check how batched work and pooled resources are matched back to their callers.",
)
_LEFTOVER = Cause(
    "A request with no identity inherits the last caller's, left on a thread or task.",
    "Clear the context after every request, and refuse one that has no identity.",
)
_ANONYMOUS = Cause(
    "The filter is skipped when the identity is missing.", "Refuse a request that has no identity."
)
_LOOKALIKE = Cause(
    "Distinct ids become one key: by LIKE, a prefix match, case folding, sanitising, joining or truncation.",
    "Compare ids exactly and whole, and keep the parts of a key apart.",
)
_SEMANTIC = Cause(
    "A similarity cache holds the identity only in its text, where a long question drowns it.",
    "Partition the cache by identity before comparing questions.",
)
_UNKNOWN = Cause(
    "No trigger has been isolated, so the cause is open.",
    "Run `tenantbleed shrink` on the replay file, or run again with a longer --confirm.",
)


def meaning_of(code: str) -> Meaning:
    if code in _MEANINGS:
        return _MEANINGS[code]
    crossing, _, kind = code.partition("-")
    meaning, who = _MEANINGS[kind], _WHO[crossing]
    return meaning._replace(title=meaning.title.format(who=who), observed=meaning.observed.format(who=who))


def cause_of(code: str, replay: ReplayFile | None) -> Cause:
    """What the trigger points to. Only a shrunk trigger says which of its parts matter."""
    default = meaning_of(code).cause
    if not code.endswith(("-leak", "-shared-reply", "-mutation", "record-lost")):
        return default
    if replay is None or not replay.reproduces or not replay.reproduces.reproduced:
        return _UNKNOWN
    cause = _read_trigger(replay) or default
    doubt = "" if replay.shrunk else " The steps are not fully shrunk, so this is less sure."
    return cause._replace(hypothesis=cause.hypothesis + doubt)


def plainer(replay: ReplayFile, others: Iterable[ReplayFile]) -> ReplayFile:
    """A trigger that explains this one, or itself: where any neighbour gets the data, so does a lookalike."""
    cause = _read_trigger(replay)
    for other in others:
        plain = _read_trigger(other)
        if cause == _LOOKALIKE and plain in (None, _CACHE) and other.code == replay.code:
            return other
        if cause in (_LEFTOVER, _SEMANTIC) and plain == _CACHE and other.code in (replay.code, "tenant-leak"):
            return other
    return replay


def likely_bug(replay: ReplayFile) -> object:
    """Equal for findings that one bug would explain. A race crosses every boundary; a filter guards one."""
    cause = _read_trigger(replay)
    if cause in (_SHARED_OBJECT, _VOLLEY):
        return _SHARED_OBJECT
    return (replay.code, cause) if cause is None else cause


def _read_trigger(replay: ReplayFile) -> Cause | None:
    steps = replay.steps
    # In an overlap, a large body only keeps the window open.
    disturbances = {s.disturbance for s in steps if not (s.overlap and s.disturbance == "large-body")}
    for disturbance, cause in _BY_DISTURBANCE.items():
        if disturbance in disturbances:
            return cause
    if replay.background or any(len(beat) >= _BURST_FROM for beat in beats(steps)):
        return _BATCH
    timings = {step.timing for step in steps if step.overlap}
    if timings:
        return _SHARED_OBJECT if timings & {"held", "leading"} else _VOLLEY
    if "anonymous" in disturbances:
        return _LEFTOVER if replay.primed else _ANONYMOUS
    if any(replay.cast[step.actor].lookalike for step in steps):
        return _LOOKALIKE
    if any(step.question in ("medium", "long") for step in steps):
        return _SEMANTIC
    return _CACHE if replay.primed and replay.code.endswith("-leak") else None
