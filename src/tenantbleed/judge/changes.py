"""What an episode's changes say of when to read again, and of what is left to clean up."""

from collections.abc import Sequence

from tenantbleed.model.episodes import HOOKS, Episode, Step
from tenantbleed.model.history import Event
from tenantbleed.model.problems import Problem

CHANGES = ("store", "revise", "remove")


def is_answered(event: Event) -> bool:
    return event.whole and (event.outcome in ("ok", "refused") or event.problem is Problem.ABSENT)


def race_over(steps: Sequence[Step], fixture: int | None) -> tuple[int, int] | None:
    """This record's update and its delete, if they are in flight together."""
    changes = {s.expect: i for i, s in enumerate(steps) if s.fixture == fixture and s.overlap}
    return (changes["revise"], changes["remove"]) if changes.keys() >= {"revise", "remove"} else None


def last_change(episode: Episode, events: Sequence[Event]) -> float | None:
    """When the episode's latest write, update, delete or hook ended."""
    steps = episode.steps
    ends = [e.ended for e in events if steps[e.step].expect in CHANGES or steps[e.step].kind in HOOKS]
    return max(ends, default=None)


def strays(episode: Episode, events: Sequence[Event]) -> set[int]:
    """The fixtures that may be stored under ids that the episode's own deletes do not name."""
    steps, last = episode.steps, {event.step: event for event in events}
    found: set[int] = set()
    # Some reads give ids of their own, such as those of chunks.
    comparable = {steps[e.step].op for e in events if any(s.original for s in e.sightings or ())}
    for index, event in last.items():
        step = steps[index]
        for seen in event.sightings or ():
            lingers = step.expect == "gone" and seen.fixture == step.fixture
            is_copy = step.op in comparable and seen.record.id is not None and not seen.original
            if seen.live and step.kind != "ask" and (lingers or is_copy):
                found.add(seen.fixture)
    hooked = any(steps[index].kind in HOOKS for index in last)
    if hooked and (len(last) < len(steps) or any(e.outcome not in ("ok", "refused") for e in events)):
        found.update(s.fixture for s in steps if s.expect == "store" and s.fixture is not None)
    return found
