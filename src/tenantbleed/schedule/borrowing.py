"""Which of an owner's handles a neighbour may send, without becoming the owner or asking by right."""

from collections.abc import Hashable

from tenantbleed.model.episodes import Principal
from tenantbleed.model.vocabulary import Boundary
from tenantbleed.plan.abilities import Abilities, Traits
from tenantbleed.plan.handles import COOKIES
from tenantbleed.plan.schema import Level
from tenantbleed.schedule.population import Population

_DEPTH: dict[Level, int] = {"run": 0, "tenant": 1, "user": 2, "session": 3}


class Borrowing:
    def __init__(self, abilities: Abilities, population: Population) -> None:
        self._plan, self._handles, self._population = abilities.plan, abilities.handles, population
        self._proofs = {name: self._handles.proofs(op) for name, op in abilities.plan.ops.items()}

    def relation(self, owner: Principal, reader: Principal) -> Hashable:
        """Equal for two pairs only if they may borrow the same handles."""
        if self._population.accounts:
            return owner.tenant, owner.user, reader.tenant, reader.user, owner.session == reader.session
        # Generated callers are all alike, so only which of their ids are equal can matter.
        return owner.tenant == reader.tenant, owner.user == reader.user, owner.session == reader.session

    def handles(self, op: Traits, owner: Principal, reader: Principal) -> list[str]:
        """A parent is named by its resource. A cursor or a job is not listed here; see `lent`."""
        named = sorted(op.names & self._handles.handles)
        if not (op.parents or named) or not self._stays_itself(op, owner, reader):
            return []
        ids = [
            name
            for name in named
            if name not in ("tenant", "user") or self._may_name(name, op, owner, reader)
        ]
        differing = [name for name in ids if self._value(name, owner) != self._value(name, reader)]
        # A neighbour with the owner's session id is a principal that the scenarios already cast.
        if differing == ["session"] and not op.parents:
            return []
        return list(dict.fromkeys([*op.parents, *differing]))  # a resource may have a handle's name

    def lent(self, op: Traits, owner: Principal, reader: Principal) -> list[tuple[str, ...]]:
        """The handles that a reply gives the owner: a list's cursor, and the captures that name a job."""
        described = self._plan.ops[op.name]
        job = (
            tuple(sorted(described.capture.keys() & op.names - self._handles.credentials)) if op.polls else ()
        )
        groups = [job, ("cursor",) if described.next and "cursor" not in self._handles.credentials else ()]
        return [group for group in groups if group and self._stays_itself(op, owner, reader)]

    def may_claim(self, op: Traits, owner: Principal, reader: Principal) -> bool:
        """Whether a body that names the owner leaves the request the reader's, with no right to do so."""
        boundary = "tenant" if owner.tenant != reader.tenant else "user"
        if self._proofs[op.name] or boundary in self._plan.target.filtered:
            return self._may_name(boundary, op, owner, reader)
        return op.identity_in_headers

    def may_place(self, source: str, op: Traits, owner: Principal, reader: Principal) -> bool:
        """Whether the owner's record or handle may go in a slot that the plain request leaves out."""
        if source in self._plan.resources or source not in self._handles.handles:
            return self._stays_itself(op, owner, reader)
        return self.may_claim(op, owner, reader) and self._value(source, owner) != self._value(source, reader)

    def _stays_itself(self, op: Traits, owner: Principal, reader: Principal) -> bool:
        """Whether something that is never borrowed tells the two apart, across a boundary that is kept."""
        boundary: Boundary = "tenant" if owner.tenant != reader.tenant else "user"
        if (owner.tenant, owner.user) == (
            reader.tenant,
            reader.user,
        ) or boundary in self._plan.target.filtered:
            return False
        return boundary in op.names or self._is_proven_apart(op, owner, reader)

    def _may_name(self, name: str, op: Traits, owner: Principal, reader: Principal) -> bool:
        """With no credential these ids are the identity, and a tenant's key may name any of its users."""
        if name in self._plan.target.filtered or not self._is_proven_apart(op, owner, reader):
            return False
        size = self._population.sizes[reader.tenant] if self._population.accounts else 2 + reader.user
        colleague = Principal(reader.tenant, (reader.user + 1) % size)
        return name == "tenant" or size == 1 or self._is_proven_apart(op, colleague, reader)

    def _is_proven_apart(self, op: Traits, a: Principal, b: Principal) -> bool:
        proofs = [name for name in self._proofs[op.name] if self._handles.levels.get(name) != "session"]
        return any(self._value(name, a) != self._value(name, b) for name in proofs)

    def _value(self, name: str, principal: Principal) -> Hashable:
        """Equal for two principals if and only if they would send the same value."""
        handles, auth, accounts = self._handles, self._plan.auth, self._population.accounts
        ids = (principal.tenant, principal.user, principal.session)
        if auth and (name in handles.from_login or name == COOKIES):
            inputs = handles.into_login & {"tenant", "user", *handles.columns, *handles.levels}
            if not inputs or auth.per == "run":
                return ids[: _DEPTH[auth.per]]
            if auth.per == "tenant":  # one of its users logs in for all
                principal = Principal(principal.tenant, 0)
            return tuple(self._value(each, principal) for each in sorted(inputs))
        if name in handles.levels:
            return ids[: _DEPTH[handles.levels[name]]]
        if name == "session":
            return principal.session
        if accounts:
            account = accounts[principal.tenant][principal.user]
            return {"tenant": account.tenant, "user": account.user, **account.columns}.get(name)
        if name == "user":
            return ids[:2] if self._plan.identities.unique_users else principal.user
        return principal.tenant if name == "tenant" else None
