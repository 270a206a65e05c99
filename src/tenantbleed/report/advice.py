"""For a run that proved nothing: the one change that is most likely to help."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from tenantbleed.model.brief import ScenarioBrief
from tenantbleed.model.op_names import table_of
from tenantbleed.model.report import ScenarioResult
from tenantbleed.model.run_state import RunState
from tenantbleed.model.tally import ScenarioTally
from tenantbleed.report.verdicts import failing_beside, gaps

_CHECK = "run `tenantbleed check` on the plan, which shows each request and its reply"
# By how the stored reason for stopping begins. These stops are not the plan's or the target's doing.
_AFTER_A_STOP = {
    "interrupted": "let the run finish, or shorten it with --duration 0s",
    "cannot write": "make room on the disk, or give --out another directory",
    "guards.": "lower --rate or --concurrency, or raise the limit in [guards]",
    "a worker": "mend what the worker reported, and try with --workers 1",
    "workers": "mend what the workers reported, and try with --workers 1",
}
_UNANSWERED = ("no request succeeded", "no good answer", "timing out")  # in a stop for the target's health


def advice_for(state: RunState, scenarios: Sequence[ScenarioResult]) -> str:
    return next(_in_order(state, scenarios), _CHECK)


def _in_order(state: RunState, scenarios: Sequence[ScenarioResult]) -> Iterator[str]:
    brief, tallies = state.brief, state.tally.scenarios
    if not state.complete and state.stopped is None:
        yield "run `tenantbleed cleanup` on this directory, then run again with enough time and memory"
    yield from (text for start, text in _AFTER_A_STOP.items() if (state.stopped or "").startswith(start))
    asked_for = {each.id for each in brief.scenarios if each.asked_for}
    unproven = [
        each
        for each in scenarios
        if each.verdict in ("INCONCLUSIVE", "ERROR") or (each.verdict == "SKIPPED" and each.id in asked_for)
    ]
    yield from _commonest(tally.unread for tally in tallies.values())
    if state.complete and state.tally.episodes < brief.sweep_episodes:
        if "max_requests" in brief.settings:
            yield "raise load.max_requests, or leave it out: the budget ended before the sweep did"
        elif brief.settings.get("episodes", brief.sweep_episodes) < brief.sweep_episodes:
            yield f"set `load.episodes = {brief.sweep_episodes}` or more, so that the whole sweep runs"
    yield from _commonest(tallies[each.id].advice for each in unproven if each.id in tallies)
    if state.stopped and any(words in state.stopped for words in _UNANSWERED):
        yield from _commonest(tally.advice for tally in tallies.values())
        yield "check that target.url answers under load; if it is only slow, raise target.timeout"
    elif state.stopped:
        yield "mend what stopped the run, which the first reason above names"
    briefs = {each.id: each for each in brief.scenarios}
    for each in unproven:
        if each.verdict == "SKIPPED":
            yield f"give {each.id} what it lacks, or leave it out of --scenario: {each.reason}"
        elif each.id in briefs:
            yield from _for_scenario(briefs[each.id], tallies.get(each.id, ScenarioTally()))
    for ops in failing_beside(state, scenarios).values():
        yield f"look in the service's log for why [{table_of(ops[0])}] fails"
    if brief.unmapped:
        absent = json.dumps([*brief.absent, *brief.unmapped])
        yield f"set `target.absent = {absent}`, or add a read for each of those that the service has"
    if scenarios and all(each.verdict == "SKIPPED" for each in scenarios):
        yield f"give the plan what {scenarios[0].id} lacks: {scenarios[0].reason}"


def _commonest(counters: Iterable[dict[str, int]]) -> list[str]:
    return [text for text, _ in sum(map(Counter, counters), Counter[str]()).most_common(1)]


def _for_scenario(brief: ScenarioBrief, tally: ScenarioTally) -> Iterator[str]:
    for op in _commonest([tally.failed_controls]):
        yield f"check `records` in [{table_of(op)}], or for a slow index raise consistency.attempts"
    if not tally.verdicts.get("PASS"):
        return
    boundaries, ops, interleavings = gaps(brief, tally)
    if boundaries:
        yield f"add an account of another {boundaries[0]}, or take that boundary out of target.isolates"
    if ops:
        yield f"check [{table_of(ops[0])}] with `tenantbleed check`: no probe of it had a control"
    if interleavings:
        rest = json.dumps([name for name in brief.interleavings if name not in interleavings])
        yield f"go around any proxy that buffers requests, or set `load.interleavings = {rest}`"
