"""A read with `listen`: it is opened, a record is written, and the tester hangs up."""

from msgspec.structs import replace

from tenantbleed.check import diagnosis, transcript
from tenantbleed.check.diagnosis import Try
from tenantbleed.check.sections import PROBLEM, Section
from tenantbleed.check.tap import Tapped
from tenantbleed.check.trials import EMPTY_EPISODE
from tenantbleed.engine.episode import EpisodeRun
from tenantbleed.model.episodes import Episode, Fixture, Step
from tenantbleed.model.op_names import table_of
from tenantbleed.plan.abilities import Abilities, Traits
from tenantbleed.schedule.parents import with_parents


def subscription_episode(abilities: Abilities, op: Traits, *, writes: bool) -> Episode:
    """A subscription to one record needs the record first, and then its news is an update."""
    kinds, steps = abilities.of(op.resource).kinds, [Step(0, op.name, "find", 0)]
    if writes:
        steps.insert(0 if op.by_id else 1, Step(0, kinds["write"].name, "store", 0, carries=0))
        if "update" in kinds:
            steps.append(Step(0, kinds["update"].name, "revise", 0, carries=1))
        if "delete" in kinds:
            steps.append(Step(0, kinds["delete"].name, "remove", 0))
    fixtures = (Fixture(0, resource=op.resource, distinct=True),) * 2
    return with_parents(replace(EMPTY_EPISODE, fixtures=fixtures, steps=tuple(steps)), abilities)


async def listen(run: EpisodeRun, op: Traits, calls: list[Tapped]) -> Section:
    section, steps = Section(op.name), run.episode.steps
    calls.clear()
    events = [event for event in (await run.run()).events if steps[event.step].op == op.name]
    run.session.secrets.update(transcript.cookies_in(calls))
    if not events:
        section.add(PROBLEM, "It was not sent, for it needs a value and nothing gave one.")
        return section
    event = events[-1]
    own = sorted(calls, key=lambda call: abs(call.response.started_at - event.started))[:1]
    section.lines += transcript.of_subscription(
        Try(event, own), transcript.Veil(run.session.plan.evidence.raw)
    )
    if event.outcome != "ok":
        section.lines.append(diagnosis.failure(event))
    elif event.found:
        section.add("control", "The owner heard of its own record.")
    elif any(step.expect == "store" and step.fixture == 0 for step in steps):
        section.add(
            PROBLEM,
            "It stayed silent about the record that was written while it was open. Mend `request` in "
            f"[{table_of(op.name)}], or raise `consistency.attempts` if news comes late.",
        )
    return section
