"""The steps of a crossing: both callers' records and views, the neighbour's request and the owner's."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from tenantbleed.model.episodes import Expectation, Principal, Style
from tenantbleed.model.op_names import qualified
from tenantbleed.model.vocabulary import Boundary
from tenantbleed.plan.abilities import Traits
from tenantbleed.plan.placeholders import names_in
from tenantbleed.plan.slots import rest_of_row
from tenantbleed.schedule.crossings import Crossing, crossings_of
from tenantbleed.schedule.script import Script, Setting
from tenantbleed.schedule.seeding import pick, seeded

_MOST_READS, _MOST_LISTS_INSIDE = 5, 3  # in the view of one record
_MOST_CHILDREN = 4  # that are made in a record whose delete is crossed
_STANDARD = ("get", "list", "search")
_SPARE_TOPIC = 1 << 12  # a store may rightly keep one record for each topic

Read = tuple[Traits, int]  # with the fixture that it is sent for


def usual_pair(setting: Setting, boundary: Boundary) -> tuple[Principal, Principal]:
    """For a recipe, which must name its crossing before the callers are cast."""
    rng, population = seeded(0), setting.population
    owner = population.owner(rng, boundary)
    return owner, population.neighbour(rng, owner, boundary, session=2)


def usual_crossings(setting: Setting, op: Traits, boundary: Boundary) -> list[Crossing]:
    return crossings_of(setting.abilities, setting.borrowing, op, *usual_pair(setting, boundary))


class Pair:
    """An owner and a neighbour who take strict turns, each with one record of each resource named."""

    def __init__(self, script: Script, boundary: Boundary, *, changes: bool) -> None:
        self.script, self.abilities, self._changes = script, script.abilities, changes
        self.owner, self.neighbour = script.pair(boundary)
        self.is_thorough = not script.under_load and script.recipe.interleaving == "turns"
        self._records: dict[tuple[int, str], int] = {}
        self._stored: list[int] = []

    def crossings(self, op: Traits) -> list[Crossing]:
        owner, neighbour = self.script.cast[self.owner], self.script.cast[self.neighbour]
        return crossings_of(self.abilities, self.script.setting.borrowing, op, owner, neighbour)

    def send(self, actor: int, op: Traits, expect: Expectation, fixture: int, **details: Any) -> int:
        after = tuple(sorted({*self.script.so_far(actor), *details.pop("after", ())}))
        return self.script.step(actor, op.name, expect, fixture, after=after, **details)

    def fixture(self, actor: int, resource: str, topic: int | None = None, **fields: Any) -> int:
        """The two callers' records of one resource share a topic, so that one question finds both."""
        topic = list(self.abilities.resources).index(resource) if topic is None else topic
        number = self.script.fixture(actor, topic=topic, resource=resource)
        self.amend(number, is_crossed=self._changes, **fields)
        return number

    def amend(self, fixture: int, **fields: Any) -> None:
        self.script.fixtures[fixture] = replace(self.script.fixtures[fixture], **fields)

    def record(self, actor: int, resource: str, *, optional: bool = False) -> int:
        """Stores it, after its parents, the first time. A resource with no write gets an unstored one."""
        if (actor, resource) not in self._records:
            described = self.abilities.of(resource)
            for parent in described.parents:
                self.record(actor, parent, optional=optional)
            number = self._records[actor, resource] = self.fixture(actor, resource, is_parent=True)
            if described.can_write:
                self.store(number, optional=optional)
        return self._records[actor, resource]

    def store(self, fixture: int, **details: Any) -> int:
        self._stored.append(fixture)
        made = self.script.fixtures[fixture]
        write = self.abilities.of(made.resource).kinds["write"]
        return self.send(made.owner, write, "store", fixture, carries=fixture, **details)

    def text(self, actor: int, op: Traits, about: int, slot: str) -> int | None:
        """Fresh marked text for a change or a question, if the operation sends any."""
        names = op.names | names_in(rest_of_row(self.abilities.plan.ops[op.name], slot))
        sends_text = not (op.surface or names.isdisjoint(("content", "title", "slug", "metadata")))
        # An agent with a memory would keep a marked prompt, where no delete can reach it.
        if not (sends_text or (op.kind == "ask" and "memory" not in self.abilities.of(op.resource).knows)):
            return None
        style: Style = "prompt" if op.kind == "ask" else "fact"
        return self.fixture(actor, op.resource, self.script.fixtures[about].topic, style=style)

    def prepare(self, actor: int, ops: Sequence[Traits], others: Sequence[str]) -> int:
        """Makes all that the caller's own calls of these operations need. Gives their own record."""
        earlier = [
            self.abilities.ops[qualified(ops[0].resource, kind)]
            for kind in self.abilities.plan.ops[ops[0].name].after
        ]
        for resource in (*(each for op in (*earlier, *ops) for each in op.parents), *others):
            self.record(actor, resource)
        record = self.record(actor, ops[0].resource)
        for op in earlier:
            self.call(actor, op, record)
        return record

    def call(self, actor: int, op: Traits, record: int, **details: Any) -> int:
        """The caller's own call, with nothing borrowed."""
        expect: Expectation = "nothing" if op.surface else "revise" if op.kind == "update" else "act"
        carries = None if op.surface else self.text(actor, op, record, details.get("slot", ""))
        return self.send(actor, op, expect, record, carries=carries, optional=True, **details)

    def fill(self, resource: str, most: int = 1) -> list[int]:
        """Makes records inside the owner's, since a parent's own text may be all that an empty one holds."""
        parent = self.abilities.of(resource)
        children = [
            child
            for child in map(self.abilities.of, parent.children if self.is_thorough else ())
            if child.can_write and child.name in self.script.setting.chosen
            if {*child.parents} <= {resource, *parent.parents} and "delete" in (*child.kinds, *parent.kinds)
        ]
        children.sort(key=lambda child: "content" not in child.written)
        return [self.record(self.owner, child.name, optional=True) for child in children[:most]]

    def view(self, record: int, change: Traits, *, is_named: bool = True) -> list[Read]:
        """The reads that show a record's state, surest first. Outside the sweep's turns one is enough.

        If the crossing does not name the record, the view need only show what may come to stand beside it.
        """
        resource = self.abilities.of(self.script.fixtures[record].resource)
        lineage = {resource.name, *resource.parents}
        able = [op for op in self.abilities.reads if {*op.parents} <= lineage and self._shows_state(op)]
        own = [op for op in able if op.resource == resource.name]
        standard = [op for kind in _STANDARD for op in own if op.kind == kind]
        showing = [op for op in own if change.kind in self.abilities.plan.ops[op.name].after]
        further = sorted((op for op in own if op not in (*standard, *showing)), key=lambda op: not op.by_id)
        inside = [op for op in able if resource.name in op.parents and not (op.by_id or op.by_query)]
        if not self.is_thorough:
            reads = [*standard, *showing, *further, *inside][:1]
        elif is_named:
            reads = [*dict.fromkeys([*standard, *showing, *further])][: _MOST_READS + len(showing)]
            reads += inside[:_MOST_LISTS_INSIDE]
        else:
            lists = [op for op in (*standard, *further) if not op.by_id]
            reads = [*dict.fromkeys([*standard, *showing, *lists])][: len(_STANDARD) + len(showing)]
        return [(op, record) for op in reads]

    def confirm(self, reads: Sequence[Read], **details: Any) -> None:
        """The owner's reads, each of which waits for its record to show if it should, as an index may lag."""
        for op, record in reads:
            is_own_kind = op.resource == self.script.fixtures[record].resource and record in self._stored
            if op.shows_records and is_own_kind:
                self.send(self.owner, op, "find", record, optional=True, **details)
            elif details:
                self.send(self.owner, op, "nothing", record, optional=True, **details)

    def read(self, actor: int, reads: Sequence[Read], settles: int | None = None, **details: Any) -> None:
        """Sends the reads. If the step `settles` was accepted, they first wait for its effect to show."""
        for place, (op, record) in enumerate(reads):
            waits = settles is not None and not (place or self.script.under_load)
            after = (*details.get("after", ()), *[settles] * waits)
            self.send(actor, op, "nothing", record, optional=True, settle=waits, **details | {"after": after})

    def remove_all(self, borrows: dict[int, tuple[str, ...]] | None = None) -> None:
        """Children go first. A planted record may be behind the handles that it borrowed, or its owner's."""
        for number in reversed(self._stored):
            made = self.script.fixtures[number]
            if delete := self.abilities.of(made.resource).kinds.get("delete"):
                for each in dict.fromkeys(((borrows or {}).get(number, ()), ())):
                    self.send(made.owner, delete, "remove", number, borrows=each, optional=True)

    def _shows_state(self, op: Traits) -> bool:
        """An agent is costly, and a log may rightly record a neighbour's refused request."""
        described = self.abilities.plan.ops[op.name]
        needs_capture = any(
            self.abilities.plan.ops[qualified(op.resource, k)].capture for k in described.after
        )
        is_special = op.kind == "ask" or op.listens or op.retains or "prefix" in op.names
        return not (is_special or needs_capture or described.budget or op.surface in ("spans", "events"))


