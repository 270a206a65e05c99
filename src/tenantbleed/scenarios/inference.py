"""inference: what a neighbour can learn without getting the record, from a number or from a suggestion."""

from collections.abc import Iterator

from tenantbleed.model.vocabulary import Boundary
from tenantbleed.plan.abilities import Traits
from tenantbleed.scenarios.lifecycle import storage_reads
from tenantbleed.scenarios.prerequisites import lacks_boundary
from tenantbleed.schedule.script import Recipe, Scenario, Script, Setting

TOTALS, PROMPT_CACHE = "totals and facets", "a prompt cache"
COMPLETES_TEXT, COMPLETES_TITLE = "autocomplete", "autocomplete of a title"

_ACROSS: tuple[Boundary, ...] = ("tenant", "user")


def _reads(setting: Setting, boundary: Boundary) -> list[Traits]:
    return [op for op in setting.abilities.reads if boundary in op.enforced and not op.listens]


def _counting(setting: Setting, boundary: Boundary) -> list[Traits]:
    """Those whose numbers could go down again after a delete."""
    return [
        op
        for op in _reads(setting, boundary)
        if not (op.by_id or op.retains or op.surface in ("spans", "events"))
        if op.name != "ask" or op.shows_records
    ]


def _recipes(setting: Setting) -> Iterator[Recipe]:
    ops = setting.abilities.ops
    for boundary in setting.boundaries(_ACROSS):
        if ops.keys() >= {"write", "delete"} and _counting(setting, boundary):
            yield Recipe("turns", boundary, variant=TOTALS, in_load=False, distinct=True)
        for op in _reads(setting, boundary):
            if op.name == "ask" and "query" in op.names:
                yield Recipe("turns", boundary, op=op.name, variant=PROMPT_CACHE, in_load=False)
            if "prefix" in op.names and "write" in ops:
                has_both = ops["write"].names >= {"title", "content"}
                for variant in (COMPLETES_TEXT, COMPLETES_TITLE)[: 1 + has_both]:
                    yield Recipe("turns", boundary, op=op.name, variant=variant, in_load=False, distinct=True)


def _missing(setting: Setting) -> str | None:
    if reason := lacks_boundary(setting, _ACROSS):
        return reason
    needs = "it needs write and delete with a search or a list, or an ask, or a read with {prefix}"
    return None if any(_recipes(setting)) else needs


def _write(script: Script, recipe: Recipe) -> None:
    boundary = recipe.boundary or "tenant"
    owner, neighbour = script.pair(boundary)
    # A text with no word of its own leaves {prefix} to the title's.
    record = script.fixture(owner, style="alike" if recipe.variant == COMPLETES_TITLE else "fact")
    script.in_order()
    if recipe.variant == PROMPT_CACHE:
        script.step(neighbour, "ask", "probe", record, question="short", infers=True)
        return
    script.store(record)
    if recipe.op:
        script.find(record, recipe.op)
        script.probe(neighbour, record, recipe.op)
        return
    ops = _counting(script.setting, boundary)
    controls = [op for op in ops if op.shows_records]
    if all(op.name == "ask" for op in controls):
        controls += storage_reads(script.setting)[:1]
    for op in controls:
        script.find(record, op.name)
    for op in ops:
        for view in script.views(neighbour, record, op.name):
            script.step(neighbour, op.name, "probe", record, infers=True, **view)


SCENARIO = Scenario(
    id="inference",
    version=1,
    summary="No total, facet, cached_tokens or suggestion that a neighbour gets may follow the owner's data.",
    needs="write and delete with a search or list; or ask; or a read with {prefix}",
    missing=_missing,
    recipes=_recipes,
    write=_write,
    optional=True,
)
