"""What can be asked of a target, worked out from its plan alone."""

from collections.abc import Collection, Iterable
from typing import cast

from msgspec import Struct
from msgspec.structs import replace

from tenantbleed.model.op_names import kind_of, qualified, resource_of
from tenantbleed.model.vocabulary import BOUNDARIES, SURFACES, Boundary, Surface
from tenantbleed.plan.handles import Handles
from tenantbleed.plan.placeholders import body_key, headers_of, names_in, names_of, templates_of
from tenantbleed.plan.protocols.mcp import MCP_NAMES
from tenantbleed.plan.schema import Level, Operation, Plan, Resource
from tenantbleed.plan.secrets import is_secret_name

_OWNER = "owner."
_BY_ID = ("get", "update", "delete")
_BY_QUERY = ("search", "ask")
_GIVEN_TO_ADAPTERS = frozenset(("id", "content", "title", "metadata", "scope", "query", "vector", "session"))
_STANDARD_READS = ("get", "list", "search", "ask")
_NAME_A_RECORD = frozenset(("title", "slug", "query", "content", "metadata"))
_TEXTS = frozenset(("content", "title", "slug", "metadata"))
_LEVELS: dict[str, tuple[Boundary, ...]] = {"run": (), "tenant": ("tenant",)}


def window_of(plan: Plan, attempts: int | None = None) -> float:
    """The consistency window: how long a change may take to show, in seconds."""
    return (attempts or plan.consistency.attempts) * plan.consistency.interval


class Traits(Struct, frozen=True, kw_only=True):
    """One operation, as scenarios and the judge see it."""

    name: str  # such as "page.get"
    kind: str  # such as "get"
    resource: str
    parents: tuple[str, ...]  # the resources whose ids or captures it sends
    surface: Surface | None  # None unless it reads
    names: frozenset[str]  # its placeholders
    by_id: bool  # it names one record
    naming: frozenset[str]  # the placeholders by which it does, none of which may be left unset
    is_bulk: bool  # nothing in it tells one of the caller's records from another
    by_query: bool
    extracts: bool  # its reply can be read as records
    has_body: bool
    has_json: bool
    pages: bool
    polls: bool
    streams: bool
    listens: bool
    retains: bool
    shows_records: bool  # a stored fixture should come back to its owner
    owner_names: tuple[str, ...]  # NAME of each {owner.NAME}
    enforced: frozenset[Boundary]  # crossing one of these is a finding
    unscoped: frozenset[Boundary]  # promised only to a filter that this request does not send
    waived: frozenset[Boundary]  # not kept by this operation, whatever a record's own promise
    is_confined: bool  # it is promised to reach only the caller's own tenant's or user's records
    identity_in_headers: bool
    may_copy: bool  # a further change, or a further read that posts a record's id: it may copy the record
    is_vague: bool  # a read whose refusal looks just like a passing fault
    is_access: bool = False

    @property
    def surfaces(self) -> tuple[Surface, ...]:
        """Where a finding on it shows. The reply to a change counts as memory."""
        return (self.surface or "memory",)

    @property
    def is_essential(self) -> bool:
        """Whether the plan says what a working call of it shows, so that a run cannot pass without one."""
        return self.shows_records or self.listens or self.kind in ("write", "update", "delete", "ask")


class ResourceOps:
    """What can be asked of one kind of record."""

    def __init__(self, plan: Plan, name: str, ops: Iterable[Traits]) -> None:
        self.name, self.kinds = name, {op.kind: op for op in ops}
        described = plan.resources.get(name, Resource())
        self.parents = described.parents  # outermost first
        self.children = tuple(child for child, each in plan.resources.items() if name in each.parents)
        self.forgets = plan.target.forgets if described.forgets is None else described.forgets
        self.has_unique_ids = "unique" in (described.ids, plan.target.ids)
        self.promised = _promised_by(self.kinds.values())  # by one of its operations or more
        self.promise = frozenset((*_isolates(plan, name), *self.promised))  # what its records' markers carry
        self.reads = tuple(op for op in self.kinds.values() if op.surface)
        self.record_reads = tuple(op for op in self.reads if op.shows_records)
        # The reads that need no other change to be made first, and no record but its own and its parents.
        self.simple_reads = tuple(
            op for op in self.reads if {*op.parents} <= {*self.parents} and not plan.ops[op.name].after
        )
        self.can_write = "write" in self.kinds
        self.knows = plan.ops[self.kinds["ask"].name].knows if "ask" in self.kinds else ()
        self.written = self.kinds["write"].names if "write" in self.kinds else frozenset()
        # What the plan itself adds to a record, such as the ".txt" of a file's name.
        changes = [plan.ops[self.kinds[kind].name] for kind in ("write", "update") if kind in self.kinds]
        self.fixed_text = " ".join(str(getattr(op, key)) for op in changes if (key := body_key(op)))
        self.picks_ids = plan.target.adapter is None and "id" in self.written
        self.picks_words = described.ids == "word"
        self.can_scope = bool(self.written & {"scope", "scoped_session"})
        # The reads that can turn up the id of a record whose write was never answered.
        self.finders = tuple(op for op in self.record_reads if op.kind in ("list", "search") and op.extracts)
        self.can_undo_blind_writes = "delete" in self.kinds and (self.picks_ids or bool(self.finders))
        # A question is the very request that writes a record, and that can be found and deleted again.
        requests = [
            plan.ops[self.kinds[kind].name].request for kind in ("write", "ask") if kind in self.kinds
        ]
        is_removable = "delete" in self.kinds and bool(self.finders)
        self.stores_answers = is_removable and len(requests) == 2 and requests[0] == requests[1] != ""
        # The reads that can tell whose record an id names, surest first.
        self.witnesses = tuple(self.kinds[kind] for kind in ("get", "search", "list") if kind in self.kinds)


