"""inference: what a neighbour can learn without getting the record, from a number or from a suggestion."""

from collections.abc import Iterator
from dataclasses import replace

from tenantbleed.judge.assessment import Assessment
from tenantbleed.judge.index import HistoryIndex
from tenantbleed.judge.kinds import Cause, FindingKind
from tenantbleed.judge.probes import check_probes
from tenantbleed.model.findings import Violation
from tenantbleed.model.vocabulary import Boundary
from tenantbleed.plan.abilities import Traits
from tenantbleed.scenarios.definition import Scenario
from tenantbleed.scenarios.lifecycle import storage_reads
from tenantbleed.scenarios.prerequisites import lacks_boundary
from tenantbleed.schedule.script import Recipe, Script, Setting

TOTALS, PROMPT_CACHE = "totals and facets", "a prompt cache"
COMPLETES_TEXT, COMPLETES_TITLE = "autocomplete", "autocomplete of a title"

_ACROSS: tuple[Boundary, ...] = ("tenant", "user")
_NO_CONTROL = "no number was seen to follow even the owner's own actions"


def _reads(setting: Setting, boundary: Boundary) -> list[Traits]:
    return [op for op in setting.resource.reads if boundary in op.enforced and not op.listens]


def _counting(setting: Setting, boundary: Boundary) -> list[Traits]:
    """Those whose numbers could follow the number of records."""
    return [
        op
        for op in _reads(setting, boundary)
        if not (op.by_id or op.retains or op.surface in ("spans", "events"))
        if op.kind != "ask" or op.shows_records
    ]


def _recipes(setting: Setting) -> Iterator[Recipe]:
    ops = setting.resource.kinds
    for boundary in setting.boundaries(_ACROSS):
        if ops.keys() >= {"write", "delete"} and _counting(setting, boundary):
            yield Recipe("turns", boundary, variant=TOTALS, in_load=False)
        for op in _reads(setting, boundary):
            if op.kind == "ask" and "query" in op.names:
                yield Recipe("turns", boundary, op=op.name, variant=PROMPT_CACHE, in_load=False)
            if "prefix" in op.names and "write" in ops:
                has_both = ops["write"].names >= {"title", "content"}
                for variant in (COMPLETES_TEXT, COMPLETES_TITLE)[: 1 + has_both]:
                    yield Recipe("turns", boundary, op=op.name, variant=variant, in_load=False)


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
    if all(op.kind == "ask" for op in controls):
        controls += storage_reads(script.setting)[:1]
    for op in controls:
        script.find(record, op.name)
    for op in ops:
        for view in script.views(neighbour, record, op.name):
            script.step(neighbour, op.name, "probe", record, infers=True, **view)


def _check(index: HistoryIndex, result: Assessment) -> None:
    episode = index.episode
    check_probes(index, result, among=lambda step: not step.infers)
    for leak in result.violations:
        # The record itself came back to a plain read, which is what the isolation scenarios report.
        if episode.steps[leak.event.step].infers and leak.scenario == episode.scenario:
            leak.scenario = f"{leak.boundary}-isolation"
    for place, tries in index.tries.items():
        step, last = episode.steps[place], tries[-1]
        if not step.infers or place in index.history.left_out or not (boundary := index.boundary_of(step)):
            continue
        if last.follows is None or not index.is_answer(last):
            if not step.optional:
                result.unproven(step.op, boundary, reason=_NO_CONTROL if index.is_answer(last) else "")
            continue
        result.held(step.op, boundary)
        if last.follows:
            code, surfaces = INFERENCE.code_across(boundary), index.abilities.ops[step.op].surfaces
            owner, reader = index.owner(step.fixture or 0), episode.cast[step.actor]
            found = Violation(episode.scenario, code, boundary, surfaces, last, owner, reader)
            found.fixture, found.op, found.part = step.fixture, step.op, last.follows
            result.violations.append(found)


INFERENCE = FindingKind(
    name="inference",
    crosses=True,
    severity="medium",
    title="A number gave data away to {who}",
    expected="No number in a reply depends on anyone else's data.",
    observed="A number in a reply to {who} moved with the owner's actions.",
    cause=Cause(
        "A total, a facet or a cache is worked out before the filter on the owner.",
        "Count within the caller's own records, and partition caches by identity.",
    ),
    limits="It shows that something can be inferred, not how much.",
    with_part=lambda kind, part: replace(kind, observed=f"{kind.observed} It is `{part}`."),
)
SCENARIO = Scenario(
    id="inference",
    version=1,
    summary="No total, facet, cached_tokens or suggestion that a neighbour gets may follow the owner's data.",
    needs="write and delete with a search or list; or ask; or a read with {prefix}",
    missing=_missing,
    recipes=_recipes,
    write=_write,
    check=_check,
    kinds=(INFERENCE,),
    leak_cause="autocomplete",
)
