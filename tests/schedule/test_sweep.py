"""What the sweep runs first, and what it leaves out where records cannot be removed."""

from collections import Counter

import pytest

from tenantbleed.model.episodes import FIRST_STANDING
from tenantbleed.plan.loading import load_plan
from tenantbleed.scenarios.schedule import Schedule

_WRITE = 'write = { request = "POST /NAME", json = { text = "{content}" }, id = "id" }'
_GET = 'get = { request = "GET /NAME/{id}", records = "{id: id, content: text}" }'
_DELETE = 'delete = { request = "DELETE /NAME/{id}" }'
_BLANK = 'write = { request = "POST /NAME", json = { size = 1 }, id = "id" }'
WHOLE = (_WRITE, _GET, _DELETE)


def schedule_of(directory, **resources):
    text = '[target]\nurl = "http://127.0.0.1:1"\nisolates = ["tenant", "user"]\n'
    text += 'headers = { X-Tenant = "{tenant}", X-User = "{user}" }\n'
    for name, ops in resources.items():
        text += "\n".join(["[resources.NAME.ops]", *ops, ""]).replace("NAME", name)
    (directory / "plan.toml").write_text(text)
    return Schedule(load_plan(directory / "plan.toml"), 1)


def writes(schedule, numbers):
    steps = (step for number in numbers for step in schedule.episode(number).steps)
    return Counter(step.op for step in steps if step.expect == "store")


def test_every_resource_is_probed_plainly_before_any_race(tmp_path):
    schedule = schedule_of(tmp_path, **{f"r{n}": WHOLE for n in range(10)})
    episodes = [schedule.episode(number) for number in range(schedule.sweep_size)]
    first_race = next(episode.number for episode in episodes if episode.interleaving != "turns")
    probed = {(e.scenario, step.op) for e in episodes[:first_race] for step in e.steps}
    assert {(f"{b}-isolation", f"r{n}.get") for b in ("tenant", "user") for n in range(10)} <= probed


def test_lookalike_episodes_do_not_grow_with_the_resources_and_reach_each(tmp_path):
    def lookalikes(count):
        schedule = schedule_of(tmp_path, **{f"r{n}": WHOLE for n in range(count)})
        episodes = map(schedule.episode, range(schedule.sweep_size))
        return [episode.fixtures[0].resource for episode in episodes if episode.cast[0].lookalike]

    assert len(lookalikes(3)) == len(many := lookalikes(12))
    assert len(set(many)) == 12


def test_a_resource_with_no_delete_gets_few_records_and_none_under_load(tmp_path):
    schedule = schedule_of(tmp_path, note=WHOLE, chat=(_WRITE, _GET))
    size = schedule.sweep_size
    swept = writes(schedule, range(size))
    assert 0 < swept["chat.write"] <= 40 < swept["note.write"]
    later = writes(schedule, [*range(size, size + 300), FIRST_STANDING, *schedule.watched()])
    assert set(later) == {"note.write"}
    assert [note.partition(":")[0] for note in schedule.notes()] == ["chat"]


@pytest.mark.parametrize("ops", [(_BLANK, _GET, _DELETE), (_WRITE, _DELETE)], ids=["no-text", "no-read"])
def test_no_episode_looks_for_a_marker_that_cannot_show(tmp_path, ops):
    schedule = schedule_of(tmp_path, note=WHOLE, key=ops)
    numbers = [*range(schedule.sweep_size + 100), FIRST_STANDING, *schedule.watched()]
    sought = {step.op for n in numbers for step in schedule.episode(n).steps if step.expect == "find"}
    assert sought == {"note.get"}


def test_each_resource_has_a_burst_and_further_bursts_do_not_grow_with_them(tmp_path):
    def bursts(count):
        schedule = schedule_of(tmp_path, **{f"r{n}": WHOLE for n in range(count)})
        episodes = map(schedule.episode, range(schedule.sweep_size))
        return [episode.fixtures[0].resource for episode in episodes if episode.interleaving == "burst"]

    assert len(many := bursts(12)) - len(bursts(4)) == 8
    assert len(set(many)) == 12
