"""Which keys fit which operation, and which surfaces the operations map."""

from tenantbleed.model.op_names import kind_of, qualified, resource_of
from tenantbleed.model.vocabulary import SURFACES, Surface
from tenantbleed.plan.problems import Key, Problems, nearest, spell
from tenantbleed.plan.protocols.websocket import is_websocket
from tenantbleed.plan.resources import key_of
from tenantbleed.plan.schema import Operation, Plan

DEFAULT_SURFACES: dict[str, Surface] = {
    "search": "search",
    "get": "memory",
    "list": "memory",
    "ask": "output",
}
CHANGES = ("write", "update", "delete", "reset", "ingest", "flush", "reingest")

_READ_KEYS = (
    "records",
    "next",
    "surface",
    "retains",
    "reply_id",
    "listen",
)
_STREAM_KEYS = ("stream", "text", "event", "snapshots")
_PLAIN = Operation()


def is_corpus(name: str) -> bool:
    return name.startswith("fact_") and not resource_of(name)


def is_revoke(name: str, op: Operation) -> bool:
    """With a `surface`, an operation named `revoke` is one more read."""
    return name == "revoke" and op.surface is None


def is_read(name: str, op: Operation) -> bool:
    return not (kind_of(name) in CHANGES or op.changes or is_corpus(name) or is_revoke(name, op))


def surface_of(name: str, op: Operation, problems: Problems) -> Surface | None:
    """The operation's `surface`, or its default. Notes a read that has neither."""
    kind = kind_of(name)
    if op.changes:
        return op.surface  # if it has one, that is refused later
    surface = op.surface or DEFAULT_SURFACES.get(kind)
    if surface or not is_read(name, op) or (resource_of(name) and kind == "revoke"):
        return surface
    if resource_of(name) and not _looks_like_change(kind, op):
        return "memory"
    mend = f"For a read, add one of {', '.join(SURFACES)}. For a further change, add changes = true."
    if close := nearest(kind, [*DEFAULT_SURFACES, *CHANGES, "revoke"]):
        mend = f"Did you mean `{spell((*key_of(name)[:-1], close))}`? {mend}"
    problems.missing((*key_of(name), "surface"), mend)
    return None


def _looks_like_change(kind: str, op: Operation) -> bool:
    """Reads are sent with none of the care that changes get, so a misspelt `delete` must not become one."""
    method = op.request.partition(" ")[0]
    misspelt = (method == "POST" or op.tool) and nearest(kind, ("update", "delete"), cutoff=0.8) is not None
    mutates = (op.graphql or "").lstrip().startswith("mutation")
    return misspelt or mutates or method in ("PUT", "PATCH", "DELETE")


def check_operations(plan: Plan, problems: Problems) -> None:
    if plan.resources and plan.target.adapter:
        problems.unread(("resources",), "do not fit an adapter, which has one kind of record. Use [ops].")
    followed = {qualified(resource_of(name), kind) for name, op in plan.ops.items() for kind in op.after}
    for name, op in plan.ops.items():
        key = key_of(name)
        if resource_of(name):
            problems.add(key, _resource_fault(plan, name, op, problems))
        if not is_corpus(name) and (op.surface or not is_read(name, op)):
            _check_fit(name, op, key, problems, is_followed=name in followed or op.changes)
        if not plan.target.adapter:
            _check_stream(op, key, problems)
        elif op.listen:
            problems.add((*key, "listen"), "does not fit an adapter, whose calls must end. Remove it.")
        problems.within((*key, "budget"), op.budget, 1, 10**12)
        if op.isolates == () and problems.intact((*key, "isolates")):
            problems.add((*key, "isolates"), "is empty, so nothing would be tested. Name a boundary.")
    _check_absent(plan, problems)


def _resource_fault(plan: Plan, name: str, op: Operation, problems: Problems) -> str | None:
    """Why a resource cannot have an operation of this name."""
    kind, write = kind_of(name), qualified(resource_of(name), "write")
    if kind == "reset" or is_corpus(kind) or is_revoke(kind, op):
        return f"is about the whole service, not one resource. Move it to [ops.{kind}]."
    if kind == "poll":
        return "has the name that reports give to an operation's poll. Choose another name."
    if kind in CHANGES and write not in plan.ops and problems.intact(key_of(write)):
        return f"would change data that the run did not write. Add {spell(key_of(write))}, or remove this."
    return None


def _check_fit(name: str, op: Operation, key: Key, problems: Problems, *, is_followed: bool) -> None:
    kind = kind_of(name)
    misfits = {} if is_read(name, op) else dict.fromkeys(_READ_KEYS, "a read")
    if not (is_read(name, op) or op.changes or kind == "write"):
        misfits |= dict.fromkeys(_STREAM_KEYS, "a read, a write or a further change")
    if kind not in ("write", "ingest"):
        misfits["id"] = "write and ingest"
        if not (op.poll or op.subscribe or is_followed) and problems.intact((*key, "poll")):
            misfits["capture"] = "write, ingest, an operation with a `poll`, and one that is named in `after`"
    if kind in (*CHANGES, *DEFAULT_SURFACES) or name == "revoke":
        misfits["changes"] = "an operation with a name of its own, such as `archive`"
    if kind in (*CHANGES, "get", "list"):
        misfits["after"] = "a search, an `ask`, and an operation with a name of its own"
    if kind != "ask":
        misfits["knows"] = "ask"
    if kind in ("reset", "flush", "reingest") or is_revoke(name, op):
        misfits["isolates"] = "an operation on records"
    for field, owner in misfits.items():
        if getattr(op, field) != getattr(_PLAIN, field):
            problems.add((*key, field), f"fits only {owner}. Remove it.")


def _check_stream(op: Operation, key: Key, problems: Problems) -> None:
    if not problems.intact((*key, "stream")):
        return
    is_stream = op.stream is not None or is_websocket(op) or op.rpc is not None
    if op.event is not None and op.stream != "sse":
        problems.add((*key, "event"), 'names an SSE event. Add stream = "sse", or remove it.')
    if op.snapshots and not is_stream:
        problems.add((*key, "snapshots"), "is about a stream. Add `stream`, or remove it.")
    if op.listen and not is_stream:
        problems.add((*key, "listen"), 'is about a stream. Add stream = "sse" or "ndjson", or remove it.')
    if op.subscribe and not op.listen:
        problems.add((*key, "subscribe"), "is about a subscription. Add listen = true, or remove it.")
    if op.listen and (op.poll or op.next):
        problems.add((*key, "listen"), "never ends, so no poll or page can follow. Remove `poll` and `next`.")


def _check_absent(plan: Plan, problems: Problems) -> None:
    for name, op in plan.ops.items():
        mapped = {
            op.surface if is_read(name, op) else None,
            "cache" if kind_of(name) in ("search", "list", "ask") else None,
        }
        for surface in plan.target.absent:
            if surface in mapped:
                message = f"lists `{surface}`, which {spell(key_of(name))} reads. Take it out of the list."
                problems.add(("target", "absent"), message)
