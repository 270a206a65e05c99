"""Which keys fit which operation, and which surfaces the operations map."""

import re

from tenantbleed.model.vocabulary import SURFACES, Surface
from tenantbleed.plan.problems import Key, Problems, nearest
from tenantbleed.plan.schema import Operation, Plan

DEFAULT_SURFACES: dict[str, Surface] = {
    "search": "search",
    "get": "memory",
    "list": "memory",
    "ask": "output",
}
CHANGES = ("write", "update", "delete", "reset", "ingest", "flush", "reingest")

_READ_KEYS = ("records", "next", "surface", "retains", "stream", "text", "event", "snapshots", "reply_id")
_PLAIN = Operation()


def is_corpus(name: str) -> bool:
    return name.startswith("fact_")


def is_read(name: str) -> bool:
    return name not in CHANGES and not is_corpus(name)


def check_operations(plan: Plan, problems: Problems) -> None:
    for name, op in plan.ops.items():
        key = ("ops", name)
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name):
            problems.add(key, "is not an operation's name. Use up to 64 letters, digits, _ and -.")
        elif is_read(name) and op.surface is None:
            _missing_surface(name, problems)
        elif not is_corpus(name):
            _check_fit(name, op, key, problems)
        if not plan.target.adapter:
            _check_stream(op, key, problems)
        if op.isolates == () and problems.intact((*key, "isolates")):
            problems.add((*key, "isolates"), "is empty, so nothing would be tested. Name a boundary.")
    _check_absent(plan, problems)
    for name in plan.thresholds.latency:
        if name not in plan.ops and problems.intact(("ops", name)):
            problems.unknown(("thresholds", name), plan.ops, what="operation")


def _missing_surface(name: str, problems: Problems) -> None:
    mend = f"Any other operation is a read: add one of {', '.join(SURFACES)}."
    if close := nearest(name, [*DEFAULT_SURFACES, *CHANGES]):
        mend = f"Did you mean `ops.{close}`? {mend}"
    problems.missing(("ops", name, "surface"), mend)


def _check_fit(name: str, op: Operation, key: Key, problems: Problems) -> None:
    misfits = {} if is_read(name) else dict.fromkeys(_READ_KEYS, "a read")
    if name not in ("write", "ingest"):
        misfits["id"] = "write and ingest"
        if op.poll is None and problems.intact((*key, "poll")):
            misfits["capture"] = "write, ingest and an operation with a `poll`"
    if name != "ask":
        misfits["knows"] = "ask"
    if name in ("reset", "flush", "reingest"):
        misfits["isolates"] = "an operation on records"
    for field, owner in misfits.items():
        if getattr(op, field) != getattr(_PLAIN, field):
            problems.add((*key, field), f"fits only {owner}. Remove it.")


def _check_stream(op: Operation, key: Key, problems: Problems) -> None:
    if not problems.intact((*key, "stream")):
        return
    if op.event is not None and op.stream != "sse":
        problems.add((*key, "event"), 'names an SSE event. Add stream = "sse", or remove it.')
    if op.snapshots and op.stream is None:
        problems.add((*key, "snapshots"), "is about a stream. Add `stream`, or remove it.")


def _check_absent(plan: Plan, problems: Problems) -> None:
    for name, op in plan.ops.items():
        mapped = {
            op.surface if is_read(name) else None,
            "cache" if name in ("search", "list", "ask") else None,
        }
        for surface in plan.target.absent:
            if surface in mapped:
                message = f"lists `{surface}`, which ops.{name} reads. Take it out of the list."
                problems.add(("target", "absent"), message)
