"""What it takes to find a run's records and remove them."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from tenantbleed.model.episodes import Episode, Fixture, Interleaving, Principal


class Leftover(Struct, omit_defaults=True):
    """An episode that may have left records, with all that it takes to find them without the schedule."""

    serial: int
    fixtures: list[int] | None = None  # None: any of them. Empty: none, but its callers are to be searched
    ids: dict[int, Any] = {}
    captures: dict[int, dict[str, Any]] = {}
    cast: tuple[Principal, ...] = ()  # empty until someone has worked out who the episode's callers were
    described: tuple[Fixture, ...] = ()
    copies: list[tuple[int, int]] = []  # a fixture, and another actor who may hold it or a copy
    deleted: list[
        tuple[str, Any]
    ] = []  # by resource: ids that were deleted, and so may be someone else's by now
    landed: list[int] = []  # planted fixtures that their target has got, which is already a finding
    occupied: list[int] = []  # parents that were left, as they may hold another's record
    foreign: list[int] = []  # fixtures whose write named a record that was there before the run
    unheard: bool = False  # its worker never said how it went
    queued: bool = False  # content may be waiting for a flush
    namespace: str | None = None  # if not the run's
    written: str = ""  # text that was sent in place of the fixtures' own
    values: dict[str, Any] = {}  # placeholders that its deletes need

    @classmethod
    def of(cls, episode: Episode, serial: int, namespace: str | None = None) -> "Leftover":
        """For an episode of which nothing was heard."""
        steps = episode.steps
        copies = {(s.fixture or 0, s.actor) for s in steps if s.expect == "tamper" and s.kind == "update"}
        copies |= {
            (slot, each.lender) for slot, each in enumerate(episode.fixtures) if each.target is not None
        }
        return cls(
            serial,
            sorted({step.fixture or 0 for step in steps if step.expect == "store"}),
            unheard=True,
            cast=episode.cast,
            described=episode.fixtures,
            copies=sorted(copies),
            queued=any(step.kind == "ingest" for step in steps),
            namespace=namespace,
        )


class AttemptNote(Struct):
    """A replay attempt that may have left records. No seed regenerates it, so it is kept whole."""

    episode: Episode
    serial: int
    namespace: str

    def leftover(self) -> Leftover:
        return Leftover.of(self.episode, self.serial, self.namespace)


class Heading(Struct):
    namespace: str
    key: str
    target: str


class Entry(Struct, omit_defaults=True):
    """One line of a journal, which has one of these."""

    heading: Heading | None = None
    leftover: Leftover | None = None  # with no fixtures once its records have gone
    anchor: Leftover | None = None  # likewise
    made: Any = None


class Recovery(Struct, kw_only=True):
    """What it takes to find the run's records and remove them."""

    namespace: str
    key: str  # tags this run's markers; it opens nothing
    # From here to `schedule`, and `reserved` and `attempts`, only runs that had no journal relied on these.
    scenarios: list[str] = []
    interleavings: list[Interleaving] = []
    disturbances: bool = True
    weights: dict[str, float] = {}
    schedule: str = ""  # a digest of the sweep, to notice a plan that has changed since
    open: list[int] = []  # serials leased and not finished
    reserved: tuple[int, int] = (0, 0)  # further numbers that may have been leased since this was saved
    leftovers: list[Leftover] = []
    attempts: list[AttemptNote] = []
    given_up: int = 0  # records that nothing in the plan can remove, or that there was no room to list
    made: list[Any] = []  # set-up that has not been torn down
    anchor: Leftover | None = None  # a record whose presence shows that the ids in `made` are still the run's

    def take_in(self, entries: Iterable[Entry]) -> None:
        """Adds what a journal says of episodes that are not listed yet."""
        latest: dict[int, Leftover] = {}
        for entry in entries:
            if entry.leftover:
                latest[entry.leftover.serial] = entry.leftover
            if entry.anchor:
                self.anchor = entry.anchor if entry.anchor.fixtures else None
            self.made = [*self.made, entry.made] if entry.made else self.made
        listed = {leftover.serial for leftover in self.leftovers}
        self.leftovers = self.leftovers + [
            e for e in latest.values() if e.fixtures and e.serial not in listed
        ]
        self.open = [serial for serial in self.open if serial not in latest]
