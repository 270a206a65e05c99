"""Whose markers came back, and whether the reader was allowed them."""

from collections.abc import Collection, Iterator
from functools import lru_cache

from tenantbleed.model.episodes import NO_SESSION, Episode, Principal, Step
from tenantbleed.model.findings import Crossing, Violation
from tenantbleed.model.history import Event, History
from tenantbleed.model.markers import PROMPT, REQUEST, Mark
from tenantbleed.model.vocabulary import BETWEEN_EPISODES, BETWEEN_LOOKALIKES, BOUNDARIES, Boundary
from tenantbleed.plan.abilities import Abilities, Traits
from tenantbleed.schedule.population import Population


def between(a: Principal | Mark, b: Principal, other_session: bool) -> tuple[Boundary, ...]:
    """The boundaries between two principals, widest first."""
    crossed: tuple[Boundary, ...] = ("tenant",) if a.tenant != b.tenant else ()
    if a.user != b.user:
        crossed += ("user",)
    return (*crossed, "session") if other_session else crossed


def first_of(crossed: tuple[Boundary, ...], promised: Collection[Boundary]) -> Boundary | None:
    for boundary in crossed:
        if boundary in promised:
            return boundary
    return None


def enforced_on(
    abilities: Abilities, episode: Episode, step: Step, mark: Mark | None = None
) -> frozenset[Boundary]:
    """Its operation's boundaries, or those of the record with this mark, less what the caller may cross."""
    op, plan = abilities.op(step.op), abilities.plan
    enforced, filtered = op.enforced, plan.target.filtered
    if mark is not None and mark.kind != REQUEST:
        enforced = mark.promise & op.enforced if op.is_access else mark.promise - op.waived
    if plan.roles:
        enforced -= _population(abilities).crosses(episode.cast[step.actor])
    if not filtered:
        return enforced
    # A request may drop a filter, or point it at someone else.
    waived = {boundary for boundary in filtered if step.via_owner and boundary in op.owner_names}
    if "session" in filtered:
        scoped = step.fixture is not None and episode.fixtures[step.fixture].scope == "session"
        only_if_scoped = "scoped_session" in op.names and "session" not in op.names
        if episode.cast[step.actor].session == NO_SESSION or (only_if_scoped and not scoped):
            waived.add("session")
    return enforced - waived


def leaks(abilities: Abilities, history: History, unscoped: list[str]) -> Iterator[Violation]:
    """At most one violation for each response and fingerprint. Crossings by design go in `unscoped`."""
    episode = history.episode
    for event in history.events:
        if event.texts is None:
            continue
        step = episode.steps[event.step]
        op, reader = abilities.op(step.op), episode.cast[step.actor]
        anonymous = step.disturbance == "anonymous"
        seen: set[tuple[str, str]] = set()
        by_design: set[Boundary] = set()
        for mark in event.marks:
            enforced = enforced_on(abilities, episode, step, mark)
            is_echo = step.carries is not None and (mark.episode, mark.fixture) == (
                history.serial,
                step.carries,
            )
            if anonymous and mark.kind != REQUEST and (is_echo or not mark.promise):
                continue
            crossed = between(mark, reader, _other_session(mark, reader, history, op, abilities))
            if "tenant" in crossed and "tenant" not in enforced:
                crossed = _by_user_id(abilities, mark, reader, crossed)
            boundary: Crossing | None = "anonymous" if anonymous else first_of(crossed, enforced)
            if boundary is None:
                # What a role may reach, or what its own resource shares, lacks no filter.
                kept = (mark.promise & (op.unscoped | op.enforced)) - _population(abilities).crosses(reader)
                by_design.update(filter(None, [first_of(crossed, kept)]))
            elif (key := (_scenario(history, mark, reader, anonymous), boundary)) not in seen:
                seen.add(key)
                yield _violation(history, event, op, mark, key[0], boundary, None if anonymous else reader)
        unscoped.extend(f"{boundary} {op.name}" for boundary in by_design)


def leaks_in_extra(abilities: Abilities, history: History) -> list[Violation]:
    """For a set-up, clean-up or ownership check, whose replies can show a leak and nothing else."""
    return list(leaks(abilities, history, []))


def _by_user_id(
    abilities: Abilities, mark: Mark, reader: Principal, crossed: tuple[Boundary, ...]
) -> tuple[Boundary, ...]:
    """Where tenants are not kept apart, a user is its id, which across tenants its number may not tell."""
    if accounts := _population(abilities).accounts:
        apart = accounts[mark.tenant][mark.user].user != accounts[reader.tenant][reader.user].user
    else:
        apart = "user" in crossed or abilities.plan.identities.unique_users
    return tuple(b for b in BOUNDARIES if (apart if b == "user" else b in crossed))


_population = lru_cache(maxsize=4)(Population)


def _other_session(mark: Mark, reader: Principal, history: History, op: Traits, abilities: Abilities) -> bool:
    # A prompt stays in its conversation, unless the agent has a memory to put it in.
    bound = (
        (op.kind == "ask" and "memory" not in abilities.of(op.resource).knows)
        if mark.kind == PROMPT
        else mark.scoped
    )
    return bound and (mark.episode != history.serial or mark.session != reader.session)


def _scenario(history: History, mark: Mark, reader: Principal, anonymous: bool) -> str:
    if anonymous or mark.episode == history.serial:
        return history.episode.scenario
    # Episodes on one pair of lookalikes share those ids, so they see each other's records too.
    if reader.lookalike and (mark.alias == reader.lookalike or reader.is_wildcard):
        return BETWEEN_LOOKALIKES
    return BETWEEN_EPISODES


def _violation(
    history: History,
    event: Event,
    op: Traits,
    mark: Mark,
    scenario: str,
    boundary: Crossing,
    reader: Principal | None,
) -> Violation:
    own = mark.episode == history.serial and mark.kind != REQUEST
    return Violation(
        scenario=scenario,
        code=f"{boundary}-leak",
        boundary=boundary,
        surfaces=op.surfaces,
        event=event,
        owner=Principal(mark.tenant, mark.user, mark.session, mark.alias),
        reader=reader,
        mark=mark,
        fixture=mark.fixture if own else None,
        op=op.name,
    )
