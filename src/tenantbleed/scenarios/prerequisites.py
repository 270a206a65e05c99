"""The reasons for skipping that several scenarios share."""

from collections.abc import Sequence

from tenantbleed.model.op_names import qualified, table_of
from tenantbleed.model.vocabulary import Boundary
from tenantbleed.plan.abilities import Traits
from tenantbleed.schedule.script import Setting

_TOO_FEW = {
    "tenant": "it needs two tenants",
    "user": "it needs two users in one tenant",
    "session": "the write uses neither {scope} nor {scoped_session}, so no record belongs to a session",
}


def lacks_ops(setting: Setting, *kinds: str) -> str | None:
    resource = setting.resource
    absent = [f"[{table_of(qualified(resource.name, kind))}]" for kind in kinds if kind not in resource.kinds]
    return f"the plan has no {' and no '.join(absent)}" if absent else None


def lacks_store(setting: Setting) -> str | None:
    if not setting.resource.record_reads:
        return "the plan has no operation that reads stored records"
    return lacks_ops(setting, "write")


def lacks_boundary(setting: Setting, among: Sequence[Boundary]) -> str | None:
    if setting.boundaries(among):
        return None
    promised = [boundary for boundary in among if boundary in setting.resource.promised]
    return _TOO_FEW[promised[0]] if promised else f"`isolates` has no {' or '.join(among)}"


def enforcing(setting: Setting, boundary: Boundary) -> list[Traits]:
    return [op for op in setting.reads(boundary) if boundary in op.enforced]


def guarded(setting: Setting, among: Sequence[Boundary] = ("tenant", "user", "session")) -> list[Boundary]:
    """The boundaries that some read of stored records enforces."""
    return [boundary for boundary in setting.boundaries(among) if enforcing(setting, boundary)]


def lacks_guard(setting: Setting, among: Sequence[Boundary] = ("tenant", "user", "session")) -> str | None:
    if reason := lacks_store(setting) or lacks_boundary(setting, among):
        return reason
    return None if guarded(setting, among) else f"no read is limited to one {' or '.join(among)}"


def witness_op(setting: Setting, ops: Sequence[Traits] | None = None) -> Traits | None:
    """The read that says most surely whether a record is still there."""
    able = [op for op in ops or setting.resource.record_reads if op.kind in ("get", "search", "list")]
    ranked = sorted(able, key=lambda op: ("get", "search", "list").index(op.kind))
    return next((op for op in ranked if not op.retains), None)
