"""`report.json`. Fields may be added within a format; none is renamed or taken away."""

from typing import Any, Literal

from msgspec import Struct

from tenantbleed.model.findings import Crossing, Evidence
from tenantbleed.model.replay_file import ReplayFile, Reproduction
from tenantbleed.model.run_state import Moment
from tenantbleed.model.vocabulary import Boundary, Severity, Surface, Verdict

REPORT_FORMAT = 1

RouteState = Literal["held", "leaked", "not tested", "public"]


class Totals(Struct, kw_only=True):
    episodes: int = 0
    requests: int = 0
    errors: int = 0
    dropped: int = 0
    probes: int = 0
    controlled_probes: int = 0


class Latency(Struct, kw_only=True):
    count: int = 0
    p50_ms: float = 0.0
    p90_ms: float = 0.0
    p99_ms: float = 0.0
    max_ms: float = 0.0


class ScenarioResult(Struct, kw_only=True):
    id: str
    version: int
    verdict: Verdict
    reason: str | None = None  # for anything but PASS and FAIL
    storage: Verdict | None = None  # from every operation but `ask`; None if it used none
    agent: Verdict | None = None  # from `ask`
    episodes: dict[str, int] = {}  # by verdict
    probes: int = 0
    controlled_probes: int = 0
    interleavings: dict[str, int] = {}  # controlled probes
    not_tested: list[str] = []
    measures: dict[str, Latency] = {}


class Finding(Struct, kw_only=True):
    fingerprint: str
    scenario: str
    severity: Severity
    boundary: Crossing
    surfaces: list[Surface]
    count: int
    replay: str | None = None  # relative to the run directory
    script: str | None = None  # a curl script, where order alone is enough
    no_script: str = ""  # why there is none
    commands: list[str] = []  # where there is no script: its steps as curl commands, with comments
    title: str = ""
    expected: str = ""
    observed: str = ""
    owner: str = ""
    reader: str = ""
    ops: list[str] = []
    routes: list[str] = []  # of its operations, such as "GET /pages/{id}"
    slot: str = ""  # where the borrowed id went, such as "body.files[0].id"
    known_ops: list[str] = []  # those of its operations that the plan accepts
    first_seen: float = 0.0  # seconds since the run began
    last_seen: float = 0.0
    requests_to_first: int = 0
    phase: str = ""  # of its best example
    evidence: list[Evidence] = []
    reproduces: Reproduction | None = None
    trigger: ReplayFile | None = None  # the replay file's steps, without any background load
    background: int = 0  # episodes in flight that the replay needs
    cause: str = ""  # a short name for what its own shrunk steps show; empty if nothing was established
    hypothesis: str = ""
    remedy: str = ""
    limits: str = ""
    same_as: str | None = None  # an earlier finding whose own shrunk steps show the same cause
    known: str | None = None  # the plan's reason for accepting it, on every one of its operations


class Coverage(Struct, kw_only=True):
    boundary: Crossing
    surface: Surface
    controlled_probes: int = 0
    leaks: int = 0


class RouteResult(Struct, kw_only=True):
    route: str
    state: RouteState
    probes: int = 0  # controlled ones
    reason: str = ""  # why it was not tested
    out_of_scope: Literal["", "withheld", "forbidden", "unchosen"] = ""  # why coverage does not count it
    key: str = ""  # the same in every run, however the plan spells the route
    described: bool = False  # whether target.openapi has it
    ops: list[str] = []
    boundaries: dict[str, int] = {}  # controlled probes, by the boundary that they crossed
    leaked: list[str] = []  # the boundaries that its findings crossed


class OverlapResult(Struct, kw_only=True):
    tried: int = 0
    achieved: int = 0
    misses: dict[str, int] = {}  # by cause


class Unscoped(Struct, kw_only=True):
    """An operation that crossed a boundary for which its request has no filter."""

    op: str
    boundary: Boundary
    count: int


class ThresholdResult(Struct, kw_only=True):
    name: str  # "search.p99" in milliseconds, "error_rate", or "routes", whose limit is the least
    limit: float
    observed: float | None  # None if nothing was measured, which breaks it
    broken: bool


class Cleanup(Struct, kw_only=True):
    remaining: int = 0
    records: list[str] = []  # the first of them, in words


class LoadResult(Struct, kw_only=True):
    seconds: float = 0.0
    requests: int = 0
    rate: float = 0.0
    start_lag: Latency | None = None


class Report(Struct, kw_only=True):
    format: int
    verdict: Verdict
    complete: bool = True
    exit_code: int = 0
    reasons: list[str] = []  # for anything but a plain PASS
    advice: str = ""  # for INCONCLUSIVE and ERROR: the one change most likely to help
    tool_version: str = ""
    seed: int = 0
    schedule_digest: str = ""
    started_at: str = ""
    seconds: float = 0.0
    target: str = ""
    environment: dict[str, str] = {}
    settings: dict[str, Any] = {}
    totals: Totals
    scenarios: list[ScenarioResult]
    findings: list[Finding]
    latency: dict[str, Latency] = {}
    first_token: dict[str, Latency] = {}
    errors: dict[str, dict[str, int]] = {}  # by operation, then cause
    load: LoadResult | None = None
    thresholds: list[ThresholdResult] = []
    isolates: list[Boundary] = []
    filtered: list[Boundary] = []  # only the caller's own filter enforces these
    unscoped: list[Unscoped] = []
    absent: list[Surface] = []
    coverage: list[Coverage] = []
    routes: list[RouteResult] = []
    overlaps: dict[str, OverlapResult] = {}
    disturbances: dict[str, int] = {}
    not_tested: list[str] = []
    warnings: list[str] = []
    timeline: list[Moment] = []
    cleanup: Cleanup
