"""Reports a leak in the reply to a request that the episode's steps do not list."""

from msgspec.structs import replace

from tenantbleed.engine.runner import Runner
from tenantbleed.judge.leaks import between, first_of
from tenantbleed.model.episodes import STANDING_TOPIC, Episode, Step
from tenantbleed.model.history import Event, History
from tenantbleed.model.vocabulary import BOUNDARIES


def report_leaks(run: Runner, step: Step, after_steps: int, events: list[Event]) -> None:
    events = [event for event in events if event.texts is not None]
    known = {(run.binding.serial, fixture) for fixture in run.owned.landed} if events else ()
    if leaking := [
        replace(
            event,
            step=after_steps,
            marks=[
                m
                for m in event.marks
                if (m.episode, m.fixture) not in known and (event.parts or {}).get(m) != "id"
            ],
        )
        for event in events
    ]:
        episode = _ending_in(run.episode, after_steps, step)
        run.session.on_extra_reply(History(episode, run.binding.serial, leaking, [], set()))


def _ending_in(episode: Episode, after_steps: int, step: Step) -> Episode:
    """The episode as far as it had come, with a request that it does not list as its last step."""
    fixture = None if step.fixture is None else episode.fixtures[step.fixture]
    if fixture and fixture.owner != step.actor:
        # A neighbour's read of the owner's id is the very probe that the isolation scenarios make.
        owner, reader = episode.cast[fixture.owner], episode.cast[step.actor]
        boundary = first_of(between(owner, reader, other_session=False), BOUNDARIES) or "session"
        episode = replace(episode, scenario=f"{boundary}-isolation")
        step = replace(step, expect="probe", optional=False)
    elif fixture and step.expect in ("find", "inspect"):
        step = replace(step, expect="nothing", optional=False, standing=fixture.topic == STANDING_TOPIC)
    steps = (*episode.steps[:after_steps], step)
    return replace(episode, steps=tuple(replace(each, infers=False) for each in steps))
