"""cross-mutation: a neighbour sends each change with the owner's id in one slot, or in all."""

from collections.abc import Iterator

from tenantbleed.judge.assessment import Assessment
from tenantbleed.judge.causality import discount_chance
from tenantbleed.judge.crossings import check_changes, is_crossing, waive_same_ids
from tenantbleed.judge.index import HistoryIndex
from tenantbleed.judge.probes import check_probes
from tenantbleed.model.episodes import Interleaving
from tenantbleed.model.vocabulary import Boundary
from tenantbleed.plan.abilities import Traits
from tenantbleed.scenarios.definition import Scenario
from tenantbleed.scenarios.prerequisites import lacks_boundary
from tenantbleed.schedule.crossing_steps import usual_crossings, write_change
from tenantbleed.schedule.crossings import Crossing
from tenantbleed.schedule.script import Recipe, Script, Setting

AMONG: tuple[Boundary, ...] = ("tenant", "user")
_NOTHING_BORROWED = "nothing borrowed"


def change_recipes(
    setting: Setting, op: Traits, boundary: Boundary, crossings: list[Crossing]
) -> Iterator[Recipe]:
    """Every crossing in turns, and the likeliest to be refused under the overlaps too."""
    required = [each for each in crossings if not each.is_optional]
    # The load repeats only what is refused as a rule, or leaves nothing that cannot be deleted.
    is_lasting = any(map(setting.abilities.stays, (op.resource, *op.parents)))
    for crossing in crossings:
        is_repeatable = not (is_lasting or (crossing.is_optional and op.kind not in ("write", "update")))
        is_repeatable &= not any(map(setting.abilities.stays, crossing.resources))
        yield Recipe("turns", boundary, op=op.name, variant=crossing.label, in_load=is_repeatable)
    overlaps: tuple[Interleaving, ...] = ("hold", "volley")
    widest = max(required, key=lambda each: len(each.resources), default=None)
    able = [name for name in overlaps if setting.can_lead(name, op)]
    is_further = setting.abilities.plan.ops[op.name].changes  # there may be hundreds, so each gets one
    if widest and not is_lasting:
        yield from (
            Recipe(name, boundary, op=op.name, variant=widest.label)
            for name in able[: 1 if is_further else None]
        )


def check_crossed_changes(index: HistoryIndex, result: Assessment) -> None:
    check_probes(index, result, lambda step: not is_crossing(index.episode, step))
    check_changes(index, result)
    waive_same_ids(index, result)


def write_crossed_change(script: Script, recipe: Recipe) -> None:
    write_change(script, recipe.boundary or "tenant", script.abilities.ops[recipe.op or ""], recipe.variant)


def _recipes(setting: Setting) -> Iterator[Recipe]:
    for boundary in setting.boundaries(AMONG):
        for op in setting.resource.kinds.values():
            is_further = setting.abilities.plan.ops[op.name].changes
            if not (is_further or (op.kind in ("update", "delete") and setting.resource.can_write)):
                continue
            crossings = usual_crossings(setting, op, boundary)
            # An update of the neighbour's own record is a planting.
            crossings = [each for each in crossings if each.names_record or op.kind != "update"]
            yield from change_recipes(setting, op, boundary, crossings)
            if is_further and not crossings and boundary in op.enforced:
                yield Recipe("turns", boundary, op=op.name, variant=_NOTHING_BORROWED, in_load=False)


def _missing(setting: Setting) -> str | None:
    if any(_recipes(setting)):
        return None
    return lacks_boundary(setting, AMONG) or "the plan has no change that is limited to one tenant or user"


def _untested(setting: Setting) -> list[str]:
    return [
        f"{op.name} across {boundary}s: its request has no {boundary} filter"
        for op in setting.resource.kinds.values()
        for boundary in AMONG
        if op.kind in ("update", "delete") and boundary in op.unscoped
    ]


SCENARIO = Scenario(
    id="cross-mutation",
    version=2,
    summary="A neighbour sends each update, delete and further change with the owner's ids.",
    needs="an update, a delete or a further change that names a record or a caller",
    missing=_missing,
    recipes=_recipes,
    write=write_crossed_change,
    untested=_untested,
    check=check_crossed_changes,
    experiment=discount_chance,
    is_plain=lambda _: True,
    weight=0.5,
)
