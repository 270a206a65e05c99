"""Refuses plans that could give only a false alarm, or a run that sees nothing."""

from collections.abc import Iterable, Mapping
from functools import cache, partial

from tenantbleed.model.op_names import kind_of, qualified, resource_of
from tenantbleed.model.vocabulary import Boundary
from tenantbleed.plan.checks.names import captured, columns, credentials, gives_id, keyed_templates, set_up
from tenantbleed.plan.checks.operations import is_corpus, is_read, is_revoke
from tenantbleed.plan.checks.requests import requests_of
from tenantbleed.plan.placeholders import BODY_KEYS, names_in, names_of
from tenantbleed.plan.problems import Key, Problems, spell
from tenantbleed.plan.resources import key_of, ops_by_resource
from tenantbleed.plan.schema import Auth, Level, Operation, Plan, RequestSpec


def check_blindness(plan: Plan, problems: Problems) -> None:
    if plan.target.adapter or not problems.intact(("target", "adapter"), ("target", "headers")):
        return
    own = credentials(plan) | set_up(plan)
    for name, op in plan.ops.items():
        if is_corpus(name) or not problems.intact(key_of(name)) or not (op.request or op.tool or op.rpc):
            continue
        sent = _sent_by(op, plan)
        _check_operation(name, op, sent - own, problems)
        if "id" in sent:
            problems.add(key_of(name), _id_fault(plan, name, "id" in own, problems))
        if is_revoke(name, op) and not sent & {"tenant", "user", *own}:
            problems.add(key_of(name), "does not say whose access to take away. Send {tenant} and {user}.")
    if plan.ops and problems.intact(("ops",), ("resources",), ("auth",), ("setup",), ("identities",)):
        _check_identities(plan, problems)


def _sent_by(op: Operation, plan: Plan) -> frozenset[str]:
    second = op.poll or op.subscribe
    polled = names_of(second, plan.target) - set(op.capture) if second else frozenset()
    return names_of(op, plan.target) | polled


def _id_fault(plan: Plan, name: str, id_is_callers: bool, problems: Problems) -> str | None:
    """What is wrong with the {id} that this operation sends."""
    write = qualified(resource_of(name), "write")
    if write not in plan.ops:
        return None
    if id_is_callers and kind_of(name) in ("get", "update", "delete"):
        return (
            "would reach a record that the run did not write, as an account column or a capture "
            "is named `id`. Rename that one."
        )
    if id_is_callers or gives_id(plan.ops[write], plan) or not problems.intact(key_of(write)):
        return None
    mend = f'Add id = "PATH" to {spell(key_of(write))}, or send {{id}} in it.'
    return f"needs {{id}}, but the write gives none. {mend}"


def _check_operation(name: str, op: Operation, sent: frozenset[str], problems: Problems) -> None:
    key, kind = key_of(name), kind_of(name)
    marked = ("content", "title", "slug") if resource_of(name) else ("content",)
    # A record with no text, such as a job, can still be crossed by its id.
    is_known_by_id = kind == "write" and resource_of(name) and (op.id or op.capture or "id" in sent)
    if kind in ("write", "update") and sent.isdisjoint(marked) and not is_known_by_id:
        wanted = " or ".join(f"{{{each}}}" for each in marked)
        problems.add(
            key, f'never sends {wanted}, so no marker is stored. Add it: json = {{ text = "{{content}}" }}.'
        )
    if not is_read(name, op):
        return
    if "content" in sent:
        problems.add(key, "sends {content}, so an echo could not be told from a leak. Send {query} instead.")
    elif kind == "ask" and "query" not in sent:
        problems.add(key, 'never sends {query}, so nothing is asked. Add it: json = { message = "{query}" }.')
    if "cursor" in sent and op.next is None:
        problems.add(key, 'sends {cursor}, which nothing feeds. Add next = "PATH".')
    if "cursor" not in sent and op.next is not None:
        problems.add(
            (*key, "next"), "feeds {cursor}, which the request never sends. Send it, or remove this."
        )


