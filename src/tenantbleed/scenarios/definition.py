"""A scenario owns its steps, its check, and its kinds of finding with their words."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from tenantbleed.judge.assessment import Assessment
from tenantbleed.judge.index import HistoryIndex
from tenantbleed.judge.kinds import FindingKind
from tenantbleed.judge.probes import check_probes
from tenantbleed.model.vocabulary import Surface
from tenantbleed.schedule import script

Check = Callable[[HistoryIndex, Assessment], None]


@dataclass(frozen=True)
class Scenario(script.Scenario):
    # Adds to an assessment that already holds what the scan for markers found, and may amend that.
    check: Check = check_probes
    kinds: tuple[FindingKind, ...] = ()  # what `check` can find, beside the common kinds
    # Runs after the steps and before the deletes, for what must send requests that depend on replies.
    # It is given the engine's `Runner`, and names the calls that it needs in a Protocol of its own.
    experiment: Callable[[Any], Awaitable[None]] | None = None
    surface: Surface | None = None  # what its probes test, beside their operation's own surface
    leak_cause: str = ""  # the name of the likeliest cause of a leak that its steps show in turn
    revokes: bool = False  # an episode takes a caller's access away for good
