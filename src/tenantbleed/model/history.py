"""What happened in one running of an episode. The judge reads nothing else."""

from typing import Any

from msgspec import Struct

from tenantbleed.model.episodes import Episode, Interleaving
from tenantbleed.model.markers import Mark
from tenantbleed.model.vocabulary import Outcome


class StoredRecord(Struct, frozen=True):
    id: Any = None  # as the service gave it: a number stays a number
    content: str | None = None
    metadata: dict[str, Any] | None = None
    active: bool | None = None


class Event(Struct):
    """One try at a step, with all its pages. A polled or retried step has several; a skipped one has none."""

    step: int
    outcome: Outcome
    status: int
    started: float  # seconds on the worker's clock, before the first byte left
    ended: float
    marks: list[Mark]
    problem: str = ""
    found: bool = False  # the step's fixture showed as a live record, or in the answer
    overwritten: bool = False  # what a neighbour tried to write showed in its place
    whole: bool = True  # every byte of every page was scanned
    vouched: bool = False  # the caller's credentials had been seen to work
    size: int = 0  # how many records came back, where the step needs to know
    reply_id: str | None = None
    records: list[StoredRecord] | None = None  # for the steps that compare them
    answer: list[Mark] | None = None  # the markers in an agent's own words
    texts: list[bytes] | None = None  # kept for evidence, only if a marker was not the caller's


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


class Leftover(Struct, omit_defaults=True):
    """An episode that may have left records, and what is known of them, by fixture."""

    serial: int
    fixtures: list[int] | None = None  # None: any of them
    ids: dict[int, Any] = {}
    captures: dict[int, dict[str, Any]] = {}
