"""Each placeholder must have a value where it is used."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tenantbleed.model.op_names import kind_of, qualified, resource_of
from tenantbleed.plan.checks.operations import is_corpus, is_read, is_revoke
from tenantbleed.plan.placeholders import names_in, names_of, templates_of
from tenantbleed.plan.problems import Key, Problems, nearest, spell, suggest
from tenantbleed.plan.resources import key_of, ops_by_resource
from tenantbleed.plan.schema import Auth, Level, Operation, Plan, RequestSpec
from tenantbleed.plan.secrets import is_secret_name

_ANYWHERE = {"vector", "run", "uuid", "now", "null"}
_RECORD = {"id", "content", "title", "slug", "metadata", "scope", "scoped_session"}
_READ = {"query", "prefix", "cursor", "offset", "page_number", "page_index"}
_FACT = {"subject", "other", "authority", "confidence", "evidence", "derived_from"}
_FACT_TIMES = {"valid_from", "valid_to", "ttl"}
_IDS: dict[Level, set[str]] = {
    "run": set(),
    "tenant": {"tenant"},
    "user": {"tenant", "user"},
    "session": {"tenant", "user", "session"},
}


def captured(requests: Iterable[RequestSpec | None]) -> set[str]:
    return {name for request in requests if request for name in request.capture}


def columns(plan: Plan) -> set[str]:
    return {name for account in plan.identities.accounts for name in account.columns}


def credentials(plan: Plan) -> set[str]:
    auth = plan.auth
    if auth is None:
        return columns(plan)
    return columns(plan) | captured([*auth.before, auth]) | (set() if auth.request else {"token"})


def set_up(plan: Plan, last: Level = "session") -> set[str]:
    """The captures of set-up, down to the level `last`."""
    levels = list(_IDS)[: list(_IDS).index(last) + 1]
    return captured(request for level in levels for request in plan.setup.get(level, ()))


def parent_names(plan: Plan) -> set[str]:
    """Every `project.id` and `project.CAPTURE` that a resource's write gives."""
    names = set()
    for resource in plan.resources:
        if write := plan.ops.get(qualified(resource, "write")):
            given = captured([write, write.poll]) | ({"id"} if gives_id(write, plan) else set())
            names |= {qualified(resource, name) for name in given}
    return names


def gives_id(write: Operation, plan: Plan) -> bool:
    """Whether the reply to a write has the record's id, or its request picks one."""
    requests = [write, write.poll] if write.poll else [write]
    sent = any("id" in names_of(request, plan.target) for request in requests)
    return sent or write.id is not None or "id" in captured(requests)


def all_defined(problems: Problems) -> bool:
    """False if a name may be missing only because what defines it could not be read."""
    accounts_read = problems.intact(("identities", "file"), ("identities", "accounts"))
    return accounts_read and not problems.misread("capture", "auth", "setup")


def keyed_templates(request: RequestSpec) -> Iterator[tuple[Key, Any]]:
    """A request's templates, and those that only a login has."""
    for field, template in templates_of(request).items():
        yield (field,), template
    if isinstance(request, Auth):
        yield ("command",), request.command
        if request.jwt:
            yield ("jwt", "claims"), request.jwt.claims
            yield ("jwt", "headers"), request.jwt.headers
        if request.oauth:
            for field in ("token_url", "client_id", "client_secret", "scope", "audience"):
                yield ("oauth", field), getattr(request.oauth, field)


def check_names(plan: Plan, problems: Problems) -> None:
    names = _PlaceholderCheck(plan, problems)
    names.check_value(plan.target.headers, ("target", "headers"), names.in_operations | _READ)
    if plan.auth:
        known = _ANYWHERE | _IDS[plan.auth.per] | columns(plan) | set_up(plan, plan.auth.per)
        known = names.check_sequence(plan.auth.before, ("auth", "before"), known)
        names.check_request(plan.auth, ("auth",), known)
    inherited = _ANYWHERE | credentials(plan)
    for level, ids in _IDS.items():
        # A tenant's set-up is sent as one of its users, so it may use {user}.
        inherited |= _IDS["user"] if level == "tenant" else ids
        inherited = names.check_sequence(plan.setup.get(level, ()), ("setup", level), inherited)
        names.check_sequence(plan.teardown.get(level, ()), ("teardown", level), inherited)
    for resource, ops in ops_by_resource(plan).items():
        names.check_operations(resource, ops)


def _record_captures(ops: Mapping[str, Operation]) -> set[str]:
    writes = [ops[kind] for kind in ("write", "ingest") if kind in ops]
    return captured([*writes, *(op.poll for op in writes)])


