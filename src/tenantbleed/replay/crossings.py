"""The steps that a crossing's replay file cannot do without, and whether an attempt at it proved anything."""

from collections.abc import Iterable

from tenantbleed.judge.crossings import is_answered, is_crossing, own_calls
from tenantbleed.judge.index import HistoryIndex
from tenantbleed.model.episodes import Step, parent_of
from tenantbleed.model.op_names import qualified, resource_of
from tenantbleed.model.replay_file import ReplayFile
from tenantbleed.plan.abilities import Abilities
from tenantbleed.schedule.parents import parents_needed


def crossing_in(file: ReplayFile) -> int | None:
    """The step in which the neighbour sent the owner's id, at or before the one that shows the finding."""
    if file.shows_at is None:
        return None
    if (shown := file.steps[file.shows_at]).compares and shown.expect == "probe":
        return file.shows_at
    episode = file.episode()
    return next((at for at in range(file.shows_at, -1, -1) if is_crossing(episode, file.steps[at])), None)


def essential_steps(file: ReplayFile, crossing: int, abilities: Abilities) -> set[int]:
    """The crossing, the read that shows it, and the owner's own call, without which no fix could pass."""
    steps, at = file.steps, file.shows_at or 0
    sent, shown = steps[crossing], steps[at]
    owner = file.fixtures[sent.fixture or 0].lender
    calls = [n for n, step in enumerate(steps) if (step.actor, step.op) == (owner, sent.op)]
    calls = [n for n in calls if _is_about_the_same(file, steps[n], sent)]
    calls = [n for n in calls if steps[n].slot == sent.slot] or [n for n in calls if not steps[n].slot]
    kept = {crossing, at, *([n for n in calls if n < crossing][-1:] or calls[:1])}
    if shown.compares and at != crossing:
        kept.update([n for n in range(crossing) if _is_same_read(steps[n], shown)][-1:])
    if any(fixture.exists for fixture in file.fixtures):
        kept.update(n for n in range(crossing) if steps[n].kind == "list" and _exists(file, steps[n]))
    earlier = {qualified(resource_of(sent.op), kind) for kind in abilities.plan.ops[sent.op].after}
    return kept | {n for n in range(crossing) if steps[n].op in earlier and steps[n].actor == owner}


def comparisons(file: ReplayFile, crossing: int) -> list[int]:
    """For data with no marker: each caller's last plain call before the crossing, and the next one."""
    steps, sent = file.steps, file.steps[crossing]
    plain = [n for n, step in enumerate(steps) if (step.op, step.expect) == (sent.op, "nothing")]
    last = {steps[n].actor: n for n in plain if n < crossing}
    return [*last.values(), *[n for n in plain if n > crossing][:1]]


def with_their_records(file: ReplayFile, kept: Iterable[int], abilities: Abilities) -> list[int]:
    """These steps, with the write and the delete of each record that they name, and of its parents."""
    episode, steps = file.episode(), file.steps
    grown = {n for n in kept if steps[n].expect != "remove" or n == file.shows_at}
    size = 0
    while len(grown) > size:
        size = len(grown)
        needs = parents_needed(episode, [steps[n] for n in grown], abilities)
        named = {steps[n].fixture for n in grown} | {parent_of(episode, *need) for need in needs}
        grown |= {n for n, s in enumerate(steps) if s.expect in ("store", "remove") and s.fixture in named}
    return sorted(grown)


def is_cleared(file: ReplayFile, crossing: int, index: HistoryIndex) -> bool:
    """Whether the crossing was answered, while the owner's own call and reads worked."""

    def worked(place: int) -> bool:
        return place in index.tries and index.tries[place][-1].outcome == "ok"

    steps, at = file.steps, file.shows_at or 0
    if crossing not in index.tries or not is_answered(index, crossing):
        return False
    if (calls := own_calls(index, steps[crossing])) and not any(map(worked, calls)):
        return False
    # A write that was refused leaves no record to look for.
    is_moot = steps[crossing].expect == "store" and not worked(crossing)
    is_seen = is_moot or (at in index.tries and is_answered(index, at))
    owners = (n for n in range(crossing) if steps[n].actor != steps[crossing].actor)
    return is_seen and not index.failed_controls and all(worked(n) for n in owners if _is_a_premise(file, n))


def _is_a_premise(file: ReplayFile, place: int) -> bool:
    step = file.steps[place]
    return step.expect == "store" or _is_same_read(step, file.steps[file.shows_at or 0])


def _is_same_read(step: Step, shown: Step) -> bool:
    return step.compares and (step.actor, step.op, step.fixture) == (shown.actor, shown.op, shown.fixture)


def _is_about_the_same(file: ReplayFile, step: Step, crossing: Step) -> bool:
    return _exists(file, step) == _exists(file, crossing)


def _exists(file: ReplayFile, step: Step) -> bool:
    return step.fixture is not None and file.fixtures[step.fixture].exists
