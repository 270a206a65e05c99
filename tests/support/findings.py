"""Findings made in process, without the coordinator, and their confirmation."""

import uvloop

from tenantbleed.engine.episode import EpisodeRun, Mode
from tenantbleed.engine.session import RunKeys, open_session
from tenantbleed.model.episodes import RERUN
from tenantbleed.model.findings import Evidence, Example
from tenantbleed.model.tally import FindingTally
from tenantbleed.replay.confirming import confirm
from tenantbleed.scenarios.verdict import judge


def session_for(plan):
    return open_session(plan, RunKeys("tbreplay", "key"))


def example_of(episode, step, op=None, **details):
    evidence = Evidence(op=op or episode.steps[step].op, status=200)
    return Example(
        serial=episode.number,
        episode=episode,
        step=step,
        at=0,
        owner="",
        reader="",
        evidence=evidence,
        **details,
    )


def tally_of(*examples):
    return FindingTally("tenant", 0, 0, count=len(examples), examples=list(examples))


def sweep_episodes(schedule, **wanted):
    """Without those that a scenario adds to its usual ones, unless `optional` asks for them."""
    episodes, wanted = map(schedule.episode, range(schedule.sweep_size)), {"optional": False} | wanted
    return [e for e in episodes if all(getattr(e, name) == value for name, value in wanted.items())]


def first_finding(plan, episodes):
    """Runs the episodes until one has a violation, and gives it as a run's findings."""

    async def search():
        async with session_for(plan) as session:
            for episode in episodes:
                history = await EpisodeRun(session, episode, episode.number, Mode.SWEEP).run()
                found = judge(session.abilities, history).violations
                # A neighbour's update may also show it the record, which is not what its episode is for.
                for violation in sorted(found, key=lambda each: not each.code.endswith("-mutation")):
                    return {
                        violation.fingerprint: tally_of(
                            example_of(episode, violation.event.step, violation.op)
                        )
                    }
        raise AssertionError("no episode had a violation")

    return uvloop.run(search())


def confirmed(plan, schedule, findings, *, seconds=60, concurrency=4, **options):
    """Each finding's last file, and what was left behind."""
    files = {}
    options.setdefault("on_result", files.__setitem__)

    async def run():
        async with session_for(plan) as session:
            return await confirm(
                session,
                schedule,
                findings,
                seconds=seconds,
                concurrency=concurrency,
                first_serial=8 * RERUN,
                **options,
            )

    return files, uvloop.run(run())
