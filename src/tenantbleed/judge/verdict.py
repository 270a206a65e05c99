"""The former home of `scenarios.verdict`, until its last users have moved."""

from importlib import import_module
from typing import Any

from tenantbleed.judge.judgement import Judgement
from tenantbleed.model.episodes import Episode, is_lifecycle
from tenantbleed.model.history import History
from tenantbleed.plan.abilities import Abilities

__all__ = ["Judgement", "has_own_checks", "judge"]


def judge(abilities: Abilities, history: History) -> Judgement:
    moved: Any = import_module("tenantbleed.scenarios.verdict")
    judgement: Judgement = moved.judge(abilities, history)
    return judgement


def has_own_checks(episode: Episode) -> bool:
    return episode.scenario in ("write-collision", "planting", "revocation") or is_lifecycle(episode)
