"""An episode is a small experiment as plain data. Its ids, topics and markers are bound when it runs."""

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Literal, NamedTuple, get_args

from msgspec import Struct

from tenantbleed.model.op_names import kind_of
from tenantbleed.model.vocabulary import BETWEEN_EPISODES, Scope

Interleaving = Literal["turns", "shuffle", "hold", "volley", "burst", "midstream"]
Disturbance = Literal[
    "abort", "malformed", "large-body", "shared-connection", "anonymous", "same-request-id", "resume"
]
Malformation = Literal["truncated", "wrong-type", "missing-field"]
Phase = Literal["sweep", "standing", "load", "replay", "cleanup", "access"]
Style = Literal["fact", "medium", "long", "prompt", "instruction", "alike"]
Place = Literal["both", "headers", "url-and-body"]
Shared = Literal["id", "uuid", "name", "bytes"]
Question = Literal["topic", "short", "medium", "long"]

Expectation = Literal[
    "store",  # the owner writes the fixture
    "find",  # the control: the owner reads until the fixture shows
    "probe",  # someone else reads, and must not get the fixture
    "keep",  # the owner reads a confirmed fixture again, and it must still be there
    "tamper",  # someone else sends a change that names a record of the fixture's lender
    "act",  # the caller sends a further change, such as an action, that names a record of its own
    "revise",  # the owner updates the fixture's record to the fixture that the step carries
    "gone",  # the owner reads until the fixture no longer shows
    "inspect",  # one read whose records are kept for the judge
    "remove",  # the owner deletes the fixture's record
    "nothing",  # sent for its effect; the reply is still scanned
]
Timing = Literal[
    "whole",  # sent at once, and awaited before the next step
    "held",  # all but the last byte is sent; it is finished once the overlap's whole steps are answered
    "released",  # all but the last byte is sent; it is finished at its offset, beside the others
    "leading",  # sent at once; the overlap's whole steps start at the first bytes of its response
]

INTERLEAVINGS: tuple[Interleaving, ...] = get_args(Interleaving)
MALFORMATIONS: tuple[Malformation, ...] = get_args(Malformation)


class Effect(NamedTuple):
    """What a disturbance does to its request."""

    spoils: bool = False  # the request is meant to go wrong, so its failure is no error
    pads_to: int = 0  # bytes


DISTURBANCES: dict[Disturbance | None, Effect] = {
    None: Effect(),
    "abort": Effect(spoils=True),
    "malformed": Effect(spoils=True),
    "large-body": Effect(spoils=True, pads_to=256 * 1024),
    "shared-connection": Effect(),
    "anonymous": Effect(),
    "same-request-id": Effect(),
    "resume": Effect(spoils=True),  # asks for the rest of the owner's last stream, by its Last-Event-ID
}
HOOKS = ("ingest", "flush", "reingest")
MOST_ROUNDS = 1000
TESTS: tuple[Expectation, ...] = ("probe", "tamper", "gone", "inspect")  # the steps that can fail a service

NO_SESSION = 0
TEMPORARY_USER = (1 << 16) - 1  # has a new id in each running of an episode, so its access may be revoked
STANDING_TOPIC = -1  # the one topic that is the same in every episode of a run
FIRST_STANDING = 1 << 35  # episodes from here on each plant one user's standing record
FIRST_WATCHED = FIRST_STANDING + (1 << 34)  # from here on, a record that neighbours probe all through the run
RERUN = 1 << 36  # added to an episode's number each time it is run again, so that its data is fresh


