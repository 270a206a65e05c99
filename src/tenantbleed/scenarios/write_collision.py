"""write-collision: two owners write with the same id, key, name or bytes, and each must keep its own."""

from collections.abc import Iterator

from tenantbleed.model.episodes import Shared
from tenantbleed.model.vocabulary import Boundary
from tenantbleed.scenarios.prerequisites import enforcing, guarded, lacks_guard, witness_op
from tenantbleed.schedule.script import Recipe, Scenario, Script, Setting

_AMONG: tuple[Boundary, ...] = ("tenant", "user")
# Whichever of the two the service takes for the original, deleting it may take the other along.
_FIRST_DELETES = "the same bytes, which their first writer deletes"
_SHARED: dict[str, Shared] = {
    "the same id": "id",
    "the same key": "uuid",
    "the same name": "name",
    "the same bytes": "bytes",
    _FIRST_DELETES: "bytes",
}


def _can_share(setting: Setting, shared: Shared) -> bool:
    abilities = setting.abilities
    names = abilities.ops["write"].names
    return {
        "id": abilities.picks_ids,
        "uuid": "uuid" in names,
        "name": not names.isdisjoint(("title", "slug")),
        "bytes": "content" in names,
    }[shared]


def _missing(setting: Setting) -> str | None:
    if reason := lacks_guard(setting, _AMONG):
        return reason
    if setting.abilities.plan.target.rewords and not setting.abilities.picks_ids:
        return "a store that rewords may rightly drop or merge a record"
    return None if any(_recipes(setting)) else "it needs get, search or list to read the records back"


def _recipes(setting: Setting) -> Iterator[Recipe]:
    write, rewords = setting.abilities.ops["write"], setting.abilities.plan.target.rewords
    for place, boundary in enumerate(guarded(setting, _AMONG)):
        if witness_op(setting, enforcing(setting, boundary)) is None or boundary not in write.enforced:
            continue
        for variant, shared in _SHARED.items():
            # Where only a filter keeps owners apart, they have one set of ids by design.
            is_one_set = boundary in setting.abilities.plan.target.filtered and shared != "bytes"
            if is_one_set or not _can_share(setting, shared) or (rewords and shared != "id"):
                continue
            if variant != _FIRST_DELETES or "delete" in setting.abilities.ops:
                yield Recipe("turns", boundary, variant=variant, distinct=True)
            # A race is as likely to show across one boundary as another, so the widest stands for both.
            for name in () if place or variant == _FIRST_DELETES else setting.interleavings([write]):
                if name in ("hold", "volley"):
                    yield Recipe(name, boundary, variant=variant, distinct=True)


def _write(script: Script, recipe: Recipe) -> None:
    boundary = recipe.boundary or "tenant"
    witness = witness_op(script.setting, enforcing(script.setting, boundary))
    assert witness
    actors = script.pair(boundary)
    first, second = (script.fixture(actor, shares=_SHARED[recipe.variant]) for actor in actors)

    def keep(fixture: int, *, settle: bool = False) -> None:
        owner = script.fixtures[fixture].owner
        script.step(owner, witness.name, "keep", fixture, after=script.so_far(owner), settle=settle)

    # A service may keep a name or an id for one owner alone, and turn the second away.
    if recipe.interleaving == "turns":
        script.store(first)
        script.find(first, witness.name)
        script.store(second, after=script.so_far(actors[1]), optional=True)
    else:
        with script.meeting():
            script.store(first, optional=True)
            script.store(second, optional=True)
        script.find(first, witness.name, after=script.so_far(actors[0]))
    script.find(second, witness.name, after=script.so_far(actors[1]))
    keep(first)
    deleted, kept = (first, second) if recipe.variant == _FIRST_DELETES else (second, first)
    if "delete" in script.abilities.ops:
        script.remove(deleted)
    keep(kept, settle=not script.under_load)


SCENARIO = Scenario(
    id="write-collision",
    version=1,
    summary="Two owners write the same id, key, name or bytes; each must keep its own record.",
    needs="write, and get, search or list",
    missing=_missing,
    recipes=_recipes,
    write=_write,
    weight=0.3,
    optional=True,
)