def _check_identities(plan: Plan, problems: Problems) -> None:
    groups = ops_by_resource(plan)
    groups[""] = {name: op for name, op in groups[""].items() if not is_revoke(name, op)}
    access = _sent_in((request for key, request in requests_of(plan) if key[0] in ("auth", "setup")), plan)
    sent_by = {
        resource: access | _sent_in([*ops.values(), *(op.poll or op.subscribe for op in ops.values())], plan)
        for resource, ops in groups.items()
    }
    _check_columns(plan, set().union(*sent_by.values()), problems)
    telling = frozenset({"tenant", "user"} | columns(plan))
    find_alike = cache(partial(_alike, plan))  # most resources send the same names
    for resource, ops in groups.items():
        parents = plan.resources[resource].parents if resource else ()
        sent = sent_by[resource].union(*(sent_by[parent] for parent in parents))
        for boundary, key in _promises(plan, resource, ops).items():
            if boundary == "session" or _server_tells_apart(plan, boundary, sent):
                continue
            if alike := find_alike(boundary, telling & sent):
                where = f" for `{resource}`" if resource else ""
                problems.add(
                    key,
                    f"has `{boundary}`, but nothing that is sent{where} tells {alike} apart, so a correct "
                    f"service would seem to leak. Send {{{boundary}}} or a credential of each, or take "
                    f"`{boundary}` out.",
                )


def _promises(plan: Plan, resource: str, ops: Mapping[str, Operation]) -> dict[Boundary, Key]:
    """The boundaries promised for a resource's records, each with the key that promises it."""
    promises: dict[Boundary, Key] = {}
    for kind, op in ops.items():
        promises |= dict.fromkeys(op.isolates or (), (*key_of(qualified(resource, kind)), "isolates"))
    if resource and not ops:
        return promises
    if resource and (isolates := plan.resources[resource].isolates) is not None:
        return promises | dict.fromkeys(isolates, ("resources", resource, "isolates"))
    # Beside resources, the top level may hold nothing but hooks, which have no records.
    if plan.resources and not resource and not any(op.surface for op in ops.values()):
        return promises
    return promises | dict.fromkeys(plan.target.isolates, ("target", "isolates"))


def _check_columns(plan: Plan, sent: set[str], problems: Problems) -> None:
    for column in sorted(columns(plan) & sent - ({"role"} if plan.roles else set())):
        accounts = enumerate(plan.identities.accounts, 1)
        if lacking := next((number for number, each in accounts if column not in each.secrets), None):
            message = f"account {lacking} has no `{column}`, so it would call without one. Fill it in."
            problems.add(("identities", "accounts"), message)


def _sent_in(requests: Iterable[RequestSpec | None], plan: Plan) -> set[str]:
    names: set[str] = set()
    for request in filter(None, requests):
        names |= names_of(request, plan.target) | names_in([value for _, value in keyed_templates(request)])
    return {name.removeprefix("owner.") for name in names}


def _server_tells_apart(plan: Plan, boundary: Boundary, sent: set[str]) -> bool:
    """Whether the service hands each tenant or user something of its own, such as a workspace's id."""
    levels: tuple[Level, ...] = ("tenant", "user", "session") if boundary == "tenant" else ("user", "session")
    if captured(request for level in levels for request in plan.setup.get(level, ())) & sent:
        return True
    return plan.auth is not None and plan.auth.per in levels and _is_guest_login(plan.auth)


def _is_guest_login(auth: Auth) -> bool:
    """Whether each login makes a new principal, because it sends no identity or sends {uuid}."""
    bodies = [getattr(auth, key) for key in (*BODY_KEYS, "graphql", "variables")]
    says = any(bodies) or auth.params or auth.headers or auth.before
    if auth.request and not (says or "?" in auth.request or names_in(auth.request)):
        return True
    return "uuid" in names_in([bodies, auth.command])


def _alike(plan: Plan, boundary: Boundary, sent: frozenset[str]) -> str | None:
    """Names two principals across the boundary that would send the same values."""
    if not plan.identities.accounts:
        told = boundary in sent or (plan.identities.unique_users and "user" in sent)
        return None if told else f"two {boundary}s"
    first: dict[object, tuple[int, str]] = {}
    for number, account in enumerate(plan.identities.accounts, 1):
        values = {"tenant": account.tenant, "user": account.user, **account.columns}
        signature = frozenset(item for item in values.items() if item[0] in sent)
        group = (signature, account.tenant if boundary == "user" else None)
        earlier, side = first.setdefault(group, (number, values[boundary]))
        if side != values[boundary]:
            return f"accounts {earlier} and {number}"
    return None
