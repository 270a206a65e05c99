"""Everything that a run counts. Workers send what is new; the coordinator adds it up."""

from msgspec import Struct, field

from tenantbleed.model.findings import Crossing, Example
from tenantbleed.model.histogram import Histogram

DIGEST_MODULUS = 1 << 256
MOST_EXAMPLES = 4
MOST_KEYS = 256  # of any one counter
OTHER = "other"

Counts = dict[str, int]


def count(counts: Counts, key: str, amount: int = 1) -> None:
    if key not in counts and len(counts) >= MOST_KEYS:
        key = OTHER
    counts[key] = counts.get(key, 0) + amount


def _add(counts: Counts, more: Counts) -> None:
    for key, amount in more.items():
        count(counts, key, amount)


class OpTally(Struct, omit_defaults=True):
    requests: int = 0
    errors: Counts = {}  # by cause; never expected refusals or deliberate disturbances
    latency: Histogram = field(default_factory=Histogram)
    first_token: Histogram = field(default_factory=Histogram)

    def add(self, other: "OpTally") -> None:
        self.requests += other.requests
        _add(self.errors, other.errors)
        self.latency.add(other.latency)
        self.first_token.add(other.first_token)


class ScenarioTally(Struct, omit_defaults=True):
    verdicts: Counts = {}  # of its episodes
    probes: int = 0
    controlled: Counts = {}  # probes, by "BOUNDARY OP"
    interleavings: Counts = {}  # controlled probes, by their episode's interleaving
    failed_controls: Counts = {}  # by operation
    reasons: Counts = {}  # why episodes proved nothing
    untested: Counts = {}  # variants that the service rejected
    measures: dict[str, Histogram] = {}  # such as how long deletes took to show

    def add(self, other: "ScenarioTally") -> None:
        self.probes += other.probes
        for name in ("verdicts", "controlled", "interleavings", "failed_controls", "reasons", "untested"):
            _add(getattr(self, name), getattr(other, name))
        for name, measure in other.measures.items():
            self.measures.setdefault(name, Histogram()).add(measure)


def _is_luck(example: Example) -> bool:
    """A race that came before its episode forced anything was with a stranger, and will not replay."""
    episode = example.episode
    forced = episode.quiet and any(s.overlap or s.disturbance for s in episode.steps[: example.step + 1])
    return episode.scenario == "context-bleed" and not forced


class FindingTally(Struct, omit_defaults=True):
    boundary: Crossing
    first_seen: float  # seconds since the run began
    last_seen: float
    count: int = 0  # of responses
    requests_before: int = 0  # how many its worker had sent when it first showed
    surfaces: Counts = {}
    ops: Counts = {}
    examples: list[Example] = []

    def add(self, other: "FindingTally") -> None:
        if other.first_seen < self.first_seen:
            self.first_seen, self.requests_before = other.first_seen, other.requests_before
        self.last_seen = max(self.last_seen, other.last_seen)
        self.count += other.count
        _add(self.surfaces, other.surfaces)
        _add(self.ops, other.ops)
        # A leak within one episode replays best; after that the earliest, as damage may outlive its cause.
        ranked = sorted(
            self.examples + other.examples, key=lambda e: (e.source is not None, _is_luck(e), e.at)
        )
        self.examples = ranked[:MOST_EXAMPLES]


class Tally(Struct, omit_defaults=True):
    episodes: int = 0
    digest: str = "0"  # the sum of the episodes' hashes, in hex: order cannot change it
    dropped: int = 0  # episode starts that an open load could not make in time
    answered: int = 0  # requests that ended ok
    ops: dict[str, OpTally] = {}
    scenarios: dict[str, ScenarioTally] = {}
    findings: dict[str, FindingTally] = {}  # by fingerprint
    overlaps_tried: Counts = {}  # by interleaving
    overlaps_achieved: Counts = {}
    overlap_misses: Counts = {}  # by "INTERLEAVING: why"
    disturbances: Counts = {}
    unscoped: Counts = {}  # responses that crossed where their request has no filter, by "BOUNDARY OP"
    start_lag: Histogram = field(default_factory=Histogram)

    @property
    def requests(self) -> int:
        return sum(op.requests for op in self.ops.values())

    @property
    def errors(self) -> int:
        return sum(sum(op.errors.values()) for op in self.ops.values())

    @property
    def leaks(self) -> int:
        return sum(finding.count for finding in self.findings.values())

    def add(self, other: "Tally") -> None:
        self.episodes += other.episodes
        self.digest = f"{(int(self.digest, 16) + int(other.digest, 16)) % DIGEST_MODULUS:x}"
        self.dropped += other.dropped
        self.answered += other.answered
        self.start_lag.add(other.start_lag)
        for name in ("overlaps_tried", "overlaps_achieved", "overlap_misses", "disturbances", "unscoped"):
            _add(getattr(self, name), getattr(other, name))
        for name, op in other.ops.items():
            self.ops.setdefault(name, OpTally()).add(op)
        for name, scenario in other.scenarios.items():
            self.scenarios.setdefault(name, ScenarioTally()).add(scenario)
        for name, new in other.findings.items():
            blank = FindingTally(new.boundary, new.first_seen, new.last_seen, 0, new.requests_before)
            self.findings.setdefault(name, blank).add(new)
