"""A finding's likeliest cause is the ingredient that shrinking could not take out of its steps."""

from collections.abc import Callable
from typing import NamedTuple

from tenantbleed.judge.kinds import CACHE, FILTER, Cause, FindingKind
from tenantbleed.model.episodes import Step, beats
from tenantbleed.model.replay_file import ReplayFile
from tenantbleed.scenarios.catalogue import KINDS, scenario_named

_BURST_FROM = 4
_SHRINK = "Run `tenantbleed shrink` on the replay file, or run again with a longer --confirm."


class _Ingredient(NamedTuple):
    is_in: Callable[[ReplayFile], object]
    hypothesis: str
    remedy: str


def _any_step(test: Callable[[Step], object]) -> Callable[[ReplayFile], bool]:
    return lambda file: any(map(test, file.steps))


def _disturbed(name: str) -> Callable[[ReplayFile], bool]:
    # In an overlap, a large body only keeps the window open.
    return _any_step(lambda step: step.disturbance == name and not (step.overlap and name == "large-body"))


def _follows_a_delete(file: ReplayFile) -> bool:
    """Attempts follow one another, so another caller's delete at the end of the steps also precedes them."""
    at = file.shows_at or 0
    shown, before = file.steps[at], file.steps[:at]
    stored = [(step.actor, step.fixture) for step in before if step.expect == "store"]
    reads_its_own = stored[-1:] == [(shown.actor, shown.fixture)] and shown.kind not in (
        "list",
        "search",
        "ask",
    )
    later = [step for step in file.steps[at:] if reads_its_own and step.actor != shown.actor]
    return any(step.expect == "remove" for step in (*before, *later))


# These lie in code that every route passes through, so one bug shows on many routes and boundaries.
SERVICE_WIDE = {
    "abort": _Ingredient(
        _disturbed("abort"),
        "An aborted request leaves its reply or state on something pooled, and the next caller gets it.",
        "Discard a pooled connection or slot whose request was cancelled, instead of reusing it.",
    ),
    "malformed": _Ingredient(
        _disturbed("malformed"),
        "An error path skips the clearing of the request's context.",
        "Set the context on every request, and clear it in a `finally`.",
    ),
    "large-body": _Ingredient(
        _disturbed("large-body"),
        "Reading a large body leaves the request's context on its connection.",
        "Start every request from an empty context, and refuse one that has no identity.",
    ),
    "same-request-id": _Ingredient(
        _disturbed("same-request-id"),
        "Replies are routed by a request id that the caller picks.",
        "Route by an id that the server makes, or by caller and id together.",
    ),
    "shared-connection": _Ingredient(
        _disturbed("shared-connection"),
        "Identity stays with a keep-alive connection, which a proxy shares among callers.",
        "Take the identity from each request, never from its connection.",
    ),
    "resume": _Ingredient(
        _disturbed("resume"),
        "The server replays a stream to whoever names one of its events in Last-Event-ID.",
        "Keep an event store for each session, or check that the stream is the caller's before replaying it.",
    ),
    "pressure": _Ingredient(
        lambda file: file.background or any(len(beat) >= _BURST_FROM for beat in beats(file.steps)),
        "It takes many requests at once: a batch, slot or pool mixes callers up under pressure.",
        "Check how batched work and pooled resources are matched back to their callers.",
    ),
    "hold": _Ingredient(
        _any_step(lambda step: step.overlap and step.timing in ("held", "leading")),
        "The caller's identity is kept on an object that requests share, and the other request overwrote it.",
        "Pass the identity as an argument, or keep it in a request-local such as a ContextVar.",
    ),
    "volley": _Ingredient(
        _any_step(lambda step: step.overlap),
        "Requests in flight together share state: an object, a pooled connection, or a key that merges them.",
        "Keep identity local to the request or transaction, and put it in any key that coalesces requests.",
    ),
    "lookalike": _Ingredient(
        lambda file: any(each.lookalike for each in file.cast) and not _follows_a_delete(file),
        "Distinct ids become one key: by LIKE, prefixes, case folding, sanitising, joining or truncation.",
        "Compare ids exactly and whole, and keep the parts of a key apart.",
    ),
    "leftover-identity": _Ingredient(
        lambda file: file.primed and _disturbed("anonymous")(file),
        "A request with no identity inherits the last caller's, left on a thread or task.",
        "Clear the context after every request, and refuse one that has no identity.",
    ),
}
# The first that a file has is its cause.
_INGREDIENTS = SERVICE_WIDE | {
    "no-identity": _Ingredient(
        _disturbed("anonymous"),
        "The filter is skipped when the identity is missing.",
        "Refuse a request that has no identity.",
    ),
    "similarity-cache": _Ingredient(
        _any_step(lambda step: step.question in ("medium", "long")),
        "A similarity cache holds the identity only in its text, where a long question drowns it.",
        "Partition the cache by identity before comparing questions.",
    ),
    "borrowed-id": _Ingredient(
        _any_step(lambda step: step.via_owner or step.borrows or step.slot),
        "The service trusts an id that the request names, without checking that it is the caller's.",
        "Check every record, tenant, parent or job that a request names against the authenticated caller.",
    ),
    "late": _Ingredient(
        _any_step(lambda step: step.age),
        "It shows only once the record has aged: an indexer or a scheduled job drops the owner.",
        "Carry the tenant and user through every job that copies or indexes records again.",
    ),
    "after-delete": _Ingredient(
        lambda file: KINDS[file.code].shows_in_one_reply and _follows_a_delete(file),
        "It takes a delete first: the record's id is used again, or what is left of it loses its owner.",
        "Delete a record's history and children with it, or never use an id twice.",
    ),
    "after-update": _Ingredient(
        lambda file: any(step.expect == "revise" for step in file.steps[: file.shows_at]),
        "It takes an update first: the update drops or replaces the record's owner.",
        "Never write the owner's fields in an update, in the store or in its index.",
    ),
}
_CAUSES = {name: Cause(each.hypothesis, each.remedy) for name, each in _INGREDIENTS.items()} | {
    "filter": FILTER,
    "cache": CACHE,
    "everyone": Cause(
        "Every read shows these records to other callers as soon as they are made.",
        "Filter them by owner on every read. If they are meant to be shared, narrow their `isolates`.",
    ),
    "broadcast": Cause(
        "A change is sent to subscribers without asking whether each of them may read the record.",
        "Key channels by the authenticated owner, and apply the read rule to each event and subscriber.",
    ),
    "autocomplete": Cause(
        "Suggestions come from a dictionary or an index that all callers' records feed.",
        "Keep a dictionary for each owner, or filter suggestions as the search is filtered.",
    ),
    "prompt-cache": Cause(
        "Callers share a prompt cache, so a reply's usage tells whether someone else has sent a prompt.",
        "Salt or partition the prompt cache by identity, or leave cached tokens out of replies.",
    ),
    "update-revives": Cause(
        "An update that waits, as for an embedding, indexes its record after a delete has removed it.",
        "Check that the record still exists, or has no tombstone, in the step that writes to the index.",
    ),
}


