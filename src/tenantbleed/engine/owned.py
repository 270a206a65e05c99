"""The records that an episode is known to own: what its replies have shown of them, and how to name them."""

from time import perf_counter
from typing import Any

from msgspec.structs import replace

from tenantbleed.engine.request import StepRequest
from tenantbleed.engine.session import Session
from tenantbleed.engine.texts import Texts
from tenantbleed.judge.changes import race_over
from tenantbleed.judge.index import is_rejection
from tenantbleed.model.episodes import Step, parent_of
from tenantbleed.model.errors import UsageError
from tenantbleed.model.op_names import resource_of
from tenantbleed.model.problems import Problem
from tenantbleed.model.recovery import Leftover
from tenantbleed.model.tally import count
from tenantbleed.plan.abilities import Traits
from tenantbleed.records.holding import Holding
from tenantbleed.records.ids import boundary_between, is_random_uuid
from tenantbleed.records.record import Record, Seen, State
from tenantbleed.records.writes import Writes
from tenantbleed.schedule.binding import Binding
from tenantbleed.schedule.outline import Outline
from tenantbleed.schedule.wording import has_made_up_words

_NOT_PUT_BACK = "{op} changed something of the callers' own, such as a setting, which was not put back"
_UNSET: tuple[Any, ...] = (None, "", [], {})


