"""Tells the run's own text in a reply from anyone else's."""

from collections.abc import Callable, Iterator
from functools import partial

from tenantbleed.engine.request import StepRequest
from tenantbleed.engine.session import Session
from tenantbleed.model.documents import leaves
from tenantbleed.model.markers import REQUEST, Mark
from tenantbleed.records.contents import counts_in
from tenantbleed.records.holding import Holding, holding
from tenantbleed.records.record import Record
from tenantbleed.schedule.binding import Binding
from tenantbleed.schedule.wording import foreign_words


class Texts:
    """For one episode's records."""

    def __init__(self, session: Session, binding: Binding) -> None:
        self._session, self._abilities, self._binding = session, session.abilities, binding
        self._safety = session.safety
        self.is_ours: Callable[[Record, str], bool] | None = None  # in place of `_has_own_text`

    def holding(self, request: StepRequest, record: Record, written: str, *, is_owner: bool) -> Holding:
        """What a read says of a record's id. `written` was sent in place of the fixtures' own text."""
        by_id = request.op.by_id
        held = holding(
            request.reply,
            record.id,
            by_id=by_id,
            anywhere=record.is_new and is_owner and (by_id or self._fits_its_id(request, record)),
            is_ours=partial(self.is_ours or self._has_own_text, record),
            foreign_words=partial(foreign_words, written=" ".join([written, *self._own_words(record)])),
            is_usual=partial(self._is_usual, request.step.actor, record),
            question=request.values["query"] if request.op.by_query else "",
        )
        return Holding.OURS if is_owner and self._needs_no_text(request, record, held) else held

    def counts(self, request: StepRequest, record: Record) -> dict[str, int]:
        return counts_in(request.reply.documents(), partial(self.is_ours or self._has_own_text, record))

    def _fits_its_id(self, request: StepRequest, record: Record) -> bool:
        """Whether the run's text in a list or a search speaks for the id, if no listed record has that id.

        Hits may have ids of their own, or none. But a write's reply may have given another record's id.
        """
        resource, reply = request.op.resource, request.reply
        if self._safety.ids_of(resource).is_unique(record.id) or record.id is None:
            return True
        has_no_ids = all(each.id is None for each in reply.records() or ())
        if has_no_ids and not self._abilities.of(resource).witnesses[0].by_id:
            return True
        return any(str(value) == str(record.id) for _, value in leaves(reply.documents()))

    def _needs_no_text(self, request: StepRequest, record: Record, held: Holding) -> bool:
        """Whether a record that shows none of the run's text is the run's all the same."""
        op, event = request.op, request.event
        is_there = held > Holding.OURS or (held is Holding.UNKNOWN and op.by_id and event.outcome == "ok")
        if not is_there:
            return False
        if not self._safety.has_text(op.resource):
            return (
                record.is_new
                or self._safety.disposable
                or self._safety.ids_of(op.resource).is_unique(record.id)
            )
        if held is Holding.BLANK and record.may_be_blank:
            return record.is_new
        return record.is_new and held in (Holding.BLANK, Holding.ANOTHER) and self._is_reworded()

    def _is_reworded(self) -> bool:
        return self._safety.disposable and self._abilities.plan.target.rewords

    def _is_usual(self, actor: int, record: Record, words: frozenset[str], text: str) -> bool:
        additions, user = self._safety.additions, self._binding.users[actor]
        if self._is_reworded() or words in additions.usual:
            return True
        # A store may give each merge a new id, but the text then has an earlier write's marker too.
        record.has_grown = len(self._markers_in(text)) > 1
        return not record.has_grown and additions.are_usual(words, user, record.id)

    def _markers_in(self, text: str) -> list[Mark]:
        return [m for m in self._session.scanner.marks(text.encode(errors="replace")) if m.kind != REQUEST]

    def _has_own_text(self, record: Record, text: str) -> bool:
        """By its marker, or where that was lost by its topic. A twin has the same topic."""
        binding = self._binding
        if marks := self._markers_in(text):
            return any(binding.marks[fixture] in marks for fixture in record.fixtures)
        lowered = text.lower()
        if named := {f for (f, _), word in binding.sent_words.items() if word.decode() in lowered}:
            return not named.isdisjoint(record.fixtures)
        return any(word in lowered for f in record.fixtures for word in binding.topic_of(f).words)

    def _own_words(self, record: Record) -> Iterator[str]:
        binding = self._binding
        yield from map(binding.content, record.fixtures)
        yield self._abilities.of(binding.episode.fixtures[record.fixtures[0]].resource).fixed_text
        yield from binding.users[binding.episode.fixtures[record.fixtures[0]].owner]
