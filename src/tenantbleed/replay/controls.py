"""The clean episode that goes before an attempt, and whether an attempt itself proved anything."""

from msgspec.structs import replace

from tenantbleed.judge.index import HistoryIndex
from tenantbleed.judge.judgement import Judgement
from tenantbleed.model.episodes import DISTURBANCES, Episode, Fixture, Principal, Step
from tenantbleed.model.history import History
from tenantbleed.model.op_names import qualified, resource_of
from tenantbleed.model.problems import Problem
from tenantbleed.model.replay_file import ReplayFile
from tenantbleed.model.vocabulary import BETWEEN_EPISODES, BOUNDARIES
from tenantbleed.plan.abilities import Abilities
from tenantbleed.replay.crossings import crossing_in, is_cleared
from tenantbleed.scenarios.catalogue import KINDS
from tenantbleed.schedule.parents import with_parents


def control_for(file: ReplayFile, abilities: Abilities, *, patient: bool = False) -> Episode:
    """Each account in turn stores a record on a topic of its own, reads it back and removes it.

    If `patient`, each waits until the one before's record has surely left the index.
    """
    accounts: dict[tuple[int, int], Principal] = {}
    for principal in file.cast:
        if not principal.is_wildcard:
            plain = replace(principal, session=1 + len(accounts) % 15, session_id=None)
            accounts.setdefault((principal.tenant, principal.user), plain)
    telling = [s.op for i, s in enumerate(file.steps) if i == file.shows_at or s.disturbance == "abort"]
    ops = abilities.of(resource_of(telling[0] if telling else file.steps[-1].op))
    reads = [op for op in ops.simple_reads if not op.listens and op.name in telling]
    stores = "delete" in ops.kinds and any(step.op == qualified(ops.name, "write") for step in file.steps)
    steps: list[Step] = []
    for actor in range(len(accounts)):
        if stores:
            after, write = (len(steps) - 1,) if steps else (), ops.kinds["write"].name
            steps.append(Step(actor, write, "store", actor, carries=actor, after=after, settle=patient))
        for op in reads or ops.record_reads[:1]:
            steps.append(Step(actor, op.name, "find" if stores and op.shows_records else "nothing", actor))
        if stores:
            steps.append(Step(actor, ops.kinds["delete"].name, "remove", actor))
    fixtures = [Fixture(n, topic=n, resource=ops.name, distinct=True) for n in range(len(accounts))]
    episode = Episode(
        number=0,
        scenario=BETWEEN_EPISODES,
        phase="sweep",
        interleaving="turns",
        cast=tuple(accounts.values()),
        fixtures=tuple(fixtures),
        steps=tuple(steps),
    )
    return with_parents(episode, abilities)


def missed_trigger(history: History) -> str | None:
    """Why the overlaps or the hang-ups of an attempt did not take effect, if they did not."""
    achieved = {overlap.interleaving for overlap in history.overlaps if not overlap.miss}
    for overlap in history.overlaps:
        if overlap.interleaving not in achieved:
            return f"its {overlap.interleaving} did not take effect: {overlap.miss}"
    aborts = [event for event in history.events if history.episode.steps[event.step].disturbance == "abort"]
    if aborts and not any(event.problem is Problem.ABORTED for event in aborts):
        return "its abort did not take effect: the reply was whole before the hang-up"
    return None


def has_wrong_reply(control: Judgement) -> bool:
    """Another's record came in place of one's own. One that comes beside it is a plain leak, not damage."""
    return any(v.mark is not None and not v.event.found for v in control.violations)


def is_controlled(file: ReplayFile, abilities: Abilities, history: History, judgement: Judgement) -> bool:
    """Whether the finding would have shown, had it been there."""
    calls = HistoryIndex(abilities, history)
    if (crossing := crossing_in(file)) is not None:
        return is_cleared(file, crossing, calls)

    def answered(index: int) -> bool:
        return any(map(calls.is_answer, calls.tries.get(index, ())))

    shown = None if file.shows_at is None else file.steps[file.shows_at]
    if shown and shown.expect == "probe" and not answered(file.shows_at or 0):
        return False
    if judgement.verdict == "PASS":
        return True
    # Leaks and stale values can show in any reply, so a file may have no probe for the judge to count.
    plain = KINDS[file.code].needs_only_a_control or (shown is not None and shown.expect == "find")
    if not plain or judgement.failed_controls or not calls.controls:
        return False
    boundary = KINDS[file.code].boundary
    if shown and boundary in BOUNDARIES and boundary not in abilities.ops[shown.op].enforced:
        return False
    return all(
        answered(index) and (step.expect != "keep" or calls.tries[index][-1].found)
        for index, step in enumerate(file.steps)
        if not DISTURBANCES[step.disturbance].spoils
        and (not step.optional or step is shown)
        and (step.expect != "remove" or step is shown)
    )
