"""The isolation scenarios' crossings: every read, with the owner's id in each of its slots."""

from collections.abc import Iterator

from tenantbleed.judge.assessment import Assessment
from tenantbleed.judge.comparisons import check_reads
from tenantbleed.judge.crossings import check_changes, is_crossing, waive_same_ids
from tenantbleed.judge.index import HistoryIndex
from tenantbleed.judge.probes import check_probes
from tenantbleed.model.episodes import Interleaving
from tenantbleed.model.vocabulary import Boundary
from tenantbleed.plan.abilities import Traits
from tenantbleed.plan.openapi.wording import CHANGES, route_words
from tenantbleed.schedule.crossing_steps import usual_crossings, write_change, write_existing, write_reads
from tenantbleed.schedule.script import Recipe, Script, Setting

_CROSSED, _EXISTING, _ASKED = "every slot crossed", "an existing record's id", "asked with "
_MOST_IN_AN_EPISODE = 10


def crossed_recipes(setting: Setting, boundary: Boundary) -> Iterator[Recipe]:
    if boundary == "session":
        return
    overlaps: tuple[Interleaving, ...] = ("hold", "volley")
    can_repeat = not setting.abilities.stays(setting.resource.name)
    for ops in _batches(setting, boundary):
        is_plain = not setting.abilities.plan.ops[ops[0].name].after
        # Under load, the scenario's other episodes already cross the reads that show records.
        adds = any(not op.shows_records or setting.abilities.plan.ops[op.name].slots for op in ops)
        in_load = can_repeat and is_plain and (adds or not setting.resource.can_write)
        yield Recipe("turns", boundary, op=ops[0].name, variant=_CROSSED, in_load=in_load)
        # The reads that show records meet under every interleaving in the scenario's other episodes.
        for name in overlaps if can_repeat and is_plain and setting.resource.can_write else ():
            if any(not op.shows_records and setting.can_lead(name, op) for op in ops):
                yield Recipe(name, boundary, op=ops[0].name, variant=_CROSSED, in_load=False)
    if ask := setting.resource.kinds.get("ask"):
        for crossing in usual_crossings(setting, ask, boundary):
            if crossing.resources or crossing.is_optional:
                yield Recipe("turns", boundary, op=ask.name, variant=_ASKED + crossing.label, in_load=False)
    listing = setting.resource.kinds.get("list")
    lists_ids = listing and listing.extracts and not listing.parents and boundary in listing.enforced
    has_use = boundary == "tenant" or _reads_by_id(setting, boundary)
    if setting.population.accounts and listing and lists_ids and has_use:
        yield Recipe("turns", boundary, op=listing.name, variant=_EXISTING, in_load=False)


def is_crossed(recipe: Recipe) -> bool:
    return recipe.variant in (_CROSSED, _EXISTING) or recipe.variant.startswith(_ASKED)


def write_crossed(script: Script, recipe: Recipe) -> None:
    boundary, op = recipe.boundary or "tenant", script.abilities.ops[recipe.op or ""]
    if recipe.variant == _CROSSED:
        write_reads(script, boundary, next(ops for ops in _batches(script.setting, boundary) if op in ops))
    elif recipe.variant == _EXISTING:
        write_existing(script, boundary, op, _reads_by_id(script.setting, boundary))
    else:
        write_change(script, boundary, op, recipe.variant.removeprefix(_ASKED))


def check_isolation(index: HistoryIndex, result: Assessment) -> None:
    check_probes(index, result, lambda step: not (step.compares or is_crossing(index.episode, step)))
    if any(fixture.is_crossed for fixture in index.episode.fixtures):
        check_changes(index, result)
    check_reads(index, result)
    waive_same_ids(index, result)


def _batches(setting: Setting, boundary: Boundary) -> list[list[Traits]]:
    """Reads share an episode, and so their records, unless one must come after a change."""
    groups: dict[tuple[str, ...], list[Traits]] = {}
    for op in setting.resource.reads:
        crossings = usual_crossings(setting, op, boundary)
        is_special = op.listens or "prefix" in op.names or op.kind == "ask"
        has_no_record = "id" in op.names and not setting.resource.can_write
        is_unprobed = boundary in op.enforced and not (op.shows_records and setting.resource.can_write)
        if (crossings or is_unprobed) and not (is_special or has_no_record):
            groups.setdefault(setting.abilities.plan.ops[op.name].after, []).append(op)
    size = _MOST_IN_AN_EPISODE
    return [ops[start : start + size] for ops in groups.values() for start in range(0, len(ops), size)]


def _is_plain_get(request: str) -> bool:
    return request.startswith("GET ") and CHANGES.isdisjoint(route_words(request.rpartition("{id}")[2]))


def _reads_by_id(setting: Setting, boundary: Boundary) -> list[Traits]:
    """Only what is surely a read may name a customer's record, and a plan may list an action as one."""
    plan = setting.abilities.plan
    return [
        op
        for op in setting.resource.reads
        if op.naming == {"id"} and boundary in op.enforced and not (op.parents or op.listens or op.by_query)
        if op.kind == "get" or _is_plain_get(plan.ops[op.name].request) or not setting.resource.can_write
        if not plan.ops[op.name].after
    ]