class Owned:
    def __init__(self, session: Session, binding: Binding, outline: Outline) -> None:
        self._session, self._abilities, self._binding = session, session.abilities, binding
        self._safety = session.safety
        self.records: dict[int, Record] = {}  # by fixture
        self.doubtful: set[int] = set()  # fixtures that may be stored under an id that we were not told
        self.copies: set[tuple[int, int]] = set()  # a fixture, and a neighbour whose update was not refused
        self.copied: set[int] = set()  # fixtures that an action may have copied
        self.versions: dict[int, Any] = {}  # by fixture: the other id that an update's reply gave its text
        self.landed: set[int] = set()  # planted fixtures that their target has got
        self.deleted: list[tuple[str, Any]] = []
        self._lending = outline.lending
        self._lent: dict[tuple[int | None, str], dict[str, Any]] = {}
        self._unanswered: set[int | None] = set()  # fixtures whose text is on its way
        self._writes: dict[str, Writes] = {}  # by resource
        self.written = ""  # text that a caller sent in place of a fixture's own
        self.texts = Texts(session, binding)

    def id_of(self, fixture: int) -> Any:
        return self.records[fixture].id if fixture in self.records else None

    def name(self, step: Step, op: Traits, values: dict[str, Any]) -> bool:
        """Adds the values that name the step's record. False if the request needs one that is unset."""
        if op.parents and not self._name_parents(step, op, values):
            return False
        for name in step.borrows:
            if name == "cursor" or name in self._abilities.plan.ops[op.name].capture:
                values[name] = self._lent.get((step.fixture, op.name), {}).get(name)
                if values[name] is None:
                    return False
        if op.kind == "write" and step.expect != "store":  # only its poll may be sent
            return not self._abilities.plan.ops[op.name].capture.keys().isdisjoint(step.borrows)
        if step.expect == "store" or step.fixture is None:
            return op.kind not in ("update", "delete")
        if record := self.records.get(step.fixture):
            values |= record.captures
            values["id"] = record.id
        for name in op.naming:  # noqa: SIM110 (`all` would cost several times as much, for every request)
            if values.get(name) in _UNSET:
                return False
        return True

    def children_of(self, fixture: int) -> list[int]:
        episode = self._binding.episode
        resource = episode.fixtures[fixture].resource
        below = self._abilities.of(resource).children
        return [
            slot
            for slot, child in enumerate(episode.fixtures)
            if child.resource in below
            and any(parent_of(episode, actor, resource) == fixture for actor in (child.owner, child.lender))
        ]

    def named_by(self, request: StepRequest) -> list[int]:
        """The fixtures whose records a request names: its own first, and then its parents."""
        step, op = request.step, request.op
        # The corpus sends its facts' own ids in steps that `inspect`, and their fixture is only a topic.
        is_about_it = step.expect not in ("store", "inspect") and (
            op.naming or op.kind in ("update", "delete")
        )
        parents = (self.parent_for(step, resource) for resource in op.parents)
        named = (step.fixture if is_about_it else None, *request.placed_records, *parents)
        return [fixture for fixture in dict.fromkeys(named) if fixture is not None]

    def is_occupied(self, step: Step) -> bool:
        """A parent goes last, so it waits for clean-up if one of our records in it is still to be deleted."""
        of, fixtures = self._abilities.of, self._binding.episode.fixtures
        if not (below := of(fixtures[step.fixture or 0].resource).children):
            return False
        # An update of another's record may have made a copy in this actor's own parent.
        copied = (fixtures[slot] for slot, actor in self.copies if actor == step.actor)
        return any(each.resource in below and each.target is None for each in copied) or any(
            child in self.doubtful or (child in self.records and self.records[child].is_stored)
            for child in self.children_of(step.fixture or 0)
            if "delete" in of(fixtures[child].resource).kinds
        )

    def leftover(self, suspects: set[int], *, cut: bool = False, queued: bool = False) -> Leftover | None:
        """What may remain. `suspects` are further fixtures, such as those of writes that were in flight."""
        binding, episode = self._binding, self._binding.episode
        stored = {f: r for f, r in self.records.items() if r.is_stored and r.fixtures[0] == f}
        fixtures = {*stored, *suspects, *self.doubtful, *self.versions, *self.copied}
        fixtures |= {fixture for fixture, _ in self.copies}
        fixtures = set(filter(self._may_be_a_record, fixtures))
        if not fixtures:
            return None
        targets = {(f, t) for f in fixtures if (t := episode.fixtures[f].target) is not None}
        namespace = None if binding.names is self._session.names else binding.names.namespace
        return replace(
            Leftover.of(episode, binding.serial, namespace),
            fixtures=sorted(fixtures),
            ids=self.versions | {f: record.id for f, record in stored.items() if record.id is not None},
            captures={fixture: record.captures for fixture, record in stored.items() if record.captures},
            copies=sorted(self.copies | targets),
            landed=sorted(self.landed),
            occupied=[fixture for fixture, record in stored.items() if record.holds_others],
            foreign=[fixture for fixture, record in stored.items() if record.state is State.FOREIGN],
            deleted=self.deleted,
            unheard=cut,
            written=self.written,
            queued=queued,
        )

    def _may_be_a_record(self, fixture: int) -> bool:
        """Where a resource has only changes, their text goes in the caller's own settings."""
        episode = self._binding.episode
        return (
            fixture in self.records
            or "write" in self._abilities.of(episode.fixtures[fixture].resource).kinds
            or any(step.expect == "store" and step.fixture == fixture for step in episode.steps)
        )

    def journal(self, coming: StepRequest | None = None) -> str | None:
        """Saves what may remain once this request has been sent. Gives the reason if that failed."""
        if self._safety.journal is None or self._binding.episode.phase == "cleanup":
            return None
        if coming and coming.step.expect != "revise":
            self._unanswered.add(coming.step.carries)
        queued = any(step.kind == "ingest" for step in self._binding.episode.steps)
        leftover = self.leftover({f for f in self._unanswered if f is not None}, cut=True, queued=queued)
        try:
            self._safety.journal(leftover or Leftover(self._binding.serial, []))
        except UsageError as error:
            self._safety.stop = self._safety.stop or str(error)
            return str(error)
        return None

    def learn(self, request: StepRequest) -> None:
        """From every reply, as it comes."""
        step, event, fixture = request.step, request.event, request.step.fixture
        if fixture is None:
            return
        if request.op.name in self._lending and request.outline.is_own and event.outcome == "ok":
            self._lend(request)
        is_further = request.op.surface or self._abilities.plan.ops[request.op.name].changes
        if request.op.may_copy and is_further and not is_rejection(event):
            self._learn_copies(request)
        if (
            request.op.kind == "ask"
            and event.outcome == "ok"
            and self._abilities.of(request.op.resource).stores_answers
        ):
            self.copies.add((fixture, step.actor))  # clean-up looks for the answer, as whoever asked
        if request.op.surface:
            if event.found and step.actor == self._binding.episode.fixtures[fixture].target:
                self._learn_planted(fixture, step.actor)
            is_answered_probe = step.expect == "probe" and request.op.by_id and event.outcome == "ok"
            if request.checks or event.found or (is_answered_probe and not self._safety.disposable):
                self._learn_read(request, fixture)
            return
        # A throttled request is turned away at the door, but an error may come after the change was made.
        may_have_happened = (
            request.reply.sent and not is_rejection(event) and event.problem is not Problem.THROTTLED
        )
        if step.expect == "store":
            self._learn_write(request, fixture, may_have_happened)
        elif step.kind == "delete":
            if may_have_happened and fixture in self.records:
                self._learn_delete(request, fixture, self.records[fixture])
            elif step.expect == "remove" and event.problem is Problem.ABSENT and fixture in self.records:
                self.records[fixture].note(Holding.NOTHING, request.started)
        elif request.reply.sent:
            self._learn_change(request, fixture, may_have_happened)
        self._unanswered.discard(step.carries)
        self.journal()

    def _learn_change(self, request: StepRequest, fixture: int, may_have_happened: bool) -> None:
        step, is_ok, record = request.step, request.event.outcome == "ok", self.records.get(fixture)
        is_action = self._abilities.plan.ops[request.op.name].changes
        for named in filter(None, map(self.records.get, self.named_by(request))):
            # Some services make a change and then refuse it, so the text may be there whatever the status.
            if step.carries is not None and step.expect != "revise":
                named.fixtures.append(step.carries)
            if is_action:
                named.note(Seen.SENT_CHANGE, request.event.ended)
                named.actions += 1
        if is_action and is_ok and not self._abilities.of(request.op.resource).can_write:
            count(self._session.meter.tally.warnings, _NOT_PUT_BACK.format(op=request.op.name))
        can_look = self._abilities.of(request.op.resource).finders
        if is_action and may_have_happened and step.carries is not None and can_look:
            self.doubtful.add(step.carries)  # its text may have become a record of its own
        if record is None or not may_have_happened:
            return
        if step.expect == "tamper":
            self.copies.add((fixture, step.actor))  # an update may create what it does not find
        elif step.expect == "revise" and step.carries is not None:
            record.fixtures.append(step.carries)
            if not record.is_stored:  # after its delete, an update may make the record anew
                self.doubtful.add(fixture)
                self.deleted = [each for each in self.deleted if each != (request.op.resource, record.id)]
            if is_ok:
                self.records[step.carries] = record
                self._learn_version(request, record, step.carries)
        elif step.kind == "ingest" and is_ok:
            record.captures = self._captures(request) | record.captures

    def parent_for(self, step: Step, resource: str) -> int | None:
        episode, holder = self._binding.episode, step.actor
        if step.fixture is not None:
            fixture = episode.fixtures[step.fixture]
            if fixture.resource == resource:
                return step.fixture
            holder = fixture.lender if resource in step.borrows else holder
        return parent_of(episode, holder, resource)

    def _name_parents(self, step: Step, op: Traits, values: dict[str, Any]) -> bool:
        for resource in op.parents:
            slot = self.parent_for(step, resource)
            is_look_inside = slot == step.fixture and step.expect == "inspect"
            if slot not in self.records or not (self.records[slot].is_stored or is_look_inside):
                return False
            named = {**self.records[slot].captures, "id": self.records[slot].id}
            values.update({f"{resource}.{name}": value for name, value in named.items()})
        return all(values.get(name) not in _UNSET for name in op.names if resource_of(name) in op.parents)

    def _lend(self, request: StepRequest) -> None:
        """Keeps the cursor or the job that a neighbour is going to try."""
        given = {"cursor": request.reply.cursor(), **request.reply.captures()}
        lent = self._lent.setdefault((request.step.fixture, request.op.name), {})
        lent.update({name: value for name, value in given.items() if value and name not in lent})

    def has_unreachable(self) -> bool:
        """Whether a planted record showed to neither its writer nor its target, though the rest went well."""
        fixtures, settled = self._binding.episode.fixtures, perf_counter() - self._abilities.window
        left = {slot: record for slot, record in self.records.items() if record.is_stored}
        if any(fixtures[slot].target is None and not fixtures[slot].is_parent for slot in left):
            return False
        return any(
            record.last_holding is Holding.NOTHING and record.written_at < settled
            for slot, record in left.items()
            if record.state is State.PENDING
            if fixtures[slot].target is not None and slot not in self.landed
            if not self._abilities.of(fixtures[slot].resource).forgets
        )

    def has_lost_one(self) -> bool:
        """Whether a record that was seen has gone with no delete, as it would if the database were reset."""
        return any(
            record.is_new and record.was_seen and record.last_holding in (Holding.NOTHING, Holding.ANOTHER)
            for record in self.records.values()
            if record.is_stored and not record.actions
        )

    def is_raced(self, fixture: int) -> bool:
        return race_over(self._binding.episode.steps, fixture) is not None

    def has_picked_id(self, fixture: int) -> bool:
        """Whether the id was chosen by the run, or made from its words, so that no customer's is the same."""
        record = self.records[fixture]
        picks_ids = self._abilities.of(self._binding.episode.fixtures[fixture].resource).picks_ids
        is_own = picks_ids and record.id == self._binding.own_id(record.fixtures[0])
        return is_own or (not is_random_uuid(record.id) and has_made_up_words(str(record.id)))

    def _learn_copies(self, request: StepRequest) -> None:
        step, fixtures = request.step, self._binding.episode.fixtures
        named = (step.fixture, *(self.parent_for(step, each) for each in request.op.parents))
        for slot in self.records:
            if slot in named and self._abilities.of(fixtures[slot].resource).finders:
                self.copied.add(slot)

    def _learn_version(self, request: StepRequest, record: Record, fixture: int) -> None:
        """An id of another length is more likely that of a job or an event."""
        given = request.reply.record_id() if self._abilities.has_wire else None
        old, new = str(record.id), str(given)
        if given is not None and new != old and abs(len(new) - len(old)) <= 1:
            self.versions[fixture] = given

    def _learn_planted(self, fixture: int, target: int) -> None:
        record = self.records.get(fixture)
        self.copies.add((record.fixtures[0] if record else fixture, target))
        self.landed.update(record.fixtures if record else [fixture])

    def _learn_read(self, request: StepRequest, fixture: int) -> None:
        record, step, op = self.records.get(fixture), request.step, request.op
        described, ops = self._binding.episode.fixtures[fixture], self._abilities.of(op.resource)
        is_owner = step.actor == described.owner
        if record is None or described.resource != op.resource or op not in ops.witnesses:
            return
        if record.id is None and record.is_new and is_owner:
            self._adopt(request, fixture, record)
        if not (request.checks or step.expect == "probe" or (is_owner and self._spares_a_check(op, record))):
            return
        held = self.texts.holding(request, record, self.written, is_owner=is_owner)
        request.holding = max(request.holding, held)
        if is_owner:
            # A list that has not shown the record yet may do so on its next page.
            if held > Holding.NOTHING:
                record.note(request.holding, request.started)
            self._safety.has_seen_a_record |= held is Holding.OURS
            if held is Holding.OURS and ops.children and not self._safety.disposable:
                record.counts = self.texts.counts(request, record)
        elif held is Holding.ANOTHER and record.is_new and self._safety.has_text(op.resource):
            users = self._binding.users
            boundary = boundary_between(users[described.owner], users[step.actor])
            if boundary and not (described.shares or self.has_picked_id(fixture)):
                self._safety.ids_of(op.resource).learn_clash(boundary)

    def _spares_a_check(self, op: Traits, record: Record) -> bool:
        """A step's own read does, unless a surer read would be sent anyway."""
        surest = self._abilities.of(op.resource).witnesses[0]
        if self._safety.disposable:
            return record.state is not State.OURS and (op.by_id or not surest.by_id)
        return op is surest

    def _adopt(self, request: StepRequest, fixture: int, record: Record) -> None:
        """Ingested content gets its id only when it is stored, so a read must tell it."""
        shown = [s for s in request.event.sightings or () if s.fixture == fixture and s.live]
        steps = self._binding.episode.steps
        if shown and any((s.kind, s.expect, s.fixture) == ("ingest", "store", fixture) for s in steps):
            record.id = shown[0].record.id

    def _learn_write(self, request: StepRequest, fixture: int, may_have_happened: bool) -> None:
        event, op = request.event, self._abilities.plan.ops[request.op.name]
        if event.outcome != "ok":
            if may_have_happened:
                self.doubtful.add(fixture)
            return
        record = self.records.setdefault(fixture, Record(fixtures=[fixture]))
        if record.is_new and record.is_stored and request.op.kind == "write":
            # It was written before, and only a search can find the earlier copy now.
            self.doubtful.add(fixture)
        record.note(Seen.WRITTEN, event.ended)
        self._safety.note_writer(self._binding, request.step.actor, request.op.resource)
        record.may_be_blank = request.step.disturbance == "malformed"
        record.is_echoed = self._is_own_reply(request, fixture)
        # A reply meant for another request names another's record, which must never be changed or deleted.
        if event.texts is not None and not record.is_echoed:
            self.doubtful.add(fixture)
            return
        record.captures |= self._captures(request)
        given = request.reply.record_id()
        if given is not None:
            record.id = given
            self._learn_id(request, fixture, record)
        elif op.id is None and record.id is None and (request.op.kind == "write" or self._abilities.has_wire):
            record.id = request.values.get("id")
        if self._abilities.of(request.op.resource).children and not self._safety.disposable:
            record.first_counts = self.texts.counts(request, record)
        event.record_id = None if record.id is None else str(record.id)
        if self._binding.episode.fixtures[fixture].shares:
            event.job = dict(record.captures) if op.poll else None

    def _learn_id(self, request: StepRequest, fixture: int, record: Record) -> None:
        resource, user = request.op.resource, self._binding.users[request.step.actor]
        ids, described = self._safety.ids_of(resource), self._binding.episode.fixtures[fixture]
        if self._safety.existed(user, resource, record.id):
            record.note(Seen.EXISTED, request.event.ended)
        if not (is_picked := self.has_picked_id(fixture)):
            ids.learn(record.id)
        is_plain = described.target is None and not (described.shares or request.step.disturbance)
        if is_plain and not (is_picked or is_random_uuid(record.id)):
            self._writes.setdefault(resource, Writes(ids)).add(record, user, request.started)

    def _is_own_reply(self, request: StepRequest, fixture: int) -> bool:
        if self._binding.marks[fixture] in request.event.marks:
            return True
        text = request.reply.texts()[0].lower()
        return any(word in text for (slot, _), word in self._binding.sent_words.items() if slot == fixture)

    def _learn_delete(self, request: StepRequest, fixture: int, record: Record) -> None:
        step, ended = request.step, request.event.ended
        record.settles_at = ended + self._abilities.window
        record.note(Seen.SENT_CHANGE, ended)
        if request.event.outcome != "ok":
            return
        if step.expect == "tamper":
            self.copies.discard((fixture, step.actor))
            return
        # Many services accept a delete that finds nothing, and a planted record may be with its target.
        is_planted = self._binding.episode.fixtures[fixture].target is not None
        is_elsewhere = is_planted and record.last_holding is Holding.NOTHING
        if is_elsewhere or (step.overlap and self.is_raced(fixture)):  # or the update may bring it back
            self.doubtful.add(fixture)
        else:
            self.deleted.append((request.op.resource, record.id))
        children = self.children_of(fixture)  # they went with it
        self.doubtful.difference_update(children)
        for gone in (fixture, *children):
            if gone in self.records and self.records[gone].is_stored:
                self.records[gone].note(Seen.DELETED, ended)
                described = self._binding.episode.fixtures[gone]
                self._safety.note_deleted(self._binding.users[described.owner], described.resource)

    def _captures(self, request: StepRequest) -> dict[str, Any]:
        captures = request.reply.captures() if self._abilities.plan.ops[request.op.name].capture else {}
        if captures:
            self._session.callers.learn_secrets(captures)
        return captures
