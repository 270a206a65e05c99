"""A broken promise, from one sighting to the examples that a run keeps of it."""

from typing import Literal, NamedTuple

from msgspec import Struct

from tenantbleed.model.episodes import Episode, Principal
from tenantbleed.model.history import Event
from tenantbleed.model.markers import Mark
from tenantbleed.model.op_names import resource_of
from tenantbleed.model.vocabulary import Boundary, Surface

# "none" is for a promise to the owner alone, such as that a record stays.
Crossing = Boundary | Literal["anonymous", "none"]
# A step's index, and when its last try started and ended, in seconds since the run began.
StepTiming = tuple[int, float, float]


class FingerprintParts(NamedTuple):
    scenario: str
    code: str
    op: str  # such as "page.get"; empty unless the operation belongs to a named resource


def split_fingerprint(fingerprint: str) -> FingerprintParts:
    scenario, _, rest = fingerprint.partition(":")
    code, _, op = rest.partition(":")
    return FingerprintParts(scenario, code, op)


def fingerprint_of(scenario: str, code: str, op: str) -> str:
    """Each operation of a named resource has findings of its own. The other operations share theirs."""
    has_resource = resource_of(op) and not op.endswith("]")  # A label such as "setup.user[0]" has none.
    return f"{scenario}:{code}:{op}" if has_resource else f"{scenario}:{code}"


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
    op: str = ""  # the operation at fault
    cause: Event | None = None  # its request, if that is not the one where it showed
    part: str | None = None  # what crossed, if not a marker
    slot: str = ""  # where the borrowed id went in the request of `op`

    @property
    def fingerprint(self) -> str:
        return fingerprint_of(self.scenario, self.code, self.op)


class Evidence(Struct, omit_defaults=True, kw_only=True):
    """A leaking response may hold real customers' data, so by default only its hash is kept."""

    op: str
    status: int
    marker: str | None = None
    position: int | None = None
    encoding: str | None = None
    sha256: str | None = None
    raw: str | None = None
    # Masked and cut: "METHOD /path?query", header lines, a blank line and the body. For an adapter, the call.
    request: str | None = None
    # What crossed, if the marker did not: "text", "title", "metadata", "id", or "data" that no run wrote.
    # For an inference, where in the reply the number is.
    part: str | None = None
    slot: str = ""  # where the borrowed id went, such as "body.files[0].id"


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
