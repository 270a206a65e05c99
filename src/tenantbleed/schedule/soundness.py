"""The one validator of episodes: what would crash a run, harm a record, or raise a false alarm.

Read only the first flaw that each function gives: every check relies on those before it.
"""

from collections.abc import Iterator

from tenantbleed.model.episodes import MOST_ROUNDS, Episode, Principal, Step, beats
from tenantbleed.model.markers import FIXTURE, MOST_FIXTURES, Mark, pack
from tenantbleed.model.op_names import resource_of, table_of
from tenantbleed.model.vocabulary import BOUNDARIES
from tenantbleed.plan.abilities import Abilities
from tenantbleed.plan.checks.operations import CHANGES, DEFAULT_SURFACES
from tenantbleed.schedule.crossings import slots_of
from tenantbleed.schedule.naming import NAMESPACE
from tenantbleed.schedule.population import Population

LONGEST_OFFSET_MS = 60_000.0

_MOST_PARTS = 2000  # steps, fixtures or principals
_MOST_FIXTURES = MOST_FIXTURES - 62  # the rest are for parents and second looks
_WIDEST_OVERLAP = 256
_OLDEST = 30 * 86400.0
_MOST_LATENCIES = 100.0
_LONGEST_ID = 1024
_OPS = {
    "store": ("write", "ingest"),
    "revise": ("update",),
    "remove": ("delete",),
}


def episode_flaws(episode: Episode) -> Iterator[str]:
    """What is wrong with it whatever the plan."""
    if not episode.steps:
        yield "`steps` is empty"
    if max(len(episode.steps), len(episode.fixtures), len(episode.cast)) > _MOST_PARTS:
        yield f"it has more than {_MOST_PARTS:,} steps, fixtures or principals"
    if len(episode.fixtures) > _MOST_FIXTURES:
        yield f"it has more than {_MOST_FIXTURES} fixtures"
    yield from _cast_flaws(episode.cast)
    for index, fixture in enumerate(episode.fixtures):
        if not 0 <= fixture.owner < len(episode.cast):
            yield f"fixtures[{index}]: `owner` is not in the cast"
        if not 0 <= fixture.lender < len(episode.cast):
            yield f"fixtures[{index}]: `target` is not in the cast"
        if not -1 <= fixture.topic < 1 << 63:
            yield f"fixtures[{index}]: `topic` must be a number from -1"
        if _is_foreign(episode.cast[fixture.owner]) or _is_foreign(episode.cast[fixture.lender]):
            yield f"fixtures[{index}]: its owner has an id without {NAMESPACE}, and so may only read"
    for index, step in enumerate(episode.steps):
        yield from (f"steps[{index}]: {flaw}" for flaw in _step_flaws(episode, index, step))
    for beat in beats(episode.steps):
        if len(beat) > _WIDEST_OVERLAP:
            yield f"steps[{beat.start}]: more than {_WIDEST_OVERLAP} steps overlap"


def episode_misfits(episode: Episode, abilities: Abilities, population: Population) -> Iterator[str]:
    """What it needs and the plan lacks."""
    for step in episode.steps:
        if step.op not in abilities.ops:
            yield f"it needs [{table_of(step.op)}], which the plan lacks"
        op, exists = (
            abilities.ops[step.op],
            step.fixture is not None and episode.fixtures[step.fixture].exists,
        )
        if abilities.plan.ops[step.op].changes != (
            step.expect in ("tamper", "act") and op.kind not in CHANGES
        ):
            yield f"it and the plan differ on whether [{table_of(step.op)}] has changes = true"
        if exists and not op.surface:
            yield "it changes a record that the run did not write"
        if step.slot and step.slot not in (slot.name for slot in slots_of(abilities, op)):
            yield f"it needs the slot {step.slot[:100]!r}, which [{table_of(step.op)}] lacks"
        is_scoped = step.expect == "store" and episode.fixtures[step.fixture or 0].scope == "session"
        if is_scoped and not abilities.of(resource_of(step.op)).can_scope:
            yield "it stores a session's record, and the plan's write has no {scope} or {scoped_session}"
        if abilities.is_revoke(step.op) and not population.may_revoke(episode.cast[step.actor]):
            yield "it revokes a user who was neither made nor offered for that"
    for fixture in episode.fixtures:
        if fixture.resource not in abilities.resources:
            yield f"it needs [resources.{fixture.resource[:64]}], which the plan lacks"
    for principal in episode.cast:
        if population.accounts and (principal.tenant_id or principal.user_id):
            yield "it spells out ids of its own, and the plan lists existing accounts"
        elif population.accounts and not population.holds(principal):
            yield f"it needs user {principal.user + 1} of tenant {principal.tenant + 1} in `accounts`"
        elif _is_foreign(principal) and not abilities.plan.identities.wildcards:
            yield "it reads as an id outside its namespace, which needs `identities.wildcards = true`"


