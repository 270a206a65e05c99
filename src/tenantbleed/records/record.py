"""One record that the run has written, and the states through which it goes."""

from dataclasses import dataclass, field
from enum import Enum, auto
from math import inf
from typing import Any

from tenantbleed.records.holding import Holding


class State(Enum):
    PENDING = auto()  # a write's reply gave the id, and no read has borne that out
    OURS = auto()  # a read showed the run's text under the id, and no other text
    DOUBTFUL = auto()  # the id may have been freed since, and given to another record
    MERGED = auto()  # the record has someone else's text beside the run's
    FOREIGN = auto()  # the id names a record that was there before the run
    GONE = auto()  # its owner's delete, or its parent's, was accepted


class Seen(Enum):
    """What can happen to a record, apart from being read."""

    WRITTEN = auto()
    SENT_CHANGE = auto()  # a request went out that may have removed the record
    DELETED = auto()
    EXISTED = auto()  # the id is among those that the account held at the start


_ANY_TIME = {Seen.DELETED: State.GONE, Seen.EXISTED: State.FOREIGN, Holding.MERGED: State.MERGED}
# What is not listed leaves the state as it is.
_TRANSITIONS: dict[State, dict[Any, State]] = {
    State.PENDING: {
        **_ANY_TIME,
        Holding.OURS: State.OURS,
        Holding.ANOTHER: State.DOUBTFUL,
        Seen.SENT_CHANGE: State.DOUBTFUL,
    },
    State.OURS: {
        **_ANY_TIME,
        Holding.NOTHING: State.DOUBTFUL,
        Holding.BLANK: State.DOUBTFUL,
        Holding.ANOTHER: State.DOUBTFUL,
        Seen.SENT_CHANGE: State.DOUBTFUL,
        Seen.WRITTEN: State.PENDING,
    },
    State.DOUBTFUL: {**_ANY_TIME, Holding.OURS: State.OURS, Seen.WRITTEN: State.PENDING},
    # The other text may turn out to be what the service adds to every record.
    State.MERGED: {**_ANY_TIME, Holding.OURS: State.OURS},
    State.FOREIGN: {},
    State.GONE: {Seen.WRITTEN: State.PENDING},
}


@dataclass(slots=True)
class Record:
    """A record that is made from a saved id starts as doubtful."""

    id: Any = None
    captures: dict[str, Any] = field(default_factory=dict)
    fixtures: list[int] = field(default_factory=list)  # whose text it has held
    state: State = State.DOUBTFUL
    last_holding: Holding = Holding.UNKNOWN  # what its owner's latest read showed
    written_at: float = -inf
    seen_at: float = -inf  # when a read last showed that the id names it
    settles_at: float = -inf  # a delete may take until then to show
    is_echoed: bool = False  # the write's reply had the run's text beside the id
    may_be_blank: bool = False  # its write was malformed
    has_grown: bool = False  # it holds several writes beside words that the run did not write
    first_counts: dict[str, int] = field(default_factory=dict)  # a parent's numbers, in its write's reply
    counts: dict[str, int] = field(default_factory=dict)  # and in its owner's latest read
    actions: int = 0  # the run's that have named it, each of which may have attached something
    holds_others: bool = False  # a parent that was left for what is in it

    @property
    def is_stored(self) -> bool:
        return self.state is not State.GONE

    @property
    def is_held(self) -> bool:
        """Nothing speaks against the id naming the run's record."""
        return self.state in (State.PENDING, State.OURS)

    @property
    def is_new(self) -> bool:
        """The id comes from this process's own write, and no delete has been sent since."""
        return self.written_at > -inf and self.settles_at == -inf

    @property
    def was_seen(self) -> bool:
        return self.seen_at > -inf

    def note(self, seen: Seen | Holding, at: float) -> None:
        """For a read, `at` is when it began. Until a delete has settled, a replica may show a freed id."""
        if isinstance(seen, Holding):
            self.last_holding = seen
        if seen is Holding.OURS:
            self.seen_at = at
            if at <= self.settles_at:
                return
        elif seen is Seen.WRITTEN:
            self.written_at = at
        self.state = _TRANSITIONS[self.state].get(seen, self.state)
