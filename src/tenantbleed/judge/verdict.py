"""The former home of `scenarios.verdict`, until its last users have moved."""

from importlib import import_module
from typing import Any

from tenantbleed.judge.judgement import Judgement
from tenantbleed.model.history import History
from tenantbleed.plan.abilities import Abilities

__all__ = ["Judgement", "judge"]


def judge(abilities: Abilities, history: History) -> Judgement:
    moved: Any = import_module("tenantbleed.scenarios.verdict")
    judgement: Judgement = moved.judge(abilities, history)
    return judgement
