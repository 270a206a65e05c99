"""Which of an episode's fixtures a reply shows, record by record, for the lifecycle checks."""

import re
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from tenantbleed.model.documents import JsonPath, leaves
from tenantbleed.model.episodes import Step
from tenantbleed.model.history import Event, Shown, StoredRecord
from tenantbleed.model.markers import CANARY, Mark
from tenantbleed.model.reply import Reply
from tenantbleed.plan.abilities import Traits
from tenantbleed.schedule.binding import Binding
from tenantbleed.schedule.wording import pieces_of

_DELETED = re.compile(r"(?i)delet|trash|remov|discard|archiv|tombston|hidden|inactive|disabled")
_ALIVE = re.compile(r"(?i)active|live$|enabled|visible")


def _says_deleted(name: str, value: Any) -> bool:
    """As `deleted_at: "2030-01-01"`, `status: "trashed"` and `active: false` do."""
    if not value:
        return value is not None and bool(_ALIVE.search(name))
    return bool(_DELETED.search(name) or (str(value).isidentifier() and _DELETED.search(str(value))))


def _item_of(path: JsonPath) -> JsonPath:
    """The outermost item of a list that holds a value, or else the document, which `path` starts with."""
    return path[: next((place + 1 for place, key in enumerate(path) if place and isinstance(key, int)), 1)]


class Sightings:
    def __init__(
        self, marks_in: Callable[[str], list[Mark]], binding: Binding, id_of: Callable[[int], Any]
    ) -> None:
        self._marks_in, self._binding, self._id_of = marks_in, binding, id_of
        self._flags: dict[str, set[tuple[JsonPath, str]]] = {}  # by read: those of a live record

    @property
    def _revisions(self) -> dict[int | None, int | None]:
        """The steps change when a second look repeats them on fresh records."""
        return {s.fixture: s.carries for s in self._binding.episode.steps if s.expect == "revise"}

    def in_records(self, records: list[StoredRecord], event: Event) -> list[Shown]:
        scanned = self._scanned(event)
        found = []
        for record in records if scanned else ():
            if record.content is None:
                # The plan extracts no text, so the marker may be anywhere in the reply.
                held = [f for f in scanned if self._is_original(f, record) or self._is_unplaced(f, records)]
            else:
                held = self._held(record, scanned)
            # A record that tells what its value used to be is the new version.
            found += [self._sighting(f, record) for f in held if self._revisions.get(f) not in held]
        return found

    def heed_flags(self, step: Step, op: Traits, reply: Reply, event: Event) -> None:
        """A deleted record may rightly still show, if one of its fields now says so and did not before."""
        shown = event.sightings or []
        if step.expect == "find" and any(seen.fixture == step.fixture for seen in shown):
            self._flags[op.name] = self._flags_of(step.fixture or 0, reply)
        elif step.expect == "gone" and (before := self._flags.get(op.name)) is not None:
            versions = (step.fixture, self._revisions.get(step.fixture))
            for place, seen in enumerate(shown):
                if seen.fixture in versions and self._flags_of(seen.fixture, reply) - before:
                    shown[place] = replace(seen, record=replace(seen.record, active=False))

    def _flags_of(self, fixture: int, reply: Reply) -> set[tuple[JsonPath, str]]:
        """The fields that say "deleted", in the part of the reply that holds the fixture."""
        token, values = self._binding.token(fixture), list(leaves(reply.documents()))
        items = {_item_of(path) for path, value in values if isinstance(value, str) and token in value}
        return {
            (path[len(item) :], str(value))
            for path, value in values
            if (item := _item_of(path)) in items and _says_deleted(str(path[-1]), value)
        }

    def in_text(self, event: Event) -> list[Shown]:
        return [Shown(fixture) for fixture in self._scanned(event)]

    def in_answer(self, answer: str, event: Event) -> list[Shown]:
        """A note has no whole marker, so it shows by any piece that is quoted."""
        binding, said = self._binding, event.answer or ()
        return [
            Shown(fixture)
            for fixture, mark in enumerate(binding.marks)
            if mark in said
            or (mark.kind == CANARY and any(piece in answer for piece in pieces_of(binding.token(fixture))))
        ]

    def _scanned(self, event: Event) -> list[int]:
        return [fixture for fixture, mark in enumerate(self._binding.marks) if mark in event.marks]

    def _held(self, record: StoredRecord, scanned: list[int]) -> list[int]:
        marks = self._marks_in(record.content or "")
        held = [fixture for fixture in scanned if self._binding.marks[fixture] in marks]
        if held or not record.metadata:
            return held
        marks = self._marks_in(str(record.metadata))
        return [fixture for fixture in scanned if self._binding.marks[fixture] in marks]

    def _is_original(self, fixture: int, record: StoredRecord) -> bool:
        return record.id is not None and str(record.id) == str(self._id_of(fixture))

    def _is_unplaced(self, fixture: int, records: list[StoredRecord]) -> bool:
        """No record is likelier than another to hold it: none has its id, and none is history."""
        return not any(record.active is False or self._is_original(fixture, record) for record in records)

    def _sighting(self, fixture: int, record: StoredRecord) -> Shown:
        binding, metadata = self._binding, record.metadata or {}
        described = binding.episode.fixtures[fixture]
        written, owner = binding.topic(described.topic).metadata(), binding.identities[described.owner]
        return Shown(
            fixture,
            record,
            original=self._is_original(fixture, record),
            written=tuple(key for key, value in written.items() if metadata.get(key) == value),
            naming=tuple(key for key, value in metadata.items() if value in (owner.tenant, owner.user)),
        )
