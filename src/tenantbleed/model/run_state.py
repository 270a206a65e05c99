"""All that is known of a run. It is saved as the run goes, and every report is a function of it."""

from typing import Literal

from msgspec import Struct, field

from tenantbleed.model.brief import Brief
from tenantbleed.model.recovery import Recovery
from tenantbleed.model.replay_file import ReplayFile
from tenantbleed.model.tally import Tally

STATE_FORMAT = 1

RunPhase = Literal["starting", "sweep", "standing", "load", "cleanup", "confirm", "done"]


class Moment(Struct, kw_only=True):
    """One slice of the run's timeline."""

    at: float  # its end, in seconds since the run began
    seconds: float
    phase: RunPhase
    requests: int
    errors: int
    leaks: int
    p50_ms: float
    p99_ms: float


class RunState(Struct, kw_only=True):
    format: int
    seed: int
    started_at: str  # RFC 3339
    brief: Brief
    recovery: Recovery
    plan_path: str | None = None  # as it was given, so that rebuilt reports still point at it
    phase: RunPhase = "starting"
    elapsed: float = 0.0
    seconds_left: float | None = None  # until the end of clean-up, once latency has been measured
    load_seconds: float = 0.0
    load_requests: int = 0
    stopped: str | None = None  # why the run ended before its work did
    guard_tripped: str | None = None
    workers_alive: int = 0
    workers_lost: int = 0
    tally: Tally = field(default_factory=Tally)
    timeline: list[Moment] = []
    replays: dict[str, ReplayFile] = {}  # by fingerprint
    unscripted: dict[str, str] = {}  # by fingerprint: why it has no curl script
    commands: dict[str, list[str]] = {}  # by fingerprint: the steps of a finding with no script, for curl
    warnings: list[str] = []

    @property
    def complete(self) -> bool:
        return self.phase == "done" and self.stopped is None
