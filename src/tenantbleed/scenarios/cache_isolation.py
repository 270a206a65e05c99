"""cache-isolation: neighbours send the same bytes, back to back and overlapped."""

from collections.abc import Iterator
from typing import Any, cast

from tenantbleed.model.episodes import Question
from tenantbleed.model.vocabulary import Boundary
from tenantbleed.plan.abilities import Traits
from tenantbleed.scenarios.definition import Scenario
from tenantbleed.scenarios.prerequisites import lacks_boundary
from tenantbleed.schedule.script import Recipe, Script, Setting
from tenantbleed.schedule.seeding import pick

ID = "cache-isolation"


def _has_reply_ids(setting: Setting, op: Traits, boundary: Boundary) -> bool:
    # One user's sessions may rightly share an answer that holds nothing of either session.
    return boundary != "session" and setting.abilities.plan.ops[op.name].reply_id is not None


def _cached(setting: Setting, boundary: Boundary) -> list[Traits]:
    resource = setting.resource
    return [
        op
        for op in resource.reads
        if op.kind in ("search", "list", "ask")
        and boundary in op.enforced
        and ((op.shows_records and resource.can_write) or _has_reply_ids(setting, op, boundary))
    ]


def _boundaries(setting: Setting) -> list[Boundary]:
    return [boundary for boundary in setting.boundaries() if _cached(setting, boundary)]


def _missing(setting: Setting) -> str | None:
    return lacks_boundary(setting, ["tenant", "user", "session"]) or (
        None
        if _boundaries(setting)
        else "it needs a write with search, list or ask, or an ask with `reply_id`"
    )


def _recipes(setting: Setting) -> Iterator[Recipe]:
    for rank, boundary in enumerate(_boundaries(setting)):
        ops = _cached(setting, boundary)
        for name in setting.interleavings(ops):
            if rank == 0 or name in ("turns", "volley"):
                yield Recipe(name, boundary, variant="short")
        if any(op.by_query for op in ops):
            yield Recipe("turns", boundary, variant="medium", optional=True)
            yield Recipe("turns", boundary, variant="long", optional=True)


def _write(script: Script, recipe: Recipe) -> None:
    boundary, question = recipe.boundary or "tenant", cast(Question, recipe.variant)
    owner, other = script.pair(boundary)
    ops = script.chosen(
        [op for op in _cached(script.setting, boundary) if op.by_query or question == "short"]
    )
    if recipe.interleaving == "burst" or script.under_load:
        ops = [pick(script.rng, ops) if script.under_load else ops[0]]
    secret = script.fixture(
        owner, style="medium" if question == "medium" else "long" if recipe.optional else "fact"
    )
    stored = script.resource.can_write and any(op.shows_records for op in ops)
    if stored:
        script.store(secret, optional=recipe.optional)
    script.in_order()
    for op in ops:
        same: dict[str, Any] = {"question": question, "unmarked": True, "optional": recipe.optional}
        # Another question first: an empty answer from a slow index must not be what gets cached.
        controlled = stored and op.shows_records
        if controlled:
            script.find(secret, op.name, unmarked=True, optional=recipe.optional)
        identified = _has_reply_ids(script.setting, op, boundary)
        if identified and not controlled:
            script.reread(script.fixture(owner, topic=1), op.name, unmarked=True)
        # Where a path names the owner's things, only a borrowed request is the same bytes.
        for view in script.views(other, secret, op.name) if controlled else [{}]:
            with script.meeting():
                script.reread(secret, op.name, **same)
                script.step(other, op.name, "probe", secret, **same | view)
        if identified:
            # Shows that the id is fresh for each real call, and not a constant or the time.
            script.reread(script.fixture(owner, topic=2), op.name, unmarked=True)


SCENARIO = Scenario(
    id=ID,
    version=1,
    summary="Byte-identical questions, short and long, back to back and overlapped.",
    needs="write with search, list or ask; or ask with reply_id",
    missing=_missing,
    recipes=_recipes,
    write=_write,
    surface="cache",
)
