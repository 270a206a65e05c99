"""planting: a neighbour writes with the owner's parent or ids, and the owner must never get that record."""

from collections.abc import Iterator

from tenantbleed.judge.causality import discount_chance
from tenantbleed.model.vocabulary import Boundary
from tenantbleed.plan.abilities import Traits
from tenantbleed.scenarios.cross_mutation import AMONG, change_recipes, check_crossed_changes
from tenantbleed.scenarios.definition import Scenario
from tenantbleed.scenarios.prerequisites import lacks_boundary, lacks_ops
from tenantbleed.schedule.crossing_steps import usual_crossings, usual_pair, write_change
from tenantbleed.schedule.script import Recipe, Script, Setting

# The slots that no plan need list, since the run finds the owner's fields in the service's replies.
_CLAIMS = {"the owner's ids in the body": "body", "the owner's ids in metadata": "metadata"}


def _claims(setting: Setting, op: Traits, boundary: Boundary) -> Iterator[str]:
    described, (in_body, in_metadata) = setting.abilities.plan.ops[op.name], _CLAIMS
    if (
        boundary not in op.enforced
        or not setting.resource.record_reads
        or "delete" not in setting.resource.kinds
    ):
        return
    has_fields = op.has_body and described.body is None
    if has_fields and setting.borrowing.may_claim(op, *usual_pair(setting, boundary)):
        yield in_body
    if "metadata" in op.names:
        yield in_metadata


def _recipes(setting: Setting) -> Iterator[Recipe]:
    kinds = setting.resource.kinds
    for boundary in setting.boundaries(AMONG):
        for op in (kinds[kind] for kind in ("write", "update") if kind in kinds):
            crossings = [each for each in usual_crossings(setting, op, boundary) if not each.names_record]
            yield from change_recipes(setting, op, boundary, crossings)
            for variant in _claims(setting, op, boundary) if op.kind == "write" or setting.can_revise else ():
                yield Recipe("turns", boundary, op=op.name, variant=variant)


def _missing(setting: Setting) -> str | None:
    if any(_recipes(setting)):
        return None
    lacks = lacks_ops(setting, "write") or lacks_boundary(setting, AMONG)
    return lacks or "no write or update has a slot, or a body or {metadata} and a delete"


def _write(script: Script, recipe: Recipe) -> None:
    op, claims = script.abilities.ops[recipe.op or ""], _CLAIMS.get(recipe.variant)
    write_change(script, recipe.boundary or "tenant", op, recipe.variant, claims=claims)


SCENARIO = Scenario(
    id="planting",
    version=2,
    summary="A neighbour writes with the owner's parent or ids; the owner must never get that record.",
    needs="a write or update with a slot, a body or {metadata}",
    missing=_missing,
    recipes=_recipes,
    write=_write,
    check=check_crossed_changes,
    experiment=discount_chance,
    is_plain=lambda _: True,
    weight=0.3,
)
