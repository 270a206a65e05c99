"""What a run of this plan would leave out, from the plan alone."""

from collections.abc import Iterator

from tenantbleed.check.sections import WARNING, Section
from tenantbleed.model.op_names import qualified, table_of
from tenantbleed.model.vocabulary import BOUNDARIES
from tenantbleed.plan.abilities import Abilities, Traits
from tenantbleed.scenarios.schedule import Schedule

_TRIED = ("write", "update", "delete")


def outlook(schedule: Schedule) -> Section:
    abilities, briefs = schedule.abilities, schedule.briefs()
    section = Section("A run of this plan", is_trial=False)
    if running := [brief.id for brief in briefs if not brief.skipped]:
        section.add("runs", ", ".join(running))
    else:
        section.add(WARNING, "Every scenario is skipped, so the run will be INCONCLUSIVE.")
    section.add("skips", *(f"{brief.id}: {brief.skipped}" for brief in briefs if brief.skipped))
    section.add("omits", *(f"{brief.id}: {gap}" for brief in briefs for gap in brief.untested))
    section.add("unscoped", *_unscoped(abilities))
    if unmapped := abilities.unmapped_surfaces:
        section.add(
            WARNING,
            f"No operation reads these surfaces, so the run will be INCONCLUSIVE: {', '.join(unmapped)}. "
            "Add a read for each, or list it in target.absent.",
        )
    for name, each in abilities.resources.items():
        # A record goes with its parent.
        goes = any("delete" in abilities.of(holder).kinds for holder in (name, *each.parents))
        if "write" in each.kinds and not goes:
            table = table_of(qualified(name, "delete"))
            section.add(WARNING, f"With no {table}, the records that it writes will stay.")
    return section


def _unscoped(abilities: Abilities) -> Iterator[str]:
    probed = [op for op in abilities.ops.values() if op.surface or op.kind in ("update", "delete")]
    for boundary in BOUNDARIES:
        if boundary == "session":  # only some resources' records can belong to a session
            probed = [op for op in probed if op.kind == "ask" or abilities.of(op.resource).can_scope]
        if names := ", ".join(op.name for op in probed if boundary in op.unscoped):
            yield f"{names}: no {boundary} filter is sent, so a crossing is noted and is not a finding"


def is_further(abilities: Abilities, op: Traits) -> bool:
    """Whether it needs more than the one record of its resource that a check writes."""
    described, resource = abilities.plan.ops[op.name], abilities.of(op.resource)
    names_existing = (
        "id" in op.names and bool(op.resource) and "write" not in resource.kinds and "list" in resource.kinds
    )
    return (
        described.changes
        or bool(described.after)
        or names_existing
        or not {*op.parents} <= {*resource.parents}
    )


def not_tried(schedule: Schedule) -> Section:
    section = Section("Not tried", is_trial=False)
    ops = schedule.abilities.ops.values()
    plan = schedule.abilities.plan
    if further := [op.name for op in ops if is_further(schedule.abilities, op)]:
        section.add("further", f"{', '.join(further)}: a run tries these, on records that it makes for each")
    if hooks := [op.name for op in ops if not (op.surface or op.kind in _TRIED or plan.ops[op.name].changes)]:
        section.add(
            "hooks", f"{', '.join(hooks)}: a hook can reach beyond the one record that a check writes"
        )
    section.add("isolation", "One user did all of this. `tenantbleed run` sets users against each other.")
    return section
