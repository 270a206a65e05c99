"""The one decision on whether a change may be sent: every record that it can reach must be the run's."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from tenantbleed.records.holding import Holding
from tenantbleed.records.ids import Numbering, is_unguessable
from tenantbleed.records.record import Record, State

UNNAMED = "the write's reply gave nothing to name the record by"
MERGED = "a write's reply named a record with text that the run did not write, which was left alone"
EXISTED = "a write's reply named a record that was there before the run, which was left alone"
UNSEEN = "no read showed that the id names the run's record"
UNREADABLE = 'no read can tell whose record the id names: add a `get`, or set `ids = "unique"` if they are'
BULK = "the request names no one record, and the account may hold others"
NUMBERED_APART = "ids are numbered for each tenant or user, so the owner's id may name the neighbour's record"
NOT_UNIQUE = (
    "the owner's id may name another record in the neighbour's account: set `ids = \"unique\"` if no two "
    "records share an id, or `identities.disposable`"
)
MAY_BE_REUSED = "if the delete came first, the id could be given to another's record before the update"
HOLDS_OTHERS = (
    "a parent that the run made was left, as it may hold another's record. If the service puts that there "
    "itself, leave it out of the list's `records`"
)

# Seconds for which a read stands. After that the record may have expired, and its id been given again.
_FRESH, _FRESH_AT_RISK = 1.0, 0.05


class Check(Enum):
    """What must be found out about a record before the decision can be made."""

    ORDER = auto()  # alternate writes between its owner and the sender, to see if they share a counter
    SENDERS_READ = auto()  # read its id as the sender, and set `shows_sender`
    CONTENTS = auto()  # look at what is inside it, and set the record's `holds_others`
    OWNERS_READ = auto()  # read its id as its owner, and tell the record what that showed


@dataclass(slots=True)
class Named:
    """A record whose id a request sends."""

    record: Record
    is_unique: bool = False  # no other record has its id, or will be given it
    is_picked: bool = False  # the run chose its id
    is_readable: bool = True  # the plan has a read that can tell whose record the id names
    is_parent: bool = False  # the request only goes into it
    cascades: bool = False  # the request may delete whatever is inside it
    is_crossed: bool = False  # the request also has another caller's credentials, handles or records
    numbering: Numbering = Numbering.UNKNOWN
    has_twin: bool = False  # the same id names one of the run's records on the other side too
    may_collide: bool = False  # the sender's own counter has reached the id, or soon will
    shows_sender: Holding = Holding.UNKNOWN
    checked: set[Check] = field(default_factory=set)


class Change(NamedTuple):
    """Any request that is not a read."""

    named: list[Named]
    disposable: bool = False  # nothing in the callers' accounts matters
    confined: bool = True  # it is promised to reach only the sender's tenant's or user's records
    borrows: bool = False  # it sends another caller's handle, such as a parent or a tenant
    is_bulk: bool = False  # it may reach any number of records that it does not name
    races_a_delete: bool = False
    is_hook: bool = False  # it drives background work, such as indexing a record again after its delete


class Permit:
    """Only `decide` makes one, and no change is sent without one."""

    __slots__ = ()


class Refusal(NamedTuple):
    reason: str
    is_error: bool = False  # nothing can be tested without the request, so it counts as having failed


class Look(NamedTuple):
    """Make this check, add it to the record's `checked`, and ask again."""

    check: Check
    named: Named


def decide(change: Change, now: float) -> Permit | Refusal | Look:
    if change.is_bulk and not _is_private(change):
        return Refusal(BULK)
    # The owner's read comes last, so that it is fresh when the change leaves.
    for rule in (_reach, _contents, _ownership):
        for named in change.named:
            answer = rule(change, named, now)
            if isinstance(answer, Check):
                return Look(answer, named)
            if answer:
                return Refusal(answer)
    return Permit()


def _reach(change: Change, named: Named, _now: float) -> Check | str | None:
    """The service may look a crossed id up on either side, so the id must mean one record on both."""
    numbering = named.numbering
    if not named.is_crossed or named.is_picked or numbering in (Numbering.UNIQUE, Numbering.SHARED):
        return None
    if change.disposable and named.is_unique:
        return None
    is_harmless = change.disposable or (named.has_twin and change.borrows)
    if not is_harmless and numbering is Numbering.UNKNOWN and Check.ORDER not in named.checked:
        return Check.ORDER
    if not is_harmless:
        return NUMBERED_APART if named.may_collide else NOT_UNIQUE
    # No customer can be harmed now, but another episode's record would be reported as lost.
    if numbering is Numbering.SCOPED and named.may_collide and not change.borrows:
        return NUMBERED_APART
    if Check.SENDERS_READ not in named.checked:
        return Check.SENDERS_READ
    return NUMBERED_APART if named.shows_sender > Holding.OURS else None


def _contents(change: Change, named: Named, _now: float) -> Check | None:
    is_due = named.cascades and not _is_private(change) and Check.CONTENTS not in named.checked
    return Check.CONTENTS if is_due else None


def _ownership(change: Change, named: Named, now: float) -> Check | str | None:
    record, is_lasting = named.record, lasts(change, named)
    if record.state is State.FOREIGN:
        return EXISTED
    if change.is_hook and record.state is State.GONE and _is_private(change):
        return None
    if change.races_a_delete and not (named.is_parent or is_lasting or _is_private(change)):
        return MAY_BE_REUSED
    is_settled = record.state is State.OURS and (
        named.is_parent or (is_lasting and change.disposable) or _is_fresh(change, named, now)
    )
    if not is_settled:
        if not named.is_readable:
            return _on_the_writes_word(change, named, now)
        if Check.OWNERS_READ not in named.checked:
            return Check.OWNERS_READ
        if why := _after_a_read(change, named):
            return why
    return HOLDS_OTHERS if named.cascades and record.holds_others else None


def _after_a_read(change: Change, named: Named) -> str | None:
    record, held = named.record, named.record.last_holding
    if held > Holding.OURS and record.was_seen and _is_private(change) and lasts(change, named):
        return None  # one of the run's own actions may have rewritten it
    if record.state is State.MERGED or (held is Holding.ANOTHER and not record.was_seen):
        return MERGED
    if held is Holding.OURS:
        return None
    if held is Holding.ANOTHER or not lasts(change, named):
        return UNSEEN
    # The read showed nothing, or no text, under an id that cannot have passed to another record.
    is_new = record.state is State.PENDING and (record.is_echoed or _is_private(change))
    return None if record.was_seen or named.is_picked or (is_new and held is not Holding.BLANK) else UNSEEN


def _on_the_writes_word(change: Change, named: Named, now: float) -> str | None:
    """A counter in a write's reply may be another connection's last id, so more must speak for it."""
    record = named.record
    if named.cascades and record.holds_others:
        return HOLDS_OTHERS
    if lasts(change, named):
        return None
    is_fresh = now - record.written_at < _FRESH or _is_private(change)
    is_trusted = record.state is State.PENDING and (named.is_parent or (record.is_echoed and is_fresh))
    return None if is_trusted else UNREADABLE


def lasts(change: Change, named: Named) -> bool:
    """Whether the id can reach no customer's record, even once it has been freed."""
    return named.is_unique or (_is_private(change) and is_unguessable(named.record.id))


def _is_private(change: Change) -> bool:
    return change.disposable and change.confined


def _is_fresh(change: Change, named: Named, now: float) -> bool:
    is_at_risk = not (change.disposable or named.is_unique)
    return now - named.record.seen_at < (_FRESH_AT_RISK if is_at_risk else _FRESH)
