"""Reads `[resources]` into the plan's one table of operations, and works out each resource's parents."""

import re
from graphlib import CycleError, TopologicalSorter
from typing import Any, Literal

from msgspec import Struct
from msgspec import inspect as types
from msgspec.structs import replace

from tenantbleed.model.op_names import kind_of, qualified, resource_of
from tenantbleed.model.vocabulary import Boundary
from tenantbleed.plan.placeholders import names_in, templates_of
from tenantbleed.plan.problems import Key, Problems
from tenantbleed.plan.schema import Operation, Plan, Resource
from tenantbleed.plan.values import UNREAD, Reader

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")
_NAME_MEND = "Use up to 64 letters, digits, _ and -."
# A further read or change may name any resource, so its references could form cycles.
_NAME_PARENTS = ("write", "get", "list", "search", "update", "delete")


class _ResourceTable(Struct, frozen=True, kw_only=True):
    ops: dict[str, Operation] = {}
    isolates: tuple[Boundary, ...] | None = None
    forgets: bool | None = None
    ids: Literal["unique", "word"] | None = None


_TABLES = types.type_info(dict[str, _ResourceTable])


def key_of(name: str) -> Key:
    """Where the operation is in the plan's file."""
    resource = resource_of(name)
    return ("resources", resource, "ops", kind_of(name)) if resource else ("ops", name)


def ops_by_resource(plan: Plan) -> dict[str, dict[str, Operation]]:
    """Each resource's operations by kind, with the top-level ones under ""."""
    grouped: dict[str, dict[str, Operation]] = {name: {} for name in ("", *plan.resources)}
    for name, op in plan.ops.items():
        grouped[resource_of(name)][kind_of(name)] = op
    return grouped


def with_resources(plan: Plan, raw: Any, reader: Reader) -> Plan:
    """`plan` has only its top-level operations so far, and `raw` is the `resources` of its file."""
    problems = reader.problems
    tables = reader.read(_TABLES, raw, ("resources",))
    ops = _well_named(plan.ops, ("ops",), problems)
    resources = {}
    for name, table in ({} if tables is UNREAD else tables).items():
        key = ("resources", name)
        if not _NAME.fullmatch(name):
            problems.unread(key, f"is not a resource's name. {_NAME_MEND}")
        elif name == "owner":
            problems.unread(key, "would make {owner.id} mean two things. Choose another name.")
        else:
            if not table.ops and problems.intact(key):
                problems.add(key, f"has no operations. Add one, such as [resources.{name}.ops.list].")
            resources[name] = Resource(isolates=table.isolates, forgets=table.forgets, ids=table.ids)
            own = _well_named(table.ops, (*key, "ops"), problems)
            ops |= {qualified(name, kind): op for kind, op in own.items()}
    for name, parents in _ancestors(_named_parents(ops, resources), problems).items():
        resources[name] = replace(resources[name], parents=parents)
    return replace(plan, ops=ops, resources=resources)


def _well_named(ops: dict[str, Operation], key: Key, problems: Problems) -> dict[str, Operation]:
    for kind in ops:
        if not _NAME.fullmatch(kind):
            problems.unread((*key, kind), f"is not an operation's name. {_NAME_MEND}")
    return {kind: op for kind, op in ops.items() if _NAME.fullmatch(kind)}


def _named_parents(ops: dict[str, Operation], resources: dict[str, Resource]) -> dict[str, dict[str, str]]:
    """For each resource, the other resources that it names, each with the first operation that does."""
    named: dict[str, dict[str, str]] = {name: {} for name in resources}
    for name, op in ops.items():
        child = resource_of(name)
        requests = (op, op.poll, op.subscribe) if kind_of(name) in _NAME_PARENTS else ()
        for placeholder in sorted(names_in([templates_of(request) for request in requests if request])):
            parent = resource_of(placeholder)
            if child and parent in resources and parent != child:
                named[child].setdefault(parent, name)
    return named


def _ancestors(named: dict[str, dict[str, str]], problems: Problems) -> dict[str, tuple[str, ...]]:
    try:
        order = list(TopologicalSorter(named).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]  # each names the next
        problems.add(
            key_of(named[cycle[0]][cycle[1]]),
            f"makes a cycle of parents ({' in '.join(cycle[:20])}), so no record could be written first. "
            f"Take {{{cycle[1]}.*}} out of `{cycle[0]}`, or move the operation to a resource of its own.",
        )
        return {}
    position = {name: index for index, name in enumerate(order)}
    ancestors: dict[str, tuple[str, ...]] = {}
    for name in order:
        found = set(named[name]).union(*(ancestors[parent] for parent in named[name]))
        ancestors[name] = tuple(sorted(found, key=position.__getitem__))
    return ancestors
