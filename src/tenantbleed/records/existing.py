"""What an account held before the run, kept as hashes, and whether the run's requests move any of it."""

from collections import Counter
from collections.abc import Callable, Iterable
from math import inf
from typing import Any, NamedTuple

from tenantbleed.model.history import StoredRecord

_MOST_ROWS = 2000
_BEFORE_A_TRIAL = 0.1  # seconds for which a look can serve as the one before a change on trial
_BETWEEN_LOOKS, _SHARE_OF_TIME = 2.0, 0.05
_STRIKES_WHERE_BUSY = 3


class Moved(NamedTuple):
    missing: list[Any]  # ids; a list that shows only its first records may just have pushed them out
    changed: list[StoredRecord]
    is_shorter: bool  # than the list has been, so it has cut nothing off


class Doubt(NamedTuple):
    ops: list[str]  # that were on trial
    stored: int  # how many of the run's records the account had


class Existing:
    """The records of one resource that the run did not write, as one caller's list showed them."""

    def __init__(self, records: Iterable[StoredRecord], length: int = 0) -> None:
        kept = [record for record in records if record.id is not None][:_MOST_ROWS]
        self._hashes = {str(record.id): _hash(record) for record in kept}
        self._ids = {str(record.id): record.id for record in kept}
        self._longest = length
        self.listed: set[str] = set()  # the ids of every record in the latest list, the run's too
        self.is_intact = True  # that list had all the existing ones
        # A record that leaves a full list may have been evicted, or only pushed off its first page.
        self.doubt: Doubt | None = None
        self._is_cut_off = False

    def __contains__(self, record_id: Any) -> bool:
        return str(record_id) in self._ids

    def __len__(self) -> int:
        return len(self._hashes)

    def compare(self, shown: list[StoredRecord]) -> Moved:
        """A change is reported once. A record is reported as missing until it is dropped."""
        now = {str(record.id): _hash(record) for record in shown}
        changed = {key: now[key] for key, before in self._hashes.items() if now.get(key, before) != before}
        self._hashes |= changed
        self._longest = max(self._longest, len(shown))
        missing = [self._ids[key] for key in self._hashes if key not in now]
        self.listed, self.is_intact = set(now), not missing
        return Moved(missing, [each for each in shown if str(each.id) in changed], len(shown) < self._longest)

    def suspect(self, doubt: Doubt) -> None:
        """Records are missing from a full list. If it stays full with fewer of the run's, it is a page."""
        self._is_cut_off |= self.doubt is not None and doubt.stored < self.doubt.stored
        self.doubt = None if self._is_cut_off else self.doubt or doubt

    def drop(self, record_id: Any) -> None:
        """For a record that has gone, whose id may be given to one of the run's."""
        self._hashes.pop(str(record_id), None)
        self._ids.pop(str(record_id), None)


class Account:
    """When to look at an account's existing records, and whom to blame if some have moved.

    A change is *on trial* if it could be the first to do harm: an operation's first use, or a write that
    gives the account more of the run's records than ever, as a quota needs. Such changes go one at a time,
    each between two looks.
    """

    def __init__(self) -> None:
        self.views: dict[str, Existing] | None = None  # by resource, from the first look on
        self.on_trial: list[str] = []  # the operations of such changes since the last look
        self.is_unanswered: Callable[[], bool] = bool  # whether the latest of them is still in flight
        self.is_looking = False
        self.writes: list[Callable[[], bool]] = []  # for each recent write, whether it is still in flight
        self.stored = Counter[str]()  # by resource: the run's records
        self._most_stored = Counter[str]()
        self._looked_at = self._due_at = -inf
        self.is_busy = False  # records have moved with no change on trial, so someone else is at work
        self._strikes = 0

    @property
    def is_watched(self) -> bool:
        return self.views is None or any(self.views.values())

    @property
    def is_in_doubt(self) -> bool:
        return any(view.doubt for view in (self.views or {}).values())

    def had(self, resource: str, record_id: Any) -> bool:
        return record_id in (self.views or {}).get(resource, ())

    def is_full(self, resource: str, more: int = 1) -> bool:
        """Whether `more` records would be more than the run has had here at any look."""
        return self.stored[resource] + more > self._most_stored[resource]

    def needs_look(self, now: float, *, before_trial: bool) -> bool:
        is_old = before_trial and now - self._looked_at > _BEFORE_A_TRIAL
        return bool(self.on_trial) or self.is_in_doubt or is_old or now > self._due_at

    @property
    def would_blame(self) -> bool:
        """If records turn out to have moved since the last look."""
        return bool(self.on_trial) and self._strikes + 1 >= (_STRIKES_WHERE_BUSY if self.is_busy else 1)

    def note_others(self) -> None:
        """Records have moved while the run sent no change."""
        self.is_busy, self._strikes = True, 0

    def looked(self, began: float, ended: float, *, moved: bool) -> list[str]:
        """Gives the operations to blame for what has moved, if any."""
        tried, self.on_trial = self.on_trial, []
        self._looked_at = ended
        self._due_at = ended + max(_BETWEEN_LOOKS, (ended - began) / _SHARE_OF_TIME)
        if tried:
            self._strikes = self._strikes + 1 if moved else 0
        self._most_stored |= self.stored  # only now, since a delete may have made room for the write on trial
        if moved:
            self._most_stored = self.stored.copy()  # so the next writes are on trial
            self.is_busy |= not tried
        return tried if self._strikes >= (_STRIKES_WHERE_BUSY if self.is_busy else 1) else []


def _hash(record: StoredRecord) -> int:
    return hash((record.content, record.active))