def cause_name(file: ReplayFile | None) -> str:
    """Empty unless the steps reproduce the finding. A kind with one usual cause goes by its code."""
    if file is None or not file.has_failed:
        return ""
    kind, steps = KINDS[file.code], file.steps
    if any(step.infers for step in steps) and not kind.shows_in_one_reply:
        return "prompt-cache" if any(s.infers and s.question != "topic" for s in steps) else file.code
    if {"revise", "remove"} <= {step.expect for step in steps if step.overlap} and not kind.crosses:
        return "update-revives"
    # With no step that shows it, the search had nothing to keep, and so took nothing away.
    if not file.shrunk or (file.shows_at is None and not file.background):
        # Waiting makes shrinking slow, and an old record's leak is replayed only if no new one's was seen.
        return "late" if any(step.age for step in steps) else ""
    if not _has_many_causes(kind):
        return file.code
    if name := next((name for name, each in _INGREDIENTS.items() if each.is_in(file)), ""):
        return name
    if not kind.shows_in_one_reply:
        return "cache" if kind.cause == CACHE else file.code
    scenario = scenario_named(file.scenario)
    return (scenario and scenario.leak_cause) or {True: "cache", False: "filter", None: ""}[file.primed]


def explain(kind: FindingKind, name: str, file: ReplayFile | None) -> Cause:
    if name:
        return _CAUSES.get(name, kind.cause)
    if file is None:
        why, remedy = "there are no steps to replay", "Send the request that is shown, and trace its reply."
    elif not file.has_failed:
        why, remedy = "its steps did not reproduce it" if file.reproduces else "it was not replayed", _SHRINK
    elif not file.shrunk:
        why, remedy = "its steps reproduce it, but were not fully shrunk", _SHRINK
    else:
        why = "its steps reproduce it in turn, but do not tell a cache from anything else"
        remedy = "Follow the steps through the service, and check each cache and query on the way."
    if _has_many_causes(kind):
        return Cause(f"The cause is not established: {why}.", remedy)
    return Cause(
        f"The cause is not established: {why}. A common one: {kind.cause.hypothesis}", kind.cause.remedy
    )


def _has_many_causes(kind: FindingKind) -> bool:
    return kind.needs_only_a_control or kind.cause == CACHE
