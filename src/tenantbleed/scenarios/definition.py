"""A scenario owns its steps, its check, and its kinds of finding with their words."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any

from tenantbleed.judge.assessment import Assessment
from tenantbleed.judge.index import HistoryIndex
from tenantbleed.judge.kinds import FindingKind
from tenantbleed.judge.probes import check_probes
from tenantbleed.model.vocabulary import Surface
from tenantbleed.schedule.script import Recipe, Script, Setting


@dataclass(frozen=True)
class Scenario:
    id: str
    version: int
    summary: str
    needs: str
    missing: Callable[[Setting], str | None]  # the prerequisite that a plan lacks, in words
    recipes: Callable[[Setting], Iterable[Recipe]]
    write: Callable[[Script, Recipe], None]
    untested: Callable[[Setting], list[str]] = lambda _: []
    weight: float = 1.0  # its share of the load
    rereads: Callable[[Recipe], bool] = lambda _: False  # a long load may repeat its last reads
    # Whether a recipe is among the simplest tries at a boundary. Those that take turns start the sweep.
    is_plain: Callable[[Recipe], bool] = lambda _: False
    # Writes an episode whose records last the whole run. Its steps that have an `age` are sent later on.
    watch: Callable[[Script, Recipe], None] | None = None
    # Adds to an assessment that already holds what the scan for markers found, and may amend that.
    check: Callable[[HistoryIndex, Assessment], None] = check_probes
    kinds: tuple[FindingKind, ...] = ()  # what `check` can find, beside the common kinds
    # Runs after the steps and before the deletes, for what must send requests that depend on replies.
    # It is given the engine's `Runner`, and names the calls that it needs in a Protocol of its own.
    experiment: Callable[[Any], Awaitable[None]] | None = None
    surface: Surface | None = None  # what its probes test, beside their operation's own surface
    leak_cause: str = ""  # the name of the likeliest cause of a leak that its steps show in turn
    revokes: bool = False  # an episode takes a caller's access away for good
