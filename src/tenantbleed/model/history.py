"""What happened in one running of an episode. The judge reads nothing else."""

from typing import Any, Literal

from msgspec import Struct

from tenantbleed.model.episodes import Episode, Interleaving
from tenantbleed.model.markers import Mark
from tenantbleed.model.problems import Problem
from tenantbleed.model.vocabulary import Outcome


class StoredRecord(Struct, frozen=True):
    id: Any = None  # as the service gave it: a number stays a number
    content: str | None = None
    metadata: dict[str, Any] | None = None
    active: bool | None = None


class Shown(Struct, frozen=True):
    """A record that holds one of the episode's fixtures."""

    fixture: int
    record: StoredRecord = StoredRecord()  # blank where the plan extracts no records
    original: bool = False  # it has the id that the write gave
    written: tuple[str, ...] = ()  # the metadata keys that have the value that we wrote
    naming: tuple[str, ...] = ()  # the metadata keys whose value is the owner's tenant or user id

    @property
    def live(self) -> bool:
        return self.record.active is not False


class Excerpt(Struct, frozen=True):
    """A reply's text, or the part around a marker if the whole is too large to keep."""

    data: bytes
    offset: int = 0
    sha256: str | None = None  # of the whole, where this is only a part


# "ours" has words that the run made up, "id" is too long to guess, and a "choice" may be one of a few.
# A "count" is a whole number other than 0, which is what a refusal would give.
LeafKind = Literal["ours", "id", "name", "text", "choice", "fraction", "count", "plain"]


class Leaf(Struct, frozen=True):
    """Hashes of one value in a reply."""

    path: int
    exact: int  # of the path and the value
    masked: int | None  # the same without the ids that the request sent; None if it is a mere echo of them
    kind: LeafKind


View = frozenset[Leaf]  # what a read returned


class Event(Struct, gc=False):
    """One try at a step, with all its pages. A polled or retried step has several; a skipped one has none."""

    step: int
    outcome: Outcome
    problem: Problem
    started: float  # seconds on the worker's clock, before the first byte left
    ended: float
    marks: list[Mark]
    label: str = ""  # the problem as reports word it
    code: int = 0  # the protocol's own number, to be shown as evidence
    found: bool = False  # the step's fixture showed as a live record, or in the answer
    overwritten: bool = False  # what a neighbour tried to write showed in its place
    reworded: bool = False  # a record on its topic showed, with neither its marker nor its word
    whole: bool = True  # every byte of every page was scanned
    is_authenticated: bool = False  # the caller's credentials had been seen to work
    has_worked: bool = False  # it did not work, though its operation had before
    size: int = 0  # how many records came back, where the step needs to know
    reply_id: str | None = None
    record_id: str | None = None  # of a write that was made to collide
    job: dict[str, Any] | None = None  # likewise, what it captured to poll by
    records: list[StoredRecord] | None = None  # for the steps that compare them
    answer: list[Mark] | None = None  # the markers in an agent's own words
    texts: list[Excerpt] | None = None  # kept for evidence, only if a marker should not have been there
    request: object = None  # what was sent; str() shows it, with credentials' headers masked
    parts: dict[Mark, str] | None = None  # the marks that showed only by a part of their record, and which
    leaves: View | None = None  # only for a step that compares
    numbers: dict[str, int] | None = None  # for a step that `infers`
    follows: str | None = None  # the number that followed the owner; empty if none did, despite a control
    is_later_page: bool = False
    capped: bool = False  # its pages had not ended by target.max_pages
    sightings: list[Shown] | None = None  # only in an episode with lifecycle steps


class Overlap(Struct, frozen=True):
    interleaving: Interleaving
    miss: str = ""  # why it did not take effect


class History(Struct):
    episode: Episode
    serial: int
    events: list[Event]
    overlaps: list[Overlap]
    doubtful: set[int]  # fixtures that may be stored although no reply said so, or stored twice
    outage: bool = False  # the target could not be reached at some point
    cut: bool = False  # the run was stopping, so steps were left out
    crowded: bool = False  # it ran under load
    left_out: dict[int, str] = {}  # by step: why it could not safely be sent
    explained: dict[int, str] = {}  # by step: why what it showed is not the service's fault, on a second look
