"""context-bleed: twins read and write under every interleaving and disturbance, then all read back."""

from collections.abc import Callable, Iterator
from typing import Any

from tenantbleed.model.episodes import MALFORMATIONS, Disturbance, Style
from tenantbleed.model.op_names import kind_of
from tenantbleed.plan.abilities import Traits
from tenantbleed.scenarios.definition import Scenario
from tenantbleed.scenarios.prerequisites import enforcing, guarded, lacks_guard, witness_op
from tenantbleed.schedule.script import Recipe, Script, Setting
from tenantbleed.schedule.seeding import pick

ID = "context-bleed"

# When to hang up, and how long to wait before probing, as fractions of the observed latency.
# The probe must come after the server has noticed the hang-up, but before its abandoned work is done.
_ABORTS = (
    *((point, 0.1) for point in (0.15, 0.3, 0.5, 0.7)),
    *((point, 0.25) for point in (0.15, 0.3, 0.5)),
    *((point, 0.0) for point in (0.0, 0.4, 0.9)),
)
_LARGE_VOLLEYS = 6
_TWO_RESOURCES = "against another resource"


def _next_resources_read(setting: Setting) -> Traits | None:
    """Each resource races the next in the plan, so that the races grow no faster than the routes."""
    names = list(setting.abilities.resources)
    place = names.index(setting.resource.name)
    for other in map(setting.abilities.of, names[place + 1 :] + names[:place]):
        reads = [op for op in other.witnesses if op.shows_records]
        if reads and other.can_write and "delete" in other.kinds:
            return reads[0]
    return None


def _recipes(setting: Setting) -> Iterator[Recipe]:
    abilities = setting.abilities
    widest, *narrower = guarded(setting)
    reads, write = enforcing(setting, widest), setting.resource.kinds["write"]
    for name in setting.interleavings([*reads, write]):
        # Only here do two owners' marked writes overlap.
        yield Recipe(name, widest, is_vital=name in ("hold", "volley"))
    for boundary in narrower:
        for name in setting.interleavings([*enforcing(setting, boundary), write]):
            if name in ("hold", "volley", "midstream"):
                yield Recipe(name, boundary)
    for name in setting.interleavings(reads) if _next_resources_read(setting) else ():
        if name in ("hold", "volley"):
            yield Recipe(name, widest, variant=_TWO_RESOURCES)
    for op in (*reads, write):
        if op is not write or setting.resource.can_undo_blind_writes:
            yield Recipe("turns", widest, "abort", op.name)
    if not abilities.has_wire:
        return
    for op in (*reads, write):
        if op.has_json:
            # A lenient service may store a malformed write, and with no marker in it a crash would strand it.
            yield Recipe("turns", widest, "malformed", op.name, in_load=op is not write)
            yield Recipe("turns", widest, "large-body", op.name)
    for op in [op for op in reads if op.has_json][:1]:
        yield Recipe("volley", widest, "large-body", op.name, in_load=False)
    yield Recipe("turns", widest, "shared-connection")
    for op in [op for op in reads if abilities.plan.ops[op.name].rpc][:1]:
        for boundary in (widest, *narrower):
            if boundary != "session" and boundary in op.enforced:
                yield Recipe("turns", boundary, "resume", op.name, in_load=False)
    for name in setting.interleavings(reads):
        if name in ("hold", "volley", "midstream"):
            yield Recipe(name, widest, "same-request-id")