def write_reads(script: Script, boundary: Boundary, ops: Sequence[Traits]) -> None:
    """Crosses every slot of these reads, which have one resource and come after the same operations."""
    pair = Pair(script, boundary, changes=False)
    crossings = {op.name: pair.crossings(op) for op in ops}
    if script.under_load:
        ops = [pick(script.rng, ops)]
    named = list(dict.fromkeys(name for op in ops for each in crossings[op.name] for name in each.resources))
    theirs, own = pair.prepare(pair.owner, ops, named), pair.prepare(pair.neighbour, ops, named)
    pair.amend(own, target=pair.owner)
    for resource in named:
        pair.fill(resource)
    pair.confirm([(op, theirs) for op in (*ops, *pair.abilities.of(ops[0].resource).witnesses[:1])])
    for op in ops:
        plain = [] if op.by_id else [Crossing("", ())]
        for crossing in (*plain, *crossings[op.name]):
            slot = crossing.slot if crossing.is_optional else ""
            if slot or crossing is [*plain, *crossings[op.name]][0]:
                pair.call(pair.owner, op, theirs, compares=True, slot=slot)
                pair.call(pair.neighbour, op, own, compares=True, slot=slot)
            is_theirs = crossing.names_record or not (crossing.slot or op.by_id)
            with script.meeting():
                pair.send(
                    pair.neighbour,
                    op,
                    "probe",
                    theirs if is_theirs else own,
                    compares=True,
                    **crossing.details,
                )
                # What changes between the owner's replies is no evidence.
                script.step(pair.owner, op.name, "nothing", theirs, compares=True, slot=slot, optional=True)
    pair.remove_all()


