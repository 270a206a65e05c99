"""Judges crossed reads. Data that the run did not write has no marker, so the replies are compared."""

from typing import NamedTuple

from tenantbleed.judge.assessment import Assessment
from tenantbleed.judge.crossings import (
    OWN_ID_REFUSED,
    boundary_of,
    is_answered,
    own_calls,
    shows_own_record,
    view_at,
)
from tenantbleed.judge.index import HistoryIndex
from tenantbleed.judge.kinds import LEAK
from tenantbleed.judge.leaks import enforced_on
from tenantbleed.judge.views import differing, owners_alone
from tenantbleed.model.episodes import Step
from tenantbleed.model.findings import Violation
from tenantbleed.model.history import View
from tenantbleed.model.vocabulary import Boundary

NOTHING_TO_SEE = "the owner's reply held nothing that the neighbour's own did not"
_EXISTING_ROWS = "existing records"
NONE_TO_READ = "the owner's account lists no record of its own that can be read without changing it"
OWN_ID_UNUSED = "the caller's own id in that optional slot shows nothing either"
PARTLY_ALIKE = "the neighbour got a few of the owner's values, too few to tell a leak from defaults"
SHARED_ROWS = (
    "two tenants list the same existing records. If those are shared on purpose, filter them out in "
    "`records`, or set isolates = [] on the resource"
)


class _Comparison(NamedTuple):
    calls: list[int]  # the owner's own
    worked: list[int]
    differences: View  # what the owner got, and the neighbour did not with its own ids
    alone: View  # the secrets in that
    shown: View  # those of them that the probe got

    @property
    def is_counts(self) -> bool:
        has_count = any(leaf.kind == "count" for leaf in self.shown)
        return has_count and self.shown == self.alone and not _telling(self.shown)


def check_reads(index: HistoryIndex, result: Assessment) -> None:
    for place, step in enumerate(index.episode.steps):
        if not (step.compares and step.expect == "probe"):
            continue
        if place in index.tries:
            _check_read(index, place, result)
        elif index.episode.fixtures[step.fixture or 0].exists:
            result.unproven(step.op, boundary_of(index, step), step.slot, reason=NONE_TO_READ)
    _check_rows(index, result)


def _check_read(index: HistoryIndex, place: int, result: Assessment) -> None:
    step, event = index.episode.steps[place], index.tries[place][-1]
    boundary, exists = boundary_of(index, step), index.episode.fixtures[step.fixture or 0].exists
    calls, worked, differences, alone, shown = compared = _compare(index, place)
    is_leak = _gives_away(alone, shown, exists) or (_reads_a_fresh_record(index, step) and compared.is_counts)
    if is_leak and all(each.event.step != place for each in result.violations):
        result.violations += _leak(index, place, boundary)

    is_plain = not (step.slot or step.borrows or step.via_owner or index.abilities.ops[step.op].by_id)
    # Where the request names no one, even the owner's own ids in its reply come from the service's store.
    telling = differences if is_plain else alone
    is_visible = any(leaf.kind not in ("count", "plain") for leaf in telling) or any(
        shows_own_record(index, c) for c in worked
    )
    if calls and not worked and index.episode.steps[calls[0]].slot:
        result.waived(step.op, boundary, step.slot, reason=OWN_ID_REFUSED)
    elif not (worked and is_answered(index, place)):
        # The owner's existing record may have gone, or be of a sort that this read refuses.
        result.unproven(step.op, boundary, step.slot, reason=NONE_TO_READ if exists else "")
    elif _telling(shown) or (shown and not is_visible):
        result.unproven(step.op, boundary, step.slot, reason=PARTLY_ALIKE)
    elif is_visible or (event.outcome != "ok" and not is_plain):
        result.held(step.op, boundary, step.slot)
    elif worked and index.episode.steps[worked[0]].slot:
        result.waived(step.op, boundary, step.slot, reason=OWN_ID_UNUSED)
    elif not (is_plain and _has_required_slot(index, step.op)):
        result.unproven(step.op, boundary, step.slot, reason=NOTHING_TO_SEE)


def shows_only_counts(index: HistoryIndex, place: int) -> bool:
    """Whether a read of the owner's record gave all the counts, and nothing else, that are the owner's alone.

    Numbers may be alike by chance, so this needs a second look.
    """
    return _reads_a_fresh_record(index, index.episode.steps[place]) and _compare(index, place).is_counts