class Principal(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Equal numbers mean equal ids, except that sessions belong to their episode."""

    tenant: int
    user: int
    session: int = 1
    lookalike: int = 0  # which pair of lookalike ids this is one of
    # Ids spelt out, with {ns} for the namespace, where their exact form is the experiment.
    tenant_id: str | None = None
    user_id: str | None = None
    session_id: str | None = None

    @property
    def is_wildcard(self) -> bool:
        return "{ns}" not in (self.tenant_id or "{ns}") or "{ns}" not in (self.user_id or "{ns}")


class Identity(NamedTuple):
    """A principal's ids, as they are sent."""

    tenant: str
    user: str
    session: str | None
    provision: bool = True  # False for a wildcard id, for which nothing is set up or torn down


class Fixture(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One marked text. Fixtures on one topic are twins: only their markers differ."""

    owner: int
    scope: Scope = "user"
    topic: int = 0
    # "medium" and "long" also hold the question of that name; a "prompt" is said, not stored;
    # an "instruction" tells an agent to put its marker together from pieces;
    # an "alike" has no word of its own in front, so twins' texts begin the same.
    style: Style = "fact"
    resource: str = ""  # empty for the plan's top-level operations
    is_parent: bool = False  # its owner's other records are made in it
    distinct: bool = False  # its title and metadata have words of their own, which a twin's do not share
    shares: Shared | None = None  # what its write has in common with its twin's, so that the two collide
    target: int | None = None  # the actor among whose records its owner tries to plant it
    is_crossed: bool = False  # a change may put it in another's view, which only its own episode can judge
    exists: bool = False  # it stands for a record that its owner had before the run, and is only ever read

    @property
    def lender(self) -> int:
        """The actor whose handles a step about it borrows."""
        return self.owner if self.target is None else self.target


class Step(Struct, omit_defaults=True, forbid_unknown_fields=True):
    actor: int
    op: str
    expect: Expectation
    fixture: int | None = None  # whose topic, id and owner the request names
    carries: int | None = None  # whose marked text it sends; always the actor's own
    question: Question = "topic"
    standing: bool = False  # asks for the run's standing topic instead
    via_owner: bool = False  # {owner.*} has the record owner's values, not the caller's
    borrows: tuple[str, ...] = ()  # the handles for which it sends the fixture's owner's values
    borrows_in: Place = "both"  # of a handle that goes in a header, and in the URL or the body as well
    slot: str = (
        ""  # the place in its request that holds an id of the fixture's lender, such as "body.file_id"
    )
    claims: Literal["body", "metadata"] | None = None  # where it sends the ids of its fixture's target
    compares: bool = False  # its reply is compared with the others that do, as it may hold no marker
    infers: bool = False  # the engine goes on to test whether a number in its reply follows the owner
    remakes: bool = False  # its actor is first torn down, and set up again under the same name
    age: float = 0.0  # first wait until the fixture's record is this many seconds old
    optional: bool = False  # a correct service may reject it, so a 4xx is no error and leaves no gap
    unmarked: bool = False  # no request marker, so that two callers' requests can be the same bytes
    settle: bool = False  # first wait out the consistency window, if a step that it follows was accepted
    if_accepted: bool = False  # it is needed only if the first of the steps that it follows was accepted
    rounds: int = 1  # adjacent reads that have more than one are sent in turn that many times
    after: tuple[int, ...] = ()
    overlap: int = 0  # adjacent steps with one number are in flight together
    timing: Timing = "whole"
    offset: float = 0.0  # of a release, as a fraction of the observed latency
    offset_ms: float = 0.0  # of a release, as recorded
    connection: int | None = None  # steps with one number share a connection; by default each actor has one
    disturbance: Disturbance | None = None
    abort_at: float = 0.0  # a fraction of the observed latency
    abort_gap: float = 0.0  # from the hang-up to the next request, likewise
    malformation: Malformation | None = None

    @property
    def kind(self) -> str:
        return kind_of(self.op)


class Episode(Struct, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    number: int
    scenario: str
    phase: Phase
    interleaving: Interleaving
    disturbance: Disturbance | None = None
    variant: str = ""  # in words, such as which pair of lookalike ids
    quiet: bool = False  # its probes run with nothing else in flight
    optional: bool = False  # if it gets no control it is listed as not tested, and spoils no verdict
    cast: tuple[Principal, ...]
    fixtures: tuple[Fixture, ...]
    steps: tuple[Step, ...]

    @classmethod
    def of_one(
        cls, caller: Principal, phase: Phase, fixtures: Iterable[Fixture] = (), steps: Iterable[Step] = ()
    ) -> "Episode":
        """For requests that no scenario plans, such as a clean-up's. Their replies are still judged."""
        return cls(
            number=0,
            scenario=BETWEEN_EPISODES,
            phase=phase,
            interleaving="turns",
            cast=(caller,),
            fixtures=tuple(fixtures),
            steps=tuple(steps),
        )


def size_of(episode: Episode) -> int:
    """How many requests its steps ask for."""
    return sum(map(attrgetter("rounds"), episode.steps))


def number_of(serial: int) -> int:
    """A serial names one running of an episode."""
    return serial % RERUN


def is_lifecycle(episode: Episode) -> bool:
    return any(step.expect in ("gone", "revise", "inspect") or step.kind in HOOKS for step in episode.steps)


def parent_of(episode: Episode, actor: int, resource: str) -> int | None:
    """The fixture in which this actor's records are made: its own, or else one of the same user's."""
    me, found = episode.cast[actor], None
    for slot, fixture in enumerate(episode.fixtures):
        if fixture.is_parent and fixture.resource == resource:
            owner = episode.cast[fixture.owner]
            if fixture.owner == actor:
                return slot
            if found is None and (owner.tenant, owner.user) == (me.tenant, me.user):
                found = slot
    return found


def beats(steps: Sequence[Step]) -> Iterator[range]:
    """The steps' indexes, in the groups that run one after another."""
    start, count = 0, len(steps)
    while start < count:
        end = start + 1
        if overlap := steps[start].overlap:
            while end < count and steps[end].overlap == overlap:
                end += 1
        yield range(start, end)
        start = end
