"""Budgets: how they are planned, split and kept."""

import pytest

from tenantbleed.coordinator.allowances import Allowances
from tenantbleed.engine.budget import Budget
from tenantbleed.model.errors import UsageError
from tenantbleed.plan.loading import load_plan
from tenantbleed.scenarios.schedule import Schedule
from tenantbleed.scenarios.spending import plan_spending
from tests.support.gateway import CHAT_PLAN
from tests.support.service import write_plan

URL = "http://127.0.0.1:1"


def chat(directory, extra=""):
    (path := directory / "plan.toml").write_text(CHAT_PLAN.format(url=URL) + extra)
    return Schedule(load_plan(path), 1)


def test_a_budget_covers_each_scenario_and_interleaving_before_any_twice(tmp_path):
    schedule = chat(tmp_path, "budget = 60\n")
    spending = plan_spending(schedule)
    episodes = [schedule.episode(number) for number in range(schedule.sweep_size)]
    kept = [episode for episode in episodes if episode.number not in spending.withheld]
    assert len(kept) < len(episodes)
    assert 40 < spending.planned["ask"] <= 48
    assert {each.scenario for each in kept} == {each.scenario for each in episodes}
    assert {each.interleaving for each in kept} == {each.interleaving for each in episodes}


def test_an_ample_budget_withholds_nothing(tmp_path):
    assert plan_spending(chat(tmp_path, "budget = 5000\n")).withheld == {}


def test_a_budget_of_nothing_is_an_error(tmp_path):
    with pytest.raises(UsageError, match="budget"):
        chat(tmp_path, "budget = 0\n")


def test_no_record_is_written_without_the_calls_to_remove_it(tmp_path):
    abilities = Schedule(load_plan(write_plan(tmp_path, URL)), 1).abilities
    budget, write, get = Budget({"get": 7}, abilities), abilities.ops["write"], abilities.ops["get"]
    for _ in range(3):
        assert budget.refusal(write, stores=True) is None
        budget.spend(write, stores=True)
    assert budget.refusal(write, stores=True) == "get"
    assert budget.refusal(get, stores=False) is None
    budget.spend(get, stores=False)
    assert budget.refusal(get, stores=False) == "get"
    budget.note_gone("")
    assert budget.refusal(write, stores=True) is None


def test_workers_never_hold_more_than_the_budget_between_them():
    allowances = Allowances({"ask": 100}, {"ask": 32}, workers=3)
    assert [allowances.give(place)["ask"] for place in (1, 0, 2)] == [20, 60, 20]
    assert [allowances.give(place)["ask"] for place in (0, 1)] == [0, 0]  # in place of lost ones
    allowances.take_back({"ask": 7})
    assert allowances.give(0) == {"ask": 7}
