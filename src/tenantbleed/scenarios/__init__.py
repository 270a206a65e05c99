"""Writing a scenario of your own. Name it in a plan with `plugins = ["module:name"]`."""

import inspect
from collections.abc import Callable, Sequence

from tenantbleed.model.episodes import INTERLEAVINGS, Interleaving
from tenantbleed.model.vocabulary import BOUNDARIES, Boundary
from tenantbleed.scenarios.definition import Scenario
from tenantbleed.scenarios.prerequisites import lacks_boundary, lacks_ops
from tenantbleed.schedule.script import Recipe, Script, Setting

__all__ = ["Recipe", "Scenario", "Script", "Setting", "scenario"]


def scenario(
    id: str,
    *,
    needs: Sequence[str],
    boundaries: Sequence[Boundary] = (),
    interleavings: Sequence[Interleaving] = ("turns",),
    version: int = 1,
    weight: float = 0.5,
) -> Callable[[Callable[[Script, Recipe], None]], Scenario]:
    """Makes a scenario of a function that writes one episode. Its docstring's first line is the summary.

    It is skipped unless the plan has every operation in `needs` and, if any `boundaries` are given, promises
    one. The sweep runs it for each such boundary under each of the `interleavings` that can take effect.
    """
    _check_names("needs", needs, None)
    _check_names("boundaries", boundaries, BOUNDARIES)
    _check_names("interleavings", interleavings, INTERLEAVINGS)

    def missing(setting: Setting) -> str | None:
        return lacks_ops(setting, *needs) or (lacks_boundary(setting, boundaries) if boundaries else None)

    def recipes(setting: Setting) -> list[Recipe]:
        possible = setting.interleavings([setting.resource.kinds[name] for name in needs])
        across: Sequence[Boundary | None] = setting.boundaries(boundaries) or [None]
        return [Recipe(name, boundary) for boundary in across for name in interleavings if name in possible]

    def define(write: Callable[[Script, Recipe], None]) -> Scenario:
        summary = (inspect.getdoc(write) or id).splitlines()[0]
        return Scenario(id, version, summary, ", ".join(needs), missing, recipes, write, weight=weight)

    return define


def _check_names(argument: str, names: Sequence[str], known: Sequence[str] | None) -> None:
    if isinstance(names, str) or not (names or argument == "boundaries"):
        raise ValueError(f"`{argument}` must be a list of one name or more, not {names!r}")
    for name in names:
        if known is not None and name not in known:
            raise ValueError(f"`{argument}` has {name!r}, which is not one of {', '.join(known)}")
