"""Takes the view that a step compares, and names records that the accounts held before the run."""

from typing import Any

from tenantbleed.engine.owned import Owned
from tenantbleed.engine.request import StepRequest
from tenantbleed.engine.session import Session
from tenantbleed.judge.views import entries_for, is_empty, moved, rows_of, view_of, with_record
from tenantbleed.model.history import Event, StoredRecord, View
from tenantbleed.records.ids import Numbering
from tenantbleed.schedule.binding import Binding
from tenantbleed.schedule.wording import has_made_up_words

_MOST_ROWS = 2000


class Views:
    def __init__(self, session: Session, binding: Binding, owned: Owned) -> None:
        self._abilities, self._binding, self._owned = session.abilities, binding, owned
        self._safety = session.safety
        self._listed: dict[int, list[Any]] = {}  # existing ids, by the fixture that stands for one of them

    def take(self, request: StepRequest) -> View:
        op, reply, number = request.op, request.reply, request.step.fixture or 0
        fixture = self._binding.episode.fixtures[number]
        if fixture.exists and op.kind == "list":
            rows = [each for each in reply.records() or () if not _is_the_runs(each)]
            ids = self._listed.setdefault(number, [])
            ids += [row.id for row in rows if row.id is not None][: _MOST_ROWS - len(ids)]
            # Where each tenant has its own numbers, two equal rows are two tenants' copies of a default.
            space = self._safety.ids_of(op.resource)
            rows = [row for row in rows if space.numbering(row.id, "tenant") is not Numbering.SCOPED]
            return rows_of(rows, reply.documents())
        documents = reply.documents()
        if not fixture.is_crossed:
            return frozenset() if is_empty(documents) else view_of(documents, self._sent(request))
        if number in self._owned.records and not (op.naming or op.parents):
            documents = entries_for(documents, self._owned.id_of(number))
        return with_record(view_of(documents, ())) if request.event.found else view_of(documents, ())

    def name_existing(self, request: StepRequest, events: list[Event]) -> bool:
        """False if there is no record to name, or if reading one might change it."""
        if request.op.kind == "list":
            return True
        if not request.op.surface or len(self._listed) != 2 or self._reading_changes(events):
            return False
        (theirs, their_ids), (_, own_ids) = sorted(self._listed.items())
        # An id that both list names a shared record, or a record for each of them.
        lent = next((each for each in their_ids if each not in own_ids), None)
        own = next((each for each in own_ids if each not in their_ids), None)
        if lent is not None:
            is_theirs = request.step.fixture == theirs
            request.values["id"] = lent if is_theirs else _altered(lent) if own is None else own
        return lent is not None

    def _sent(self, request: StepRequest) -> set[str]:
        """The ids that a reply may repeat: those in the request, and the caller's own."""
        values = {**request.values, **request.caller.values}
        handles = self._abilities.handles.handles
        if request.op.by_id:  # a 1 in a record is as likely a count as the id of user 1
            handles = frozenset(name for name in handles if len(str(values.get(name))) > 1)
        names = request.op.names | handles
        return {str(each) for each in (*map(values.get, names), *request.placed.values()) if each is not None}

    def _reading_changes(self, events: list[Event]) -> bool:
        """Whether the same read of the run's own record gave something else the second time."""
        episode, first = self._binding.episode, dict[str, View]()
        for event in events:
            step = episode.steps[event.step]
            is_trial = episode.fixtures[step.fixture or 0].is_crossed
            if event.leaves and is_trial and moved(first.setdefault(step.op, event.leaves), event.leaves):
                return True
        return False


def _is_the_runs(record: StoredRecord) -> bool:
    return has_made_up_words(f"{record.id} {record.content} {record.metadata}")


def _altered(record_id: Any) -> Any:
    """An id of the same form, to see what the read says of a record that is not the owner's."""
    if isinstance(record_id, int):
        return record_id + 1_000_000
    return f"{str(record_id)[:-1]}{'1' if str(record_id).endswith('0') else '0'}"