def _is_foreign(principal: Principal) -> bool:
    return principal.is_wildcard or NAMESPACE not in (principal.session_id or NAMESPACE)


def _cast_flaws(cast: tuple[Principal, ...]) -> Iterator[str]:
    numbers: dict[tuple[str, str], int] = {}
    for index, p in enumerate(cast):
        try:
            pack(Mark(FIXTURE, False, p.tenant, p.user, p.session, p.lookalike, 0, 0))
        except ValueError as error:
            yield f"cast[{index}]: {error}"
        spelling = (p.tenant_id, p.user_id, p.session_id)
        for level, spelt, number in zip(BOUNDARIES, spelling, (p.tenant, p.user, p.session), strict=True):
            if spelt is None:
                continue
            if not (0 < len(spelt) <= _LONGEST_ID and spelt.isprintable()):
                yield f"cast[{index}]: `{level}_id` must be 1 to {_LONGEST_ID} printable characters"
            # One caller under two numbers would seem to leak to itself.
            if numbers.setdefault((level, spelt), number) != number:
                yield f"cast[{index}]: its `{level}_id` is also that of another {level}"


def _step_flaws(episode: Episode, index: int, step: Step) -> Iterator[str]:
    if not 0 <= step.actor < len(episode.cast):
        yield "`actor` is not in the cast"
    for name, slot in (("fixture", step.fixture), ("carries", step.carries)):
        if slot is not None and not 0 <= slot < len(episode.fixtures):
            yield f"`{name}` names a fixture that is not there"
    if not (0 < len(step.op) <= 100 and step.op.isprintable()):
        yield "`op` is not an operation's name"
    if not all(0 <= earlier < index for earlier in step.after):
        yield "`after` must name earlier steps"
    if not all(0 <= delay <= _MOST_LATENCIES for delay in (step.offset, step.abort_at, step.abort_gap)):
        yield f"`offset`, `abort_at` and `abort_gap` must be from 0 to {_MOST_LATENCIES:g}"
    if not 0 <= step.offset_ms <= LONGEST_OFFSET_MS:
        yield f"`offset_ms` must be from 0 to {LONGEST_OFFSET_MS:g}"
    if not (0 <= step.overlap <= _MOST_PARTS and 0 <= (step.connection or 0) <= _MOST_PARTS):
        yield f"`overlap` and `connection` must be from 0 to {_MOST_PARTS}"
    if step.carries is not None and episode.fixtures[step.carries].owner != step.actor:
        yield "it `carries` another's fixture, which would make an echo look like a leak"
    if step.fixture is None and step.expect != "nothing":
        yield f"to {step.expect} needs a `fixture`"
    by_owner = step.expect in ("store", "revise", "remove", "keep", "act")
    if by_owner and episode.fixtures[step.fixture or 0].owner != step.actor:
        yield f"only a fixture's owner may {step.expect} it"
    if not 1 <= step.rounds <= (MOST_ROUNDS if step.expect in ("probe", "nothing") else 1):
        yield f"`rounds` must be from 1 to {MOST_ROUNDS}, and only a plain read may have more than one"
    if not 0 <= step.age <= _OLDEST:
        yield f"`age` must be from 0 to {_OLDEST:.0f} seconds"
    if step.expect == "store" and resource_of(step.op) != episode.fixtures[step.fixture or 0].resource:
        yield "it stores a fixture of another resource"
    if step.kind == "write" and step.expect == "probe":
        fits = bool(step.borrows)  # it asks for the owner's job, and writes nothing
    elif step.expect in ("tamper", "act"):
        fits = (
            step.kind in ("update", "delete") if step.kind in CHANGES else step.kind not in DEFAULT_SURFACES
        )
    elif step.expect in _OPS:
        fits = step.kind in _OPS[step.expect]
    else:
        fits = step.kind not in (("write", "update", "delete") if step.expect == "nothing" else CHANGES)
    if not fits:
        yield f"`op` {step.op!r} does not go with `expect` {step.expect!r}"
    if step.expect == "store" and step.carries != step.fixture:
        yield "to store, `carries` must equal `fixture`"
    if step.expect == "revise" and step.carries is None:
        yield "to revise needs `carries`, the fixture whose text it sends"
    if _is_foreign(episode.cast[step.actor]) and step.kind in CHANGES:
        yield f"its actor has an id without {NAMESPACE}, and so may only read"
