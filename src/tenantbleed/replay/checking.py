"""What is wrong with a replay file, in itself or for one plan."""

import re
from collections.abc import Iterator

from tenantbleed.judge.severity import is_code
from tenantbleed.model.episodes import Episode, Fixture, Principal, Step, beats
from tenantbleed.model.markers import FIXTURE, Mark, Mint
from tenantbleed.model.replay_file import ReplayFile
from tenantbleed.model.vocabulary import BOUNDARIES
from tenantbleed.plan.abilities import Abilities
from tenantbleed.plan.checks.operations import CHANGES
from tenantbleed.schedule.naming import NAMESPACE
from tenantbleed.schedule.population import Population

LONGEST_OFFSET_MS = 60_000.0
MOST_IN_BACKGROUND = 256

_MOST_PARTS = 2000  # steps, fixtures or principals
_WIDEST_OVERLAP = 256
_MOST_LATENCIES = 100.0
_LONGEST_ID = 1024
_NAME = re.compile(r"[^\s:]{1,100}")
_MINT = Mint(b"limits")
_NEEDS_FIXTURE = ("store", "find", "keep", "revise", "remove", "tamper", "gone")
_NEEDS_OP = {"store": ("write", "ingest"), "remove": ("delete",), "tamper": ("update", "delete")}


def flaws(file: ReplayFile) -> Iterator[str]:
    """Read only the first: each check relies on those before it."""
    if not is_code(file.code):
        yield f"`code` is {file.code[:40]!r}, which is no finding that this version knows"
    if not (_NAME.fullmatch(file.scenario) and file.scenario.isprintable()):
        yield "`scenario` is not a scenario's id"
    if file.reproduces and not 0 <= file.reproduces.reproduced <= file.reproduces.attempts <= 10**9:
        yield "`reproduces` must have `reproduced` from 0 to `attempts`"
    if file.shows_at is not None and not 0 <= file.shows_at < len(file.steps):
        yield "`shows_at` names a step that is not there"
    yield from _episode_flaws(file.episode())
    if background := file.background:
        if not (0 < background.concurrency <= MOST_IN_BACKGROUND >= len(background.episodes) > 0):
            yield f"`background` must have from 1 to {MOST_IN_BACKGROUND} episodes, and as many at once"
        for number, episode in enumerate(background.episodes):
            yield from (f"background.episodes[{number}]: {flaw}" for flaw in _episode_flaws(episode))


def misfits(file: ReplayFile, abilities: Abilities) -> Iterator[str]:
    """What the file needs and the plan lacks."""
    identities, population = abilities.plan.identities, Population(abilities)
    boundary = file.code.partition("-")[0]
    for episode in (file.episode(), *(file.background.episodes if file.background else ())):
        for step in episode.steps:
            if step.op not in abilities.ops:
                yield f"it needs [ops.{step.op}], which the plan lacks"
        if not abilities.can_scope and any(f.scope == "session" for f in _stored(episode)):
            yield "it stores a session's record, and the plan's write has no {scope} or {scoped_session}"
        for principal in episode.cast:
            if population.accounts and (principal.tenant_id or principal.user_id):
                yield "it spells out ids of its own, and the plan lists existing accounts"
            elif population.accounts and not population.holds(principal):
                yield f"it needs user {principal.user + 1} of tenant {principal.tenant + 1} in `accounts`"
            elif _is_foreign(principal) and not identities.wildcards:
                yield "it reads as an id outside its namespace, which needs `identities.wildcards = true`"
    if boundary in BOUNDARIES and boundary not in abilities.promised:
        yield f"it tests the {boundary} boundary, which the plan's `isolates` does not promise"


def _stored(episode: Episode) -> Iterator[Fixture]:
    return (episode.fixtures[step.fixture or 0] for step in episode.steps if step.expect == "store")


def _is_foreign(principal: Principal) -> bool:
    return principal.is_wildcard or NAMESPACE not in (principal.session_id or NAMESPACE)


def _episode_flaws(episode: Episode) -> Iterator[str]:
    if not episode.steps:
        yield "`steps` is empty"
    if max(len(episode.steps), len(episode.fixtures), len(episode.cast)) > _MOST_PARTS:
        yield f"it has more than {_MOST_PARTS:,} steps, fixtures or principals"
    yield from _cast_flaws(episode.cast)
    for index, fixture in enumerate(episode.fixtures):
        if not 0 <= fixture.owner < len(episode.cast):
            yield f"fixtures[{index}]: `owner` is not in the cast"
        if not -1 <= fixture.topic <= _MOST_PARTS:
            yield f"fixtures[{index}]: `topic` must be from -1 to {_MOST_PARTS}"
        if _is_foreign(episode.cast[fixture.owner]):
            yield f"fixtures[{index}]: its owner has an id without {NAMESPACE}, and so may only read"
    for index, step in enumerate(episode.steps):
        yield from (f"steps[{index}]: {flaw}" for flaw in _step_flaws(episode, index, step))
    for beat in beats(episode.steps):
        if len(beat) > _WIDEST_OVERLAP:
            yield f"steps[{beat.start}]: more than {_WIDEST_OVERLAP} steps overlap"


def _cast_flaws(cast: tuple[Principal, ...]) -> Iterator[str]:
    numbers: dict[tuple[str, str], int] = {}
    for index, p in enumerate(cast):
        try:
            _MINT.write(Mark(FIXTURE, False, p.tenant, p.user, p.session, p.lookalike, 0, 0))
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
    if step.fixture is None and step.expect in _NEEDS_FIXTURE:
        yield f"to {step.expect} needs a `fixture`"
    if (
        step.expect in ("store", "revise", "remove")
        and episode.fixtures[step.fixture or 0].owner != step.actor
    ):
        yield f"only a fixture's owner may {step.expect} it"
    if step.op not in _NEEDS_OP.get(step.expect, (step.op,)) or (
        step.op == "write" and step.expect != "store"
    ):
        yield f"`op` {step.op!r} does not go with `expect` {step.expect!r}"
    if step.expect == "store" and step.carries != step.fixture:
        yield "to store, `carries` must equal `fixture`"
    if _is_foreign(episode.cast[step.actor]) and step.op in CHANGES:
        yield f"its actor has an id without {NAMESPACE}, and so may only read"
