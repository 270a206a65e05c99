"""How much other traffic the sweep keeps away from a race, going by the time that this would cost."""

from collections.abc import Collection
from enum import IntEnum, auto

from tenantbleed.model.episodes import Episode
from tenantbleed.model.op_names import resource_of

REPEATED_BURST = 16  # an operation's later bursts, where other episodes supply the rest of the pressure

_MOST_SECONDS_ALONE, _MOST_SECONDS_FOR_A_RESOURCE = 15.0, 60.0


class Quiet(IntEnum):
    """Which other episodes wait while one sends the steps that need quiet."""

    NONE = auto()
    RESOURCE = auto()  # those on the same resource, which could overwrite its cache or take its next id
    ALL = auto()


def affordable_quiet(seconds: Collection[float], width: int) -> Quiet:
    """`seconds` has, for each resource, how long its quiet episodes would take one after another.

    Markers are the whole run's, so a leak still shows among other traffic. Only its cause is less clear.
    """
    if sum(seconds) <= (_MOST_SECONDS_ALONE if len(seconds) > 1 else _MOST_SECONDS_FOR_A_RESOURCE):
        return Quiet.ALL
    # A resource's races may also take as long as the sweep does anyway.
    is_affordable = max(seconds) <= max(_MOST_SECONDS_FOR_A_RESOURCE, sum(seconds) / width)
    return Quiet.RESOURCE if is_affordable else Quiet.NONE


def resource_under_test(episode: Episode) -> str:
    """Parents are written first and removed last, so the subject is what the last other step names."""
    steps = (step for step in reversed(episode.steps) if step.expect != "remove")
    return next((resource_of(step.op) for step in steps), "")
