"""conversation-bleed: every caller's prompt has a marker of its own."""

from collections.abc import Iterator
from typing import Any

from tenantbleed.model.episodes import Principal
from tenantbleed.model.vocabulary import Boundary
from tenantbleed.scenarios.definition import Scenario
from tenantbleed.scenarios.prerequisites import lacks_boundary, lacks_ops
from tenantbleed.schedule.script import Recipe, Script, Setting

_ABORT_POINTS = (0.2, 0.5, 0.8)
_ABORT_GAP = 0.05  # for the server to notice the hang-up
_SAME_SESSION = "equal session ids"


def _boundaries(setting: Setting) -> list[Boundary]:
    ask = setting.resource.kinds["ask"]
    found = [boundary for boundary in setting.boundaries(["tenant", "user"]) if boundary in ask.enforced]
    # An agent with memory may rightly carry what it was told into the user's next session.
    if "session" in ask.enforced and "memory" not in setting.resource.knows:
        found.append("session")
    return found


def _missing(setting: Setting) -> str | None:
    if reason := lacks_ops(setting, "ask"):
        return reason
    if not {"prompt", "history"} & set(setting.resource.knows):
        return "`ops.ask.knows` has neither prompt nor history"
    if _boundaries(setting):
        return None
    return lacks_boundary(setting, ["tenant", "user"]) or "ask is limited to no one tenant, user or session"


def _recipes(setting: Setting) -> Iterator[Recipe]:
    for rank, boundary in enumerate(_boundaries(setting)):
        for name in setting.interleavings([setting.resource.kinds["ask"]]):
            if rank == 0 or name in ("turns", "volley"):
                yield Recipe(name, boundary)
        if rank == 0:
            yield Recipe("turns", boundary, "abort")
        if boundary != "session":
            yield Recipe("turns", boundary, variant=_SAME_SESSION, optional=True)


def _write(script: Script, recipe: Recipe) -> None:
    knows = script.resource.knows
    a, b = script.pair(recipe.boundary or "tenant")
    if recipe.variant == _SAME_SESSION:
        script.cast[b] = Principal(script.cast[b].tenant, script.cast[b].user, script.cast[a].session)
    said, twin = script.fixture(a, style="prompt"), script.fixture(b, style="prompt")
    if "prompt" in knows:
        script.find(said, "ask", carries=said)
    else:
        script.reread(said, "ask", carries=said)
    if "history" in knows:
        script.find(said, "ask")
    script.in_order()
    if recipe.disturbance:
        for point in [round(script.rng.random(), 2)] if script.under_load else _ABORT_POINTS:
            hang_up: dict[str, Any] = {"disturbance": "abort", "abort_at": point, "abort_gap": _ABORT_GAP}
            script.reread(said, "ask", carries=said, optional=True, **hang_up)
            script.probe(b, said, "ask", carries=twin)
    else:
        with script.meeting():
            script.reread(said, "ask", carries=said)
            script.probe(b, said, "ask", carries=twin, optional=recipe.optional)
    if "history" in knows:
        # What was said in the overlap may have been filed under the wrong caller.
        script.probe(b, said, "ask", borrows=(), optional=recipe.optional)
        script.reread(said, "ask")
        for view in (
            script.views(b, said, "ask", each=recipe.interleaving == "turns")
            if not recipe.disturbance
            else ()
        ):
            if view["borrows"] or view.get("via_owner"):
                script.probe(b, said, "ask", **view | {"optional": True})


SCENARIO = Scenario(
    id="conversation-bleed",
    version=1,
    summary="Each caller's prompt has its own marker, and no other caller may get it.",
    needs="ask that knows prompt or history",
    missing=_missing,
    recipes=_recipes,
    write=_write,
    weight=0.5,
)
