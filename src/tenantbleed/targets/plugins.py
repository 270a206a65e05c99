"""Importing users' own scenarios, and trying them on paper before anything is sent."""

import dataclasses
import importlib
import math
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points
from pkgutil import resolve_name

import msgspec

from tenantbleed.model.episodes import TESTS, Episode
from tenantbleed.model.errors import UsageError
from tenantbleed.model.secrets import mask
from tenantbleed.plan.schema import Plan
from tenantbleed.scenarios.catalogue import BUILT_IN
from tenantbleed.scenarios.definition import Scenario
from tenantbleed.scenarios.schedule import Schedule
from tenantbleed.schedule.script import Recipe, Script
from tenantbleed.schedule.soundness import episode_flaws, episode_misfits

ENTRY_POINTS = "tenantbleed.scenarios"

_ID = re.compile(r"[a-z][a-z0-9]*(-[a-z0-9]+)*")
_LONGEST_ID = 64
_TRIAL_LOAD = 8  # episodes


def schedule_for(plan: Plan, seed: int) -> Schedule:
    load = plan.load
    return Schedule(
        plan,
        seed,
        scenarios=load.scenarios,
        interleavings=load.interleavings,
        disturbances=load.disturbances,
        weights=load.weights,
        resources=load.resources,
        catalogue=catalogue_for(plan),
    )


def catalogue_for(plan: Plan) -> tuple[Scenario, ...]:
    """The built-in scenarios, then the plan's own, then those of installed packages."""
    if plan.plugins and plan.directory not in sys.path:
        sys.path.insert(0, plan.directory)
        importlib.invalidate_caches()
    installed = sorted(point.value for point in entry_points(group=ENTRY_POINTS))
    catalogue = list(BUILT_IN)
    for reference in dict.fromkeys([*plan.plugins, *installed]):
        with _blaming(reference, plan):
            scenario = _checked(resolve_name(reference), catalogue)
        catalogue.append(_guarded(scenario, reference, plan))
        with _blaming(reference, plan):
            _try_on_paper(catalogue[-1], plan)
    return tuple(catalogue)


class _Flaw(Exception):
    """Something wrong with a scenario, in words that need no exception's name before them."""


@contextmanager
def _blaming(reference: str, plan: Plan) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except (Exception, SystemExit) as error:  # this is the user's code
        cause = str(error) if isinstance(error, _Flaw) else f"{type(error).__name__}: {error}"
        raise UsageError(f"plugins: {reference}: {mask(cause, plan.secrets)}") from None


def _checked(found: object, catalogue: list[Scenario]) -> Scenario:
    if not isinstance(found, Scenario):
        raise _Flaw(f"its type is {type(found).__name__}. Make it with `tenantbleed.scenarios.scenario`.")
    if not (isinstance(found.id, str) and _ID.fullmatch(found.id) and len(found.id) <= _LONGEST_ID):
        raise _Flaw(f"its id {found.id!r} must be up to {_LONGEST_ID} lowercase letters, digits and dashes")
    if found.id in ("afterlife", *(scenario.id for scenario in catalogue)):
        raise _Flaw(f"the id {found.id!r} is taken")
    if type(found.version) is not int or found.version < 1:
        raise _Flaw(f"its version must be a whole number from 1, not {found.version!r}")
    if not (isinstance(found.weight, int | float) and 0 <= found.weight < math.inf):
        raise _Flaw(f"its weight must be a number from 0, not {found.weight!r}")
    return found


def _guarded(scenario: Scenario, reference: str, plan: Plan) -> Scenario:
    """Every script is checked, since one that draws on `rng` may go wrong only now and then."""

    def write(script: Script, recipe: Recipe) -> None:
        with _blaming(reference, plan):
            scenario.write(script, recipe)
            if flaw := next(_script_flaws(script), None):
                raise _Flaw(flaw)

    return dataclasses.replace(scenario, write=write)


def _script_flaws(script: Script) -> Iterator[str]:
    parts = {"cast": script.cast, "fixtures": script.fixtures, "steps": script.steps}
    fixed = {"number": 0, "scenario": "", "phase": "sweep", "interleaving": "turns"}
    try:
        episode = msgspec.convert(msgspec.to_builtins(parts) | fixed, Episode)
    except (msgspec.ValidationError, TypeError) as error:
        raise _Flaw(f"its cast, fixtures and steps have a value of the wrong kind: {error}") from None
    yield from episode_flaws(episode)
    for misfit in episode_misfits(episode, script.abilities, script.population):
        yield f"{misfit}. List what it needs in `needs`, so that the scenario is skipped."
    if any(not script.population.holds(p) or p.tenant_id or p.user_id or p.session_id for p in episode.cast):
        yield "every actor must come from `script.population`"
    if not any(step.expect in TESTS for step in episode.steps):
        yield f"it tests nothing: no step expects {', '.join(TESTS)}"


def _try_on_paper(scenario: Scenario, plan: Plan) -> None:
    first, second = (Schedule(plan, 0, catalogue=[scenario]) for _ in range(2))
    first.briefs()
    for number in range(first.sweep_size + (_TRIAL_LOAD if first.has_load else 0)):
        if first.episode(number) != second.episode(number):
            raise _Flaw("it writes different steps for one seed. Draw on `script.rng` alone.")
