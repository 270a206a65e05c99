"""Who may have written in an episode of a run that had no journal, and saved only the episode's number.

In those releases an episode's writers followed from the first few draws of its seed, whatever its scenario.
This is a frozen copy of those draws, so that today's scheduler is free to change.
"""

import random
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from typing import NamedTuple, TypeVar

from tenantbleed.model.episodes import TEMPORARY_USER, Principal
from tenantbleed.plan.schema import Account, Plan

T = TypeVar("T")

_SPARE_USERS = 4096


class Seats(NamedTuple):
    """The callers that the run drew from."""

    plan: Plan
    sizes: list[int]  # of each tenant, without the accounts that were offered for revocation
    accounts: list[list[Account]]  # by tenant; empty where ids were generated

    def plain(self, tenant: int) -> list[int] | None:
        """The users with no right to their colleagues' records, if the plan has roles."""
        if not (self.plan.roles and self.accounts):
            return None
        roles = [self.plan.roles.get(each.role) for each in self.accounts[tenant][: self.sizes[tenant]]]
        return [user for user, role in enumerate(roles) if not (role and "user" in role.crosses)]

    def shared(self) -> list[int]:
        return [tenant for tenant, size in enumerate(self.sizes) if size > 1 and self.plain(tenant) != []]


def drawn_writers(seats: Seats, seed: int, number: int, *, in_load: bool) -> Iterator[tuple[Principal, bool]]:
    """Each with whether its records may have belonged to one session."""
    spans = {"tenant": len(seats.sizes) > 1, "user": bool(seats.shared()), "session": True}
    # Under load the scenario and its recipe were drawn first, and a deletion's patience after them.
    for skipped in (2, 3) if in_load else (0,):
        for boundary in filter(spans.__getitem__, spans):
            rng = _after(seed, number, skipped)
            owner = _owner(seats, rng, boundary)
            pair = [owner, _neighbour(seats, rng, owner, boundary)]
            drawn = pair + _spare(seats, rng, pair[: 1 + (boundary != "session")])
            if "revoke" in seats.plan.ops and not seats.accounts:
                drawn.append(Principal(owner.tenant, TEMPORARY_USER, 2))
            yield from ((principal, boundary == "session") for principal in drawn)
    # Each role had episodes of its own, as had each account that was offered for revocation.
    roles = set[str]()
    for tenant, group in enumerate(seats.accounts if seats.plan.roles else ()):
        for user, account in enumerate(group):
            if account.role in seats.plan.roles and (
                account.role not in roles or user >= seats.sizes[tenant]
            ):
                roles.add(account.role)
                others = {Principal(tenant, 0), Principal(min(0 if tenant else 1, len(seats.sizes) - 1), 0)}
                yield from ((each, False) for each in (Principal(tenant, user, 2), *others))


def drawn_lookalike(deck: Sequence[T], seed: int, number: int) -> T:
    return _pick(_after(seed, number, 1), deck)


def _after(seed: int, number: int, skipped: int) -> random.Random:
    rng = random.Random(int.from_bytes(blake2b(repr((seed, number)).encode(), digest_size=8).digest()))
    for _ in range(skipped):
        rng.random()
    return rng


def _owner(seats: Seats, rng: random.Random, boundary: str) -> Principal:
    tenant = _pick(rng, seats.shared() if boundary == "user" else range(len(seats.sizes)))
    users: Sequence[int] = range(seats.sizes[tenant])
    if boundary == "user" and (plain := seats.plain(tenant)):
        users = plain if len(plain) > 1 else [user for user in users if user not in plain]
    return Principal(tenant, _pick(rng, users))


def _neighbour(seats: Seats, rng: random.Random, of: Principal, boundary: str) -> Principal:
    if boundary == "session":
        return Principal(of.tenant, of.user, 2)
    if boundary == "user" and (plain := seats.plain(of.tenant)):
        return Principal(of.tenant, _pick(rng, [user for user in plain if user != of.user] or [of.user]), 2)
    if boundary == "user":
        return Principal(of.tenant, _other(rng, of.user, seats.sizes[of.tenant]), 2)
    tenant = _other(rng, of.tenant, len(seats.sizes))
    names = [each.user for each in seats.accounts[tenant][: seats.sizes[tenant]]] if seats.accounts else []
    name = seats.accounts[of.tenant][of.user].user if seats.accounts else None
    return Principal(tenant, names.index(name) if name in names else of.user % seats.sizes[tenant], 2)


def _spare(seats: Seats, rng: random.Random, pair: list[Principal]) -> list[Principal]:
    first, plan = max(seats.sizes), seats.plan
    if seats.accounts or first + _SPARE_USERS > TEMPORARY_USER:
        return []
    base = first + (0 if plan.auth or plan.setup.get("user") else 2 * _pick(rng, range(_SPARE_USERS // 2)))
    return [Principal(each.tenant, base + (each.user != pair[0].user), each.session) for each in pair]


def _other(rng: random.Random, this: int, size: int) -> int:
    return (this + 1 + int(rng.random() * (size - 1))) % size


def _pick(rng: random.Random, options: Sequence[T]) -> T:
    return options[int(rng.random() * len(options))]