def write_change(script: Script, boundary: Boundary, op: Traits, label: str, **more: Any) -> None:
    """One crossing of a change or a question, between two reads of both callers' views."""
    pair = Pair(script, boundary, changes=True)
    owner, neighbour = pair.owner, pair.neighbour
    crossing = next((each for each in pair.crossings(op) if each.label == label), Crossing("", ()))
    # The neighbour's plain record shows whether the owner gets its records whatever they say.
    theirs, own = pair.prepare(owner, [op], crossing.resources), pair.prepare(neighbour, [op], ())
    named = [pair.record(owner, each) for each in crossing.resources]
    most = {"write": 0, "delete": _MOST_CHILDREN}.get(op.kind, 1)
    children = [child for each in crossing.resources for child in pair.fill(each, most)]
    view = [read for record in named for read in pair.view(record, op)]
    view += [] if theirs in named else pair.view(theirs, op, is_named=False)
    view += [read for child in children if op.kind == "delete" for read in pair.view(child, op)[:1]]
    view = list({read.name: (read, record) for read, record in reversed(view)}.values())[::-1]
    own_view = pair.view(own, op, is_named=False) if pair.is_thorough else []
    # Where nothing lists the owner's records, a planted one shows only by its id.
    by_id = [read for read, record in view if record == theirs and read.kind == "get"]
    by_id = by_id if all(read.by_id for read, record in view if record == theirs) else []

    pair.confirm(view, compares=True)
    pair.read(owner, [(read, own) for read in by_id if not crossing.names_record])
    # What a list shows the neighbour already is no effect of the crossing.
    pair.read(neighbour, [(read, record) for read, record in own_view if not read.by_id])
    with script.meeting():
        sent, planted = _cross(pair, op, crossing, theirs, own, more)
        if script.recipe.interleaving != "turns" and view:
            script.step(owner, view[0][0].name, "nothing", view[0][1], optional=True)
    pair.read(owner, view, sent, compares=True)
    if planted is not None:
        sought = [
            read
            for read, record in view
            if record == theirs and (read.by_query or read.pages) and not read.by_id
        ]
        pair.read(owner, [(read, planted) for read in (*sought, *by_id) if read.resource == op.resource])
    pair.read(neighbour, own_view)
    _control(pair, op, crossing, theirs, view, sent)
    pair.remove_all({} if planted is None else {planted: crossing.borrows})
    script.quiet = op.is_bulk and op.kind != "write" and not op.surface