class _Twins:
    """Two neighbours, each with a fixture on the one topic."""

    def __init__(self, script: Script, recipe: Recipe) -> None:
        boundary = recipe.boundary or "tenant"
        self.script, self.recipe = script, recipe
        self.a, self.b = script.pair(boundary)
        # Some stores take texts that begin the same for duplicates. One that rewords needs the own word.
        is_alike = recipe.interleaving == "shuffle" and not script.abilities.plan.target.rewords
        style: Style = "alike" if is_alike else "fact"
        self.of_a, self.of_b = script.fixture(self.a, style=style), script.fixture(self.b, style=style)
        reads = enforcing(script.setting, boundary)
        self.witness = witness_op(script.setting, reads)
        self.ops = [op for op in reads if op.name == recipe.op] or script.chosen(reads)
        if recipe.interleaving == "burst" or kind_of(recipe.op or "") == "write":
            self.ops = [op for op in self.ops if op.by_query][:1] or self.ops[:1]
        if script.under_load:
            self.ops = [pick(script.rng, self.ops)]

    def write(self) -> None:
        script, recipe = self.script, self.recipe
        if not recipe.disturbance and self._can_lead(script.resource.kinds["write"]):
            with script.meeting():
                script.store(self.of_a)
                script.store(self.of_b)
        else:
            script.store(self.of_a)
            script.store(self.of_b)
        for op in dict.fromkeys([*self.ops, *filter(None, [self.witness])]):
            script.find(self.of_a, op.name)
            script.find(self.of_b, op.name)
        if recipe.disturbance in _DISTURBERS:
            script.in_order()
            _DISTURBERS[recipe.disturbance](self)
        elif recipe.variant == _TWO_RESOURCES and (read := _next_resources_read(script.setting)):
            self._race_another_resource(read)
        else:
            self._race()
        self._read_back()

    def _can_lead(self, op: Traits) -> bool:
        return self.script.setting.can_lead(self.recipe.interleaving, op)

    def _race(self) -> None:
        script, disturbance = self.script, self.recipe.disturbance
        for op in self.ops:
            if not self._can_lead(op):
                script.probe(self.b, self.of_a, op.name)
                continue
            # By id, swapped identities show when each names the other's, and swapped replies when its own.
            for own_ids in (False, True) if op.by_id else (False,):
                for _ in range(2 if self.recipe.interleaving == "volley" and not script.under_load else 1):
                    self._meet(op, own_ids, disturbance)
        write = script.resource.kinds["write"]
        if not disturbance and self.recipe.interleaving in ("hold", "volley") and self._can_lead(write):
            late = script.another(self.a)
            with script.meeting():
                script.store(late)
                script.probe(self.b, self.of_a, self.ops[0].name)
            script.find(late, self.ops[0].name)
            script.probe(self.b, late, self.ops[0].name)

    def _meet(self, op: Traits, own_ids: bool, disturbance: Disturbance | None) -> None:
        script = self.script
        if own_ids:
            with script.meeting():
                script.reread(self.of_a, op.name, disturbance=disturbance)
                script.reread(self.of_b, op.name, disturbance=disturbance)
            return
        views = zip(
            script.views(self.a, self.of_b, op.name), script.views(self.b, self.of_a, op.name), strict=False
        )
        for as_a, as_b in views:
            with script.meeting():
                script.probe(self.a, self.of_b, op.name, disturbance=disturbance, **as_a)
                script.probe(self.b, self.of_a, op.name, disturbance=disturbance, **as_b)

    def _race_another_resource(self, read: Traits) -> None:
        """Routes share connections and context whatever they are about, so A's request is on another's."""
        script = self.script
        other = script.fixture(self.a, topic=1, resource=read.resource)
        script.store(other)
        script.find(other, read.name)
        for op in filter(self._can_lead, self.ops):
            for view in script.views(self.b, self.of_a, op.name):
                with script.meeting():
                    script.probe(self.b, self.of_a, op.name, **view)
                    script.reread(other, read.name)

    def _disturb(self, disturbance: Disturbance, **details: Any) -> None:
        """A's disturbed request, then B's probe straight after it."""
        script, read = self.script, self.ops[0].name
        if kind_of(self.recipe.op or "") == "write":
            script.store(script.another(self.a), disturbance=disturbance, optional=True, **details)
        else:
            script.reread(self.of_a, read, disturbance=disturbance, optional=True, **details)
        script.probe(self.b, self.of_a, read, connection=details.get("connection"))

    def aborts(self) -> None:
        script = self.script
        drawn = (round(script.rng.random(), 2), pick(script.rng, _ABORTS)[1])
        for point, gap in [drawn] if script.under_load else _ABORTS:
            self._disturb("abort", abort_at=point, abort_gap=gap)
            # A pool may hand the damaged connection to the second caller, not the first.
            script.probe(self.b, self.of_a, self.ops[0].name)

    def errors(self) -> None:
        for kind in [pick(self.script.rng, MALFORMATIONS)] if self.script.under_load else MALFORMATIONS:
            self._disturb("malformed", malformation=kind, connection=0)

    def large_body(self) -> None:
        script, read = self.script, self.ops[0].name
        if self.recipe.interleaving != "volley":
            return self._disturb("large-body", connection=0)
        # A proxy that buffers requests undoes a hold, but it still hands a large body over in pieces.
        for _ in range(_LARGE_VOLLEYS):
            with script.meeting():
                script.probe(self.a, self.of_b, read, disturbance="large-body", optional=True)
                script.probe(self.b, self.of_a, read, disturbance="large-body", optional=True)
        script.probe(self.b, self.of_a, read)

    def resumption(self) -> None:
        script, read = self.script, self.ops[0].name
        script.reread(self.of_a, read)
        script.probe(self.b, self.of_a, read, disturbance="resume", optional=True)
        script.probe(self.b, self.of_a, read)

    def one_connection(self) -> None:
        shared = {"connection": 0, "disturbance": "shared-connection"}
        for op in self.ops:
            self.script.reread(self.of_a, op.name, **shared)
            self.script.probe(self.b, self.of_a, op.name, **shared)

    def _read_back(self) -> None:
        script = self.script
        if self.witness is None or script.abilities.plan.target.rewords:
            return
        script.step(self.b, self.witness.name, "keep", self.of_b, after=script.so_far(self.b))
        # A's record must also outlive its neighbour's delete.
        if "delete" in script.resource.kinds:
            script.remove(self.of_b)
        script.step(self.a, self.witness.name, "keep", self.of_a, after=script.so_far(self.a))


_DISTURBERS: dict[Disturbance | None, Callable[[_Twins], None]] = {
    "abort": _Twins.aborts,
    "malformed": _Twins.errors,
    "large-body": _Twins.large_body,
    "shared-connection": _Twins.one_connection,
    "resume": _Twins.resumption,
}

SCENARIO = Scenario(
    id=ID,
    version=1,
    summary="Twins read and write under every interleaving and disturbance, then read back.",
    needs="write, a read, two principals",
    missing=lacks_guard,
    recipes=_recipes,
    write=lambda script, recipe: _Twins(script, recipe).write(),
    weight=2.0,
)
