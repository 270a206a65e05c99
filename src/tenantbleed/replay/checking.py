"""What is wrong with a replay file, in itself or for one plan."""

import re
from collections.abc import Iterator

from tenantbleed.model.episodes import Step
from tenantbleed.model.op_names import table_of
from tenantbleed.model.replay_file import ReplayFile
from tenantbleed.model.vocabulary import BOUNDARIES
from tenantbleed.plan.abilities import Abilities
from tenantbleed.plan.schema import Plan
from tenantbleed.scenarios.catalogue import KINDS, scenario_named
from tenantbleed.schedule.borrowing import Borrowing
from tenantbleed.schedule.population import Population
from tenantbleed.schedule.soundness import episode_flaws, episode_misfits

MOST_IN_BACKGROUND = 256

_NAME = re.compile(r"[^\s:]{1,100}")


def flaws(file: ReplayFile) -> Iterator[str]:
    """Read only the first: each check relies on those before it."""
    if file.code not in KINDS:
        yield f"`code` is {file.code[:40]!r}, which is no finding that this version knows"
    if not (_NAME.fullmatch(file.scenario) and file.scenario.isprintable()):
        yield "`scenario` is not a scenario's id"
    if file.reproduces and not 0 <= file.reproduces.reproduced <= file.reproduces.attempts <= 10**9:
        yield "`reproduces` must have `reproduced` from 0 to `attempts`"
    if file.shows_at is not None and not 0 <= file.shows_at < len(file.steps):
        yield "`shows_at` names a step that is not there"
    yield from episode_flaws(file.episode())
    if background := file.background:
        if not (0 < background.concurrency <= MOST_IN_BACKGROUND >= len(background.episodes) > 0):
            yield f"`background` must have from 1 to {MOST_IN_BACKGROUND} episodes, and as many at once"
        for number, episode in enumerate(background.episodes):
            yield from (f"background.episodes[{number}]: {flaw}" for flaw in episode_flaws(episode))


def misfits(file: ReplayFile, abilities: Abilities) -> Iterator[str]:
    """What the file needs and the plan lacks."""
    population, boundary = Population(abilities), KINDS[file.code].boundary
    for episode in (file.episode(), *(file.background.episodes if file.background else ())):
        yield from episode_misfits(episode, abilities, population)
    for step in file.steps:
        yield from _lost_triggers(file, step, abilities, population)
    if boundary in BOUNDARIES and boundary not in abilities.promised:
        yield f"it tests the {boundary} boundary, which the plan's `isolates` does not promise"


def is_single_use(scenario: str, plan: Plan) -> bool:
    """Whether an attempt revokes an existing account, which the plan has no way to restore."""
    return _revokes(scenario) and bool(plan.identities.accounts) and not plan.setup.get("user")


def _revokes(name: str) -> bool:
    return bool((scenario := scenario_named(name)) and scenario.revokes)


def _lost_triggers(
    file: ReplayFile, step: Step, abilities: Abilities, population: Population
) -> Iterator[str]:
    """Sent without what provoked the finding, the steps would pass on a service that was never fixed."""
    op, table = abilities.ops[step.op], table_of(step.op)
    if step.timing == "held" and not abilities.can_hold:
        yield 'it holds back a request\'s last byte, which takes an HTTP target with transport = "wire"'
    needs_wire = step.timing == "leading" or step.disturbance not in (None, "abort")
    if needs_wire and not abilities.has_wire:
        yield f"its {step.disturbance or 'midstream'} step cannot be sent to an adapter"
    if step.disturbance == "large-body" and not op.has_json:
        yield f"it pads a JSON body, and [{table}] has none"
    if step.via_owner and not op.owner_names and step.disturbance != "anonymous":
        yield f"it sends the owner's ids, and [{table}] has no {{owner.NAME}}"
    if step.claims and not ("metadata" in op.names if step.claims == "metadata" else op.has_body):
        yield f"it sends the owner's ids in the {step.claims}, and [{table}] has none"
    # A delete borrows only to reach a planted record, and a revoked user only what it shares by right.
    if step.borrows and step.fixture is not None and step.expect != "remove" and not _revokes(file.scenario):
        borrowing = Borrowing(abilities, population)
        sides = file.cast[file.fixtures[step.fixture].lender], file.cast[step.actor]
        allowed = set(borrowing.handles(op, *sides)).union(*borrowing.lent(op, *sides))
        for name in sorted(set(step.borrows) - allowed - {"session"}):
            yield f"it borrows the owner's {name[:64]!r}, which [{table}] does not send as a handle"