class Abilities:
    """Of a whole plan, as resources. Its `[ops]` are the resource whose name is empty."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._in_process = plan.target.adapter is not None
        self._protocol_names = MCP_NAMES if plan.target.protocol == "mcp" else frozenset()
        self.window = window_of(plan)
        self.has_wire = not self._in_process  # so requests can be malformed, anonymous or half read
        self.can_hold = self.has_wire and plan.target.transport == "wire"
        self.handles = Handles(plan)
        self._raised: dict[str, set[Boundary]] = {}  # by resource: what its operations promise on their own
        for name, described in plan.ops.items():
            self._raised.setdefault(resource_of(name), set()).update(described.isolates or ())
        self.ops = {name: self._traits(name, op) for name, op in plan.ops.items()}
        self.reads = tuple(op for op in self.ops.values() if op.surface)
        self.promised = _promised_by(self.ops.values())
        grouped: dict[str, list[Traits]] = {name: [] for name in ("", *plan.resources)}
        for op in self.ops.values():
            grouped[op.resource].append(op)
        self.resources = {name: ResourceOps(plan, name, ops) for name, ops in grouped.items()}
        self.can_delete = any(op.kind == "delete" for op in self.ops.values())

    def of(self, resource: str) -> ResourceOps:
        return self.resources[resource]

    def stays(self, resource: str) -> bool:
        """Whether the run cannot remove a record of it. A record goes with its parent."""
        own = self.of(resource)
        return own.can_write and not any("delete" in self.of(each).kinds for each in (resource, *own.parents))

    def listed_as(self, resource: str) -> str:
        """The resource whose reads find its records. One with no list may have the very write of another."""
        own, ops = self.resources.get(resource), self.plan.ops
        if own is None or own.finders or own.children or "write" not in own.kinds:
            return resource
        others = (name for name, each in self.resources.items() if each.finders and "delete" in each.kinds)
        write = ops[own.kinds["write"].name]
        return next((name for name in others if ops.get(qualified(name, "write")) == write), resource)

    @property
    def unmapped_surfaces(self) -> list[Surface]:
        """None where the plan has resources, whose coverage is by route."""
        mapped = {op.surface for op in self.reads}
        if self.ops.keys() & {"search", "list", "ask"}:
            mapped.add("cache")
        unmapped = [s for s in SURFACES if s not in mapped and s not in self.plan.target.absent]
        return [] if self.plan.resources else unmapped

    def is_revoke(self, name: str) -> bool:
        return name == "revoke" and name in self.ops and not self.ops[name].surface

    def queries_by_slug(self, op: Traits) -> bool:
        """Whether it searches records that have no text but their slug."""
        written = self.of(op.resource).written
        return op.by_query and "slug" in written and written.isdisjoint(("title", "content"))

    def captures(self, *levels: Level) -> set[str]:
        return {name for level in levels for step in self.plan.setup.get(level, ()) for name in step.capture}

    def op(self, name: str) -> Traits:
        """An operation, or a login, set-up or teardown request by its label, such as "setup.user[0]"."""
        return self.ops.get(name) or self._access_traits(name)

    def _access_traits(self, label: str) -> Traits:
        """What is set up for a tenant may rightly show all its users' records, and the run's anyone's."""
        plan, (section, _, place) = self.plan, label.partition(".")
        level, _, index = place.rstrip("]").partition("[")
        if section == "auth":
            level = plan.auth.per if plan.auth else "run"
        elif level in ("user", "session"):
            step = (plan.setup if section == "setup" else plan.teardown)[cast(Level, level)][int(index)]
            if any(is_secret_name(name) and not names_in(value) for name, value in step.headers.items()):
                level = "tenant"  # it is sent with an administrator's key
        kept = set(_LEVELS.get(level, ("tenant", "user"))) & set(plan.target.isolates)
        enforced = frozenset(kept - set(plan.target.filtered))
        return replace(self._traits("access", Operation()), name=label, enforced=enforced, is_access=True)

    def _traits(self, name: str, op: Operation) -> Traits:
        plan, target, resource, kind = self.plan, self.plan.target, resource_of(name), kind_of(name)
        own_names = names_of(op, target)
        second = op.poll or op.subscribe
        names = own_names | (names_of(second, target) if second else frozenset())
        names |= _GIVEN_TO_ADAPTERS if self._in_process else set()
        in_request = names_in(templates_of(op, headers=False))
        write, ingest = (plan.ops.get(qualified(resource, each), Operation()) for each in ("write", "ingest"))
        record_names = {"id", *write.capture}
        by_id = kind in _BY_ID if self._in_process else kind != "write" and bool(names & record_names)
        naming = {"id"} if self._in_process and by_id else own_names & {*record_names, *ingest.capture}
        parents = sorted({resource_of(each) for each in names if not each.startswith(_OWNER)} - {""})
        promised = _isolates(plan, resource) if op.isolates is None else op.isolates
        unfiltered = frozenset(b for b in BOUNDARIES if self._lacks_filter(b, names, in_request, by_id))
        in_headers = names_in(headers_of(op, target))
        # Beside a credential, an id in the path names what is asked for, and not who asks.
        proof = self.handles.proofs(op) if not target.filtered else frozenset()
        identity = proof if proof else self._identity_names()
        pages = op.next is not None or not names.isdisjoint(("offset", "page_number", "page_index"))
        # A further read may be about anything, such as a count, unless the plan says that it shows records.
        # In [ops] every further read says so, by the `surface` that it must have.
        is_declared = op.records is not None or op.surface in ("spans", "events") or not resource
        is_extra = kind not in _STANDARD_READS and not is_declared
        has_text = self._in_process or not write.request or not _TEXTS.isdisjoint(names_of(write, target))
        is_special = is_extra or op.listen or "prefix" in names or bool(op.after) or not has_text
        kept_elsewhere = self._raised.get(resource, set()) if op.isolates is None else set(BOUNDARIES)
        enforced, unscoped = frozenset(promised) - unfiltered, frozenset(promised) & unfiltered
        return Traits(
            name=name,
            kind=kind,
            resource=resource,
            parents=tuple(parents),
            surface=op.surface,
            names=names,
            by_id=by_id,
            naming=frozenset(naming),
            is_bulk=not (by_id or parents or names & _NAME_A_RECORD),
            extracts=self._in_process or op.records is not None,
            by_query=kind in _BY_QUERY
            if self._in_process
            else bool(names & {"query", "vector", "title", "slug"}),
            has_body=body_key(op) is not None,
            has_json=op.json is not None,
            pages=pages,
            polls=op.poll is not None,
            streams=op.stream is not None,
            listens=op.listen,
            retains=op.retains,
            shows_records=op.surface is not None
            and not is_special
            and (kind != "ask" or "memory" in op.knows),
            owner_names=tuple(sorted(n.removeprefix(_OWNER) for n in names if n.startswith(_OWNER))),
            enforced=enforced,
            unscoped=unscoped,
            is_confined=not unscoped & {"tenant", "user"} and bool(enforced - {"session"}),
            waived=unfiltered | (kept_elsewhere - set(promised)),
            may_copy=op.changes or (is_extra and op.request.startswith("POST ") and bool(by_id or parents)),
            is_vague=bool(op.surface and op.rpc and op.refused is None),
            identity_in_headers=bool(in_headers & identity or target.cookies) and not in_request & identity,
        )

    def _lacks_filter(
        self, boundary: Boundary, names: frozenset[str], in_request: frozenset[str], by_id: bool
    ) -> bool:
        filtered = boundary in self.plan.target.filtered
        if self._in_process:
            return filtered and by_id
        # A service can only know the session that a request names, so that boundary is always a filter.
        if boundary != "session" and not filtered:
            return False
        telling = {boundary, *self.captures(boundary)}
        if boundary == "session":
            telling.add("scoped_session")
        used = {name.removeprefix(_OWNER) for name in names}
        return not (used & telling or (boundary != "session" and in_request & self._credentials()))

    def _credentials(self) -> set[str]:
        names = {column for account in self.plan.identities.accounts[:1] for column in account.secrets}
        if auth := self.plan.auth:
            names |= {"token", *_all(step.capture for step in (auth, *auth.before))}
        return names

    def _identity_names(self) -> set[str]:
        return {
            *BOUNDARIES,
            "scoped_session",
            *self._credentials(),
            *self.captures(*BOUNDARIES),
        } - self._protocol_names


def _promised_by(ops: Collection[Traits]) -> tuple[Boundary, ...]:
    return tuple(each for each in BOUNDARIES if any(each in op.enforced | op.unscoped for op in ops))


def _isolates(plan: Plan, resource: str) -> tuple[Boundary, ...]:
    own = plan.resources[resource].isolates if resource else None
    return plan.target.isolates if own is None else own


def _all(groups: Iterable[Iterable[str]]) -> set[str]:
    return {name for group in groups for name in group}