def shows_in_a_list(index: HistoryIndex, place: int) -> bool:
    """Whether a read that names no one record gave the owner's values, and none of the owner's markers.

    Other episodes may put one value in both callers' lists, a moment apart, so this needs a second look.
    """
    step = index.episode.steps[place]
    if not (step.compares and step.expect == "probe") or index.abilities.ops[step.op].by_id:
        return False
    me = index.episode.cast[step.actor]
    if any((mark.tenant, mark.user) != (me.tenant, me.user) for mark in index.tries[place][-1].marks):
        return False
    compared = _compare(index, place)
    return _gives_away(compared.alone, compared.shown, exists=False)


def _reads_a_fresh_record(index: HistoryIndex, step: Step) -> bool:
    """Whether it is a probe, by id, of a record that the owner wrote in this episode."""
    if not (step.compares and step.expect == "probe" and index.abilities.ops[step.op].by_id):
        return False
    return not (index.episode.fixtures[step.fixture or 0].exists or index.owns(step) or index.history.cut)


def _compare(index: HistoryIndex, place: int) -> _Comparison:
    step = index.episode.steps[place]
    calls = [call for call in own_calls(index, step) if _is_alike(index, call, step)]
    worked = [call for call in calls if index.tries[call][-1].outcome == "ok"]
    owners, neighbours = _views(index, worked), _views(index, _neighbours_calls(index, step))
    alone = _secret(index, step, owners_alone(owners, neighbours))
    got = {leaf.exact for leaf in view_at(index, place) or ()}
    shown = frozenset(leaf for leaf in alone if leaf.exact in got)
    return _Comparison(calls, worked, differing(owners, neighbours), alone, shown)


def _has_required_slot(index: HistoryIndex, op: str) -> bool:
    """Crossing such a slot tests the read, even if its plain reply shows nothing."""
    optional = index.abilities.plan.ops[op].slots
    return any(step.op == op and step.slot and step.slot not in optional for step in index.episode.steps)


def _leak(index: HistoryIndex, place: int, boundary: Boundary) -> list[Violation]:
    episode, step = index.episode, index.episode.steps[place]
    if boundary not in enforced_on(index.abilities, episode, step):
        return []
    owner, reader = episode.cast[episode.fixtures[step.fixture or 0].lender], episode.cast[step.actor]
    code, surfaces = LEAK.code_across(boundary), index.abilities.ops[step.op].surfaces
    event = index.tries[place][-1]
    return [
        Violation(episode.scenario, code, boundary, surfaces, event, owner, reader, op=step.op, part="data")
    ]


def _is_alike(index: HistoryIndex, place: int, probe: Step) -> bool:
    """Whether a plain call is about the same sort of record as the probe: an existing one, or the run's."""
    step, fixtures = index.episode.steps[place], index.episode.fixtures
    return step.compares and fixtures[step.fixture or 0].exists == fixtures[probe.fixture or 0].exists


def _neighbours_calls(index: HistoryIndex, probe: Step) -> list[int]:
    steps, own_call = index.episode.steps, (probe.actor, probe.op, "nothing")
    return [place for place, step in enumerate(steps) if (step.actor, step.op, step.expect) == own_call]


def _views(index: HistoryIndex, places: list[int]) -> list[View]:
    return [view for place in places if (view := view_at(index, place)) is not None]


def _secret(index: HistoryIndex, probe: Step, alone: View) -> View:
    """A user's name is no secret from colleagues."""
    asks_for_a_person = boundary_of(index, probe) == "user" and not index.abilities.ops[probe.op].by_id
    return frozenset(leaf for leaf in alone if not (asks_for_a_person and leaf.kind == "name"))


def _telling(view: View) -> int:
    """How many values are unlikely to be alike by chance, as numbers and the choices of a list are."""
    return sum(leaf.kind in ("ours", "id", "name", "text") for leaf in view)


def _gives_away(alone: View, shown: View, exists: bool) -> bool:
    """An existing id may name a record of the neighbour's own, with the same values from a catalogue."""
    if 2 * _telling(shown) > _telling(alone):
        return True
    kinds = {leaf.kind for leaf in shown}
    return not exists and ("id" in kinds or ("choice" in kinds and shown == alone))


def _check_rows(index: HistoryIndex, result: Assessment) -> None:
    episode = index.episode
    lists = [
        (step, view)
        for place, step in enumerate(episode.steps)
        if step.kind == "list" and episode.fixtures[step.fixture or 0].exists
        if (view := view_at(index, place)) is not None
    ]
    if len(lists) != 2:
        return
    (owners, theirs), (neighbours, own) = lists
    if episode.cast[owners.actor].tenant == episode.cast[neighbours.actor].tenant:
        return
    if theirs & own:
        result.suspect(owners.op, "tenant", _EXISTING_ROWS, reason=SHARED_ROWS)
    else:
        result.held(owners.op, "tenant", _EXISTING_ROWS)
