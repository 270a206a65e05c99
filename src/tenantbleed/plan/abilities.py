"""What can be asked of a target, worked out from its plan alone."""

from collections.abc import Iterable

from msgspec import Struct

from tenantbleed.model.vocabulary import BOUNDARIES, SURFACES, Boundary, Surface
from tenantbleed.plan.placeholders import headers_of, names_in, names_of
from tenantbleed.plan.schema import Level, Operation, Plan

_OWNER = "owner."
_BY_ID = ("get", "update", "delete")
_BY_QUERY = ("search", "ask")


class Traits(Struct, frozen=True, kw_only=True):
    """One operation, as scenarios and the judge see it."""

    name: str
    surface: Surface | None  # None unless it reads
    names: frozenset[str]  # its placeholders
    by_id: bool  # it names one record
    by_query: bool
    has_body: bool
    has_json: bool
    pages: bool
    continues: bool  # by further pages or by polls
    streams: bool
    retains: bool
    shows_records: bool  # a stored fixture should come back to its owner
    owner_names: tuple[str, ...]  # NAME of each {owner.NAME}
    enforced: frozenset[Boundary]  # crossing one of these is a finding
    unscoped: frozenset[Boundary]  # promised only to a filter that this request does not send
    identity_in_headers: bool


class Abilities:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.is_adapter = plan.target.adapter is not None
        self.ops = {name: self._traits(name, op) for name, op in plan.ops.items()}
        self.reads = tuple(op for op in self.ops.values() if op.surface)
        self.record_reads = tuple(op for op in self.reads if op.shows_records)
        self.can_write = "write" in self.ops
        self.can_hold = not self.is_adapter and plan.target.transport == "wire"
        self.knows = plan.ops["ask"].knows if "ask" in plan.ops else ()
        written = self.ops["write"].names if self.can_write else frozenset()
        self.picks_ids = "id" in written
        self.can_scope = self.can_write and (self.is_adapter or bool(written & {"scope", "scoped_session"}))
        self.promised: tuple[Boundary, ...] = tuple(
            boundary
            for boundary in BOUNDARIES
            if any(boundary in op.enforced | op.unscoped for op in self.ops.values())
        )
        # The reads that can turn up the id of a record whose write was never answered.
        self.finders = tuple(
            op
            for op in self.record_reads
            if op.name in ("list", "search") and (self.is_adapter or plan.ops[op.name].records)
        )

    @property
    def can_undo_blind_writes(self) -> bool:
        return "delete" in self.ops and (self.picks_ids or bool(self.finders))

    @property
    def unmapped_surfaces(self) -> list[Surface]:
        mapped = {op.surface for op in self.reads}
        if self.ops.keys() & {"search", "list", "ask"}:
            mapped.add("cache")
        return [s for s in SURFACES if s not in mapped and s not in self.plan.target.absent]

    def captures(self, *levels: Level) -> set[str]:
        return {name for level in levels for step in self.plan.setup.get(level, ()) for name in step.capture}

    def _traits(self, name: str, op: Operation) -> Traits:
        target = self.plan.target
        names = names_of(op, target) | (names_of(op.poll, target) if op.poll else frozenset())
        in_request = names_in([op.request, op.params, op.json, op.form])
        record_names = {"id", *(self.plan.ops["write"].capture if "write" in self.plan.ops else ())}
        by_id = name in _BY_ID if self.is_adapter else name != "write" and bool(names & record_names)
        promised = target.isolates if op.isolates is None else op.isolates
        unscoped = frozenset(b for b in promised if self._lacks_filter(b, names, in_request, by_id))
        identity = self._identity_names()
        in_headers = bool(names_in(headers_of(op, target)) & identity) or target.cookies
        pages = op.next is not None or "offset" in names
        return Traits(
            name=name,
            surface=op.surface,
            names=names,
            by_id=by_id,
            by_query=name in _BY_QUERY if self.is_adapter else bool(names & {"query", "vector", "title"}),
            has_body=op.json is not None or op.form is not None,
            has_json=op.json is not None,
            pages=pages,
            continues=pages or op.poll is not None,
            streams=op.stream is not None,
            retains=op.retains,
            shows_records=op.surface is not None and (name != "ask" or "memory" in op.knows),
            owner_names=tuple(sorted(n.removeprefix(_OWNER) for n in names if n.startswith(_OWNER))),
            enforced=frozenset(promised) - unscoped,
            unscoped=unscoped,
            identity_in_headers=in_headers and not in_request & identity,
        )

    def _lacks_filter(
        self, boundary: Boundary, names: frozenset[str], in_request: frozenset[str], by_id: bool
    ) -> bool:
        filtered = boundary in self.plan.target.filtered
        if self.is_adapter:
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
        return {*BOUNDARIES, "scoped_session", *self._credentials(), *self.captures(*BOUNDARIES)}


def _all(groups: Iterable[Iterable[str]]) -> set[str]:
    return {name for group in groups for name in group}
