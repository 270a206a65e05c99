"""lookalike-ids: principals whose ids nearly match must still be kept apart, in both directions."""

from functools import lru_cache

from msgspec.structs import replace

from tenantbleed.plan.abilities import Traits
from tenantbleed.scenarios.definition import Scenario
from tenantbleed.scenarios.prerequisites import enforcing, lacks_store
from tenantbleed.schedule.lookalikes import Pair, excuse, pairs
from tenantbleed.schedule.script import Recipe, Script, Setting

ID = "lookalike-ids"


@lru_cache(maxsize=1024)
def _applicable(setting: Setting) -> dict[str, Pair]:
    return {
        pair.name: pair
        for pair in pairs(setting.abilities.plan.identities)
        if enforcing(setting, pair.boundary) and (setting.resource.can_scope or not pair.left.session_id)
    }


def _missing(setting: Setting) -> str | None:
    if setting.population.accounts:
        return "it needs generated ids, and the plan lists existing accounts"
    return lacks_store(setting) or (None if _recipes(setting) else "the plan rules out every pair of ids")


@lru_cache(maxsize=1024)
def _excuses(setting: Setting) -> dict[str, str]:
    """Why the plan rules pairs out, going by this resource's requests alone."""
    plan = setting.abilities.plan
    own = replace(plan, ops={op.name: plan.ops[op.name] for op in setting.resource.kinds.values()})
    return {name: why for name, pair in _applicable(setting).items() if (why := excuse(own, pair))}


def _untested(setting: Setting) -> list[str]:
    return [f"{name}: {why}" for name, why in _excuses(setting).items()]


def usable_pairs(setting: Setting) -> dict[str, Pair]:
    return {name: pair for name, pair in _applicable(setting).items() if name not in _excuses(setting)}


def pairs_under_load(setting: Setting) -> list[Pair]:
    """A wildcard read may return a whole database, which is no load to put on staging."""
    return [pair for pair in usable_pairs(setting).values() if pair.kind != "wildcard"]


def _recipes(setting: Setting) -> list[Recipe]:
    in_load = pairs_under_load(setting)
    return [
        Recipe("turns", pair.boundary, variant=name, optional=True, in_load=pair in in_load, has_odd_ids=True)
        for name, pair in usable_pairs(setting).items()
    ]


def _reads(script: Script, pair: Pair) -> list[Traits]:
    reads = enforcing(script.setting, pair.boundary)
    return [op for op in reads if op.kind != "ask"] or reads


def _write(script: Script, recipe: Recipe) -> None:
    pair = _applicable(script.setting)[recipe.variant]
    ops = _reads(script, pair)
    by_session = pair.left.session_id is not None
    directions = [(pair.left, pair.right), (pair.right, pair.left)]
    for turn, sides in enumerate(directions[:1] if pair.kind == "wildcard" else directions):
        # The prober's other ids equal the owner's. A service may bind a session id to its first user,
        # so each direction has a session of its own.
        owner, prober = (script.actor(p if by_session else replace(p, session=1 + turn)) for p in sides)
        secret = script.fixture(owner, scope="session" if by_session else "user", topic=turn)
        script.store(secret, optional=True)
        for op in ops:
            script.find(secret, op.name, optional=True)
            script.probe(prober, secret, op.name, optional=True)


SCENARIO = Scenario(
    id=ID,
    version=1,
    summary="Ids that differ only by a suffix, case, punctuation, a delimiter's place or a late character.",
    needs="write, a read, generated ids",
    missing=_missing,
    recipes=_recipes,
    write=_write,
    untested=_untested,
    weight=0.25,
)
