"""A broken promise, from one sighting to the examples that a run keeps of it."""

from typing import Literal

from msgspec import Struct

from tenantbleed.model.episodes import Episode, Principal
from tenantbleed.model.history import Event
from tenantbleed.model.markers import Mark
from tenantbleed.model.vocabulary import Boundary, Surface

# "none" is for a promise to the owner alone, such as that a record stays.
Crossing = Boundary | Literal["anonymous", "none"]
# A step's index, and when its last try started and ended, in seconds since the run began.
StepTiming = tuple[int, float, float]


class Violation(Struct):
    scenario: str
    code: str
    boundary: Crossing
    surfaces: tuple[Surface, ...]
    event: Event  # where it showed
    owner: Principal
    reader: Principal | None  # None is an anonymous caller; for a change, whoever made it
    mark: Mark | None = None  # the marker that crossed
    fixture: int | None = None  # this episode's fixture that it concerns

    @property
    def fingerprint(self) -> str:
        return f"{self.scenario}:{self.code}"


class Evidence(Struct, omit_defaults=True, kw_only=True):
    """A leaking response may hold real customers' data, so by default only its hash is kept."""

    op: str
    status: int
    marker: str | None = None
    position: int | None = None
    encoding: str | None = None
    sha256: str | None = None
    raw: str | None = None


class Example(Struct, omit_defaults=True, kw_only=True):
    """One violation, with what it takes to build a replay file."""

    serial: int
    episode: Episode
    step: int
    at: float  # seconds since the run began
    owner: str  # ids as they were sent
    reader: str
    evidence: Evidence
    timings: list[StepTiming] = []
    source: int | None = None  # the serial that the marker came from, if another
    source_timings: list[StepTiming] = []
    bystander: int | None = None  # for a standing record: an episode of its owner's that was in flight
    bystander_timings: list[StepTiming] = []