class _PlaceholderCheck:
    def __init__(self, plan: Plan, problems: Problems) -> None:
        self._plan, self._problems = plan, problems
        self._credentials = credentials(plan) | set(plan.target.credentials)
        self._parent_names = parent_names(plan)
        caller = _IDS["session"] | set_up(plan)
        owner = {f"owner.{name}" for name in caller - self._credentials}
        self._caller = _ANYWHERE | caller | owner | credentials(plan)
        groups = ops_by_resource(plan).values()
        self.in_operations = self._caller.union(_RECORD, *map(_record_captures, groups))
        self._somewhere = self.in_operations | _READ | captured(plan.ops.values())
        self._all_defined = all_defined(problems)

    def check_operations(self, resource: str, ops: Mapping[str, Operation]) -> None:
        before_write = self._caller | _RECORD
        if resource and "write" not in ops and self._problems.intact(key_of(qualified(resource, "write"))):
            before_write = self._caller | (_RECORD - {"id"})
        after_write = before_write | _record_captures(ops)
        existing = {"id"} if "list" in ops and ops["list"].records else set()
        for kind, op in ops.items():
            name = qualified(resource, kind)
            if is_corpus(name):
                known = before_write | _READ | _FACT | _FACT_TIMES
            elif is_revoke(name, op):
                known = _ANYWHERE | _IDS["user"] | credentials(self._plan) | set_up(self._plan, "user")
            elif is_read(name, op):
                known = after_write | _READ | (set() if kind == "list" else existing)
            elif op.changes:
                known = after_write | {"query"}
            else:
                known = before_write if kind == "write" else after_write
            known = known | captured(map(ops.get, op.after))
            self.check_request(op, key_of(name), known)
            self.check_value(op.slots, (*key_of(name), "slots"), known)
            if op.subscribe:
                self.check_request(op.subscribe, (*key_of(name), "subscribe"), known | captured([op]))
            if op.poll:
                self.check_request(op.poll, (*key_of(name), "poll"), known | captured([op]))

    def check_sequence(self, requests: Iterable[RequestSpec], key: Key, known: set[str]) -> set[str]:
        """Gives the names that are known afterwards."""
        known = set(known)
        for index, request in enumerate(requests):
            self.check_request(request, (*key, index), known)
            known.update(request.capture)
        return known

    def check_request(self, request: RequestSpec, key: Key, known: set[str]) -> None:
        for field, template in keyed_templates(request):
            self.check_value(template, (*key, *field), known)

    def check_value(self, value: Any, key: Key, known: set[str]) -> None:
        if isinstance(value, dict):
            for name, item in value.items():
                self.check_value(name, (*key, name), known)
                self.check_value(item, (*key, name), known)
        elif self._all_defined:
            for name in sorted(names_in(value) - known):
                if resource_of(name) not in ("", "owner"):
                    self._problems.add(key, self._parent_fault(name, key))
                else:
                    self._problems.add(key, "" if self._problems.full else self._fault(name, key, known))

    def _parent_fault(self, name: str, key: Key) -> str | None:
        parent, field = resource_of(name), kind_of(name)
        write = qualified(parent, "write")
        if parent.startswith("owner."):
            return f"{{{name}}} is not needed, since a neighbour borrows a parent's id anyway. Drop `owner.`."
        if not self._problems.intact(key_of(write)):
            return None
        if parent not in self._plan.resources:
            if is_secret_name(str(key[-1])):
                return "unknown placeholder. Double the braces for text."
            mend = "" if self._problems.full else suggest(parent, self._plan.resources)
            return f"{{{name[:60]}}} names an unknown resource. {mend}"
        if key[0] != "resources":
            return f"{{{name}}} has a value only in a resource's operations. Move it under [resources.NAME]."
        if key[1] == parent:
            return f"{{{name}}} would make `{parent}` its own parent, a cycle. Write {{{field}}}."
        if write not in self._plan.ops:
            return f"{{{name}}} needs a record to be the parent. Add {spell(key_of(write))}."
        if name not in self._parent_names:
            mend = 'id = "PATH"' if field == "id" else f'capture = {{ {field} = "PATH" }}'
            return f"{{{name}}} has no value. Add {mend} to {spell(key_of(write))}."
        return None

    def _fault(self, name: str, key: Key, known: set[str]) -> str:
        if name.startswith("owner.") and name.removeprefix("owner.") in self._credentials:
            return f"{{{name}}} would send the owner's credentials, which proves nothing. Drop `owner.`."
        if name in self._somewhere:
            if key[0] == "auth" and name in _IDS["user"]:
                return f'{{{name}}} has no value in a login that is shared. Set per = "{name}".'
            listed = ", ".join(sorted(known)[:40])
            return f"{{{name}}} has no value here. Use one of: {listed}."
        close = nearest(name, known)
        # Under a key such as `password`, what looks like a name may be a piece of the secret.
        hidden = is_secret_name(str(key[-1])) and not close and not is_secret_name(name)
        shown = "" if hidden else f" {{{name[:60]}}}"
        if close:
            return f"unknown placeholder{shown}. Did you mean {{{close}}}?"
        return (
            f"unknown placeholder{shown}. Capture it, add an account column, or double the braces for text."
        )
