"""Everything that a run counts. Workers send what is new; the coordinator adds it up."""

from collections.abc import Collection

from msgspec import Struct, field

from tenantbleed.model.findings import Crossing, Example
from tenantbleed.model.histogram import Histogram
from tenantbleed.model.obligations import Entry, furthest
from tenantbleed.model.vocabulary import BETWEEN_EPISODES

DIGEST_MODULUS = 1 << 256
MOST_EXAMPLES = 4  # of one finding, or one for each of its operations if that is more
MOST_KEYS = 8192  # of any one counter: enough for 1,000 routes across every boundary
MANY_FINDINGS = 64  # Past this many, a finding keeps just one example for each of its operations.
OTHER = "other"

Counts = dict[str, int]


def count(counts: Counts, key: str, amount: int = 1) -> None:
    if key not in counts and len(counts) >= MOST_KEYS:
        key = OTHER
    counts[key] = counts.get(key, 0) + amount


def _add(total: Struct, more: Struct, *, but: tuple[str, ...] = ()) -> None:
    """Adds each number, counter and histogram of `more` to the same field of `total`."""
    for name in total.__struct_fields__:
        mine, theirs = getattr(total, name), getattr(more, name)
        if name in but or not theirs:
            continue
        if isinstance(mine, int):
            setattr(total, name, mine + theirs)
        elif isinstance(mine, dict):
            for key, amount in theirs.items():
                count(mine, key, amount)
        else:
            mine.add(theirs)


class OpTally(Struct, omit_defaults=True):
    requests: int = 0
    errors: Counts = {}  # by cause; never expected refusals or deliberate disturbances
    latency: Histogram = field(default_factory=Histogram)
    first_token: Histogram = field(default_factory=Histogram)

    def add(self, other: "OpTally") -> None:
        _add(self, other)


class ScenarioTally(Struct, omit_defaults=True):
    verdicts: Counts = {}  # of its episodes
    probes: int = 0
    controlled: Counts = {}  # the tries that held, by their obligation's key
    gaps: dict[str, Entry] = {}  # by key too: the furthest that any other try got
    interleavings: Counts = {}  # controlled probes, by their episode's interleaving
    failed_controls: Counts = {}  # by operation
    reasons: Counts = {}  # why episodes proved nothing
    untested: Counts = {}  # what the sweep could not test, in words
    measures: dict[str, Histogram] = {}  # such as how long deletes took to show
    writes: Counts = {}  # of the records that were kept from a neighbour, by their obligation's key
    advice: Counts = {}  # the change that might help, for each episode that proved nothing
    unread: Counts = {}  # replies that were too large or could not be decoded, by the advice
    excused: Counts = {}  # skipped episodes of the sweep, by their interleaving

    def add(self, other: "ScenarioTally") -> None:
        _add(self, other, but=("measures", "gaps"))
        for key, entry in other.gaps.items():
            self.gaps[key] = furthest(self.gaps.get(key), entry)
        for name, measure in other.measures.items():
            self.measures.setdefault(name, Histogram()).add(measure)


def _is_luck(example: Example) -> bool:
    """A leak seen before the episode forced any overlap came from other traffic, so it will not replay."""
    episode = example.episode
    forced = episode.quiet and any(s.overlap or s.disturbance for s in episode.steps[: example.step + 1])
    return episode.scenario == BETWEEN_EPISODES and not forced


class FindingTally(Struct, omit_defaults=True):
    boundary: Crossing
    first_seen: float  # seconds since the run began
    last_seen: float
    count: int = 0  # of responses
    requests_before: int = 0  # how many its worker had sent when it first showed
    surfaces: Counts = {}
    ops: Counts = {}
    examples: list[Example] = []

    def add(self, other: "FindingTally", most_examples: int = MOST_EXAMPLES) -> None:
        if other.first_seen < self.first_seen:
            self.first_seen, self.requests_before = other.first_seen, other.requests_before
        self.last_seen = max(self.last_seen, other.last_seen)
        _add(self, other, but=("boundary", "first_seen", "last_seen", "requests_before", "examples"))
        # A leak within one episode replays best. Then prefer the earliest: later ones may be its aftermath.
        ranked = sorted(
            self.examples + other.examples,
            key=lambda e: (e.episode.phase in ("cleanup", "access"), e.source is not None, _is_luck(e), e.at),
        )
        # The plan may accept some operations and not others, so each keeps its best example of each slot.
        best = {(e.evidence.op, e.evidence.slot): place for place, e in reversed(list(enumerate(ranked)))}
        kept = set(best.values())
        spare = [place for place in range(len(ranked)) if place not in kept]
        kept.update(spare[: max(most_examples - len(kept), 0)])
        self.examples = [ranked[place] for place in sorted(kept)]

    def examples_of(self, ops: Collection[str]) -> list[Example]:
        """The examples of these operations, or all of them if those have none."""
        return [example for example in self.examples if example.evidence.op in ops] or self.examples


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
    warnings: Counts = {}  # what the engine has to tell the user, and how often it happened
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
        _add(self, other, but=("digest", "ops", "scenarios", "findings"))
        self.digest = f"{(int(self.digest, 16) + int(other.digest, 16)) % DIGEST_MODULUS:x}"
        for name, op in other.ops.items():
            self.ops.setdefault(name, OpTally()).add(op)
        for name, scenario in other.scenarios.items():
            self.scenarios.setdefault(name, ScenarioTally()).add(scenario)
        for name, new in other.findings.items():
            blank = FindingTally(new.boundary, new.first_seen, new.last_seen, 0, new.requests_before)
            most = MOST_EXAMPLES if len(self.findings) <= MANY_FINDINGS else 1
            self.findings.setdefault(name, blank).add(new, most)