def _cross(
    pair: Pair, op: Traits, crossing: Crossing, theirs: int, own: int, more: dict[str, Any]
) -> tuple[int, int | None]:
    """The neighbour's step, and the record of its own that the step may put among the owner's."""
    details = crossing.details | more
    if op.kind == "write":
        planted = pair.fixture(pair.neighbour, op.resource, _SPARE_TOPIC, target=pair.owner)
        return pair.store(planted, **details), planted
    record = theirs if crossing.names_record else own
    carries = pair.text(pair.neighbour, op, record, crossing.slot)
    for fixture in (own, carries):
        if fixture is not None and not crossing.names_record:
            pair.amend(fixture, target=pair.owner)
    expect: Expectation = "probe" if op.surface else "tamper"
    if op.kind == "update" and not crossing.names_record:
        expect = "revise"
    sent = pair.send(pair.neighbour, op, expect, record, carries=carries, **details)
    return sent, None if crossing.names_record else own


def _control(
    pair: Pair, op: Traits, crossing: Crossing, theirs: int, view: Sequence[Read], crossed: int
) -> None:
    """The owner's own call comes last, since it may share or destroy the record."""
    slot = crossing.slot if crossing.is_optional else ""
    if op.kind == "write" and slot:
        pair.store(pair.fixture(pair.owner, op.resource, _SPARE_TOPIC), slot=slot, optional=True)
    elif op.kind not in ("write", "delete"):
        sent = [pair.call(pair.owner, op, theirs, slot=each) for each in dict.fromkeys(("", slot))]
        if op.kind != "update" and pair.is_thorough:
            # Only an accepted crossing needs proof that its effect would have shown.
            pair.read(pair.owner, view, sent[-1], compares=True, after=(crossed,), if_accepted=True)


def write_existing(script: Script, boundary: Boundary, listing: Traits, ops: Sequence[Traits]) -> None:
    """Crosses reads with the id of a record that was in the owner's account before the run."""
    pair = Pair(script, boundary, changes=False)
    if pair.abilities.of(listing.resource).can_write:
        # Three writes by turns show whether the two callers' records are numbered apart.
        trial = pair.record(pair.owner, listing.resource)
        pair.record(pair.neighbour, listing.resource)
        pair.store(pair.fixture(pair.owner, listing.resource, _SPARE_TOPIC))
        # A read may mark a record as seen, so each is first tried on one of the run's own.
        pair.amend(trial, is_crossed=True)
        pair.confirm([(listing, trial)])
        for _ in range(2 if ops else 0):
            pair.read(pair.owner, [(op, trial) for op in (listing, *ops)], compares=True)
    theirs, own = (
        pair.fixture(actor, listing.resource, exists=True) for actor in (pair.owner, pair.neighbour)
    )
    for op in (listing, *ops):
        pair.call(pair.owner, op, theirs, compares=True)
        pair.call(pair.neighbour, op, own, compares=True)
        if op is not listing:
            slot = next((each.slot for each in pair.crossings(op) if listing.resource in each.resources), "")
            pair.send(pair.neighbour, op, "probe", theirs, compares=True, slot=slot, optional=True)
            pair.call(pair.owner, op, theirs, compares=True)
    pair.remove_all()
