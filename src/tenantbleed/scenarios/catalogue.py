"""Every built-in scenario, and choosing among them by name."""

from collections.abc import Sequence
from difflib import get_close_matches

from tenantbleed.judge.kinds import COMMON_KINDS, FindingKind
from tenantbleed.model.errors import UsageError
from tenantbleed.scenarios import (
    afterlife,
    anonymous_access,
    broadcast,
    cache_isolation,
    context_bleed,
    conversation_bleed,
    cross_mutation,
    deletion,
    inference,
    integrity,
    isolation,
    lookalike_ids,
    planting,
    poisoning,
    revocation,
    stale_update,
    write_collision,
)
from tenantbleed.scenarios.definition import Scenario

BUILT_IN: tuple[Scenario, ...] = (
    isolation.TENANT,
    isolation.USER,
    isolation.SESSION,
    cache_isolation.SCENARIO,
    context_bleed.SCENARIO,
    conversation_bleed.SCENARIO,
    lookalike_ids.SCENARIO,
    anonymous_access.SCENARIO,
    cross_mutation.SCENARIO,
    deletion.SCENARIO,
    afterlife.LATE_WRITE,
    afterlife.REINGEST,
    stale_update.SCENARIO,
    integrity.SCENARIO,
    poisoning.SCENARIO,
    write_collision.SCENARIO,
    planting.SCENARIO,
    revocation.SCENARIO,
    inference.SCENARIO,
    broadcast.SCENARIO,
)
_BY_ID = {each.id: each for each in BUILT_IN}
# Every kind of finding, by its code.
KINDS: dict[str, FindingKind] = {
    coded.code: coded
    for kinds in (COMMON_KINDS, *(scenario.kinds for scenario in BUILT_IN))
    for kind in kinds
    for coded in kind.by_boundary()
}


def scenario_named(name: str) -> Scenario | None:
    """None for a plugin's scenario."""
    return _BY_ID.get(name)


def select(catalogue: Sequence[Scenario], names: Sequence[str]) -> list[Scenario]:
    """In catalogue order; all of them if there are no names."""
    ids = [scenario.id for scenario in catalogue]
    wanted: set[str] = set()
    for name in names:
        family = [id_ for id_ in ids if id_ == name or (name == "afterlife" and id_.startswith("afterlife-"))]
        if not family:
            near = get_close_matches(name, ids, n=1)
            mend = f"Did you mean {near[0]!r}?" if near else "`tenantbleed scenarios` lists them."
            raise UsageError(f"there is no scenario {name!r}. {mend}")
        wanted.update(family)
    return [scenario for scenario in catalogue if not names or scenario.id in wanted]
