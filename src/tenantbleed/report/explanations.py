"""A finding in words. Causes are hypotheses: the tester sees only what comes back."""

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
    if not code.endswith(("-leak", "-shared-reply")):
        return default
    if replay is None or not replay.reproduces or not replay.reproduces.reproduced:
        return _UNKNOWN
    cause = _read_trigger(replay) or default
    doubt = "" if replay.shrunk else " The steps are not fully shrunk, so this is less sure."
    return cause._replace(hypothesis=cause.hypothesis + doubt)


def _read_trigger(replay: ReplayFile) -> Cause | None:
    steps = replay.steps
    disturbances = {step.disturbance for step in steps}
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
    return _CACHE if replay.primed else None
