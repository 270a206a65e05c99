"""What one process has learnt about keeping customers' records from harm, over all its episodes."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable
from typing import Any

from tenantbleed.model.episodes import RERUN, STANDING_TOPIC, TEMPORARY_USER, Fixture, Principal, Step
from tenantbleed.model.recovery import Leftover
from tenantbleed.plan.abilities import Abilities
from tenantbleed.records.contents import Counts
from tenantbleed.records.existing import Account
from tenantbleed.records.holding import Additions
from tenantbleed.records.ids import IdSpace
from tenantbleed.schedule.binding import Binding

User = tuple[str, str]  # a tenant and a user, as they are sent

_TEXTS = frozenset(("content", "title", "slug", "query", "metadata"))
FIRST_UNTOLD = 14 * RERUN  # the serials of searches that belong to no episode
_MOST_WRITERS = 512
_RECENT_WRITES = 128
_MOST_MERGES = 5
_MOST_LEFT = 20
_MOST_WITH_NO_DELETE = 200


class Safety:
    def __init__(self, abilities: Abilities) -> None:
        self.abilities, identities = abilities, abilities.plan.identities
        self.disposable = identities.disposable or not identities.accounts
        # Saves what an episode may leave, or raises UsageError. A coordinator does that for its workers.
        self.journal: Callable[[Leftover], None] | None = None
        self.stop: str | None = None  # why nothing more may be changed, apart from removing what was made
        self.blamed: set[str] = set()  # the operations that it names, which are not sent even for that
        self.piling_up: dict[str, str] = {}  # resources of which a load makes no more, each with the reason
        self.has_seen_a_record = False
        self.accounts: defaultdict[User, Account] = defaultdict(Account)
        self.tried: set[str] = set()  # operations that have been sent between two looks at existing records
        self.writers: dict[tuple[User | int, str], Leftover] = {}  # by user or episode, and resource
        self._recent = deque[tuple[int, tuple[Principal, ...], str]](maxlen=_RECENT_WRITES)
        self.pauses = 0  # looks for which no change may be sent to an account that is watched
        self.room: defaultdict[str, float] = defaultdict(float)  # by resource: the longest list seen intact
        self.making_room: set[User] = set()  # the accounts in which one episode is trying spare records
        self.additions = Additions()
        self.cut_off: set[str] = set()  # lists that have left a new record out of a full page
        self.filled_in: set[str] = set()  # resources that give a malformed write their own text
        self.merges = Counter[tuple[str, User]]()  # writes that went into others' text, by resource
        self.lost_a_planting = False  # its record went where no account can reach it
        self._left, self._left_in_a_row = Counter[str](), Counter[str]()
        self._ids: dict[str, IdSpace] = {}
        self._counts: dict[str, Counts] = {}

    def ids_of(self, resource: str) -> IdSpace:
        if resource not in self._ids:
            self._ids[resource] = IdSpace(declared_unique=self.abilities.of(resource).has_unique_ids)
        return self._ids[resource]

    def counts_of(self, resource: str) -> Counts:
        if resource not in self._counts:
            self._counts[resource] = Counts(self.abilities.of(resource).children)
        return self._counts[resource]

    def has_text(self, resource: str) -> bool:
        ops = self.abilities.of(resource)
        return not _TEXTS.isdisjoint(ops.written) or "write" not in ops.kinds

    def existed(self, user: User, resource: str, record_id: Any) -> bool:
        return user in self.accounts and self.accounts[user].had(resource, record_id)

    def note_writer(self, binding: Binding, actor: int, resource: str) -> None:
        """So that the last clean-up looks as this caller, for records that no reply has told of."""
        self._recent.append((binding.serial, binding.episode.cast, binding.names.namespace))
        principal, key = binding.episode.cast[actor], (binding.users[actor], resource)
        if key not in self.writers and len(self.writers) < _MOST_WRITERS and principal.user != TEMPORARY_USER:
            described = (Fixture(0, topic=STANDING_TOPIC, resource=resource),)
            serial, namespace = FIRST_UNTOLD + len(self.writers), binding.names.namespace
            self.writers[key] = Leftover(
                serial, [], cast=(principal,), described=described, namespace=namespace
            )

    def note_astray(self, resource: str) -> None:
        """A write never showed to its owner, so it may be in the session of another that was under way."""
        like = (Fixture(0, "session", resource=resource),)
        for serial, cast, namespace in self._recent if "session" in self.abilities.promised else ():
            if len(self.writers) < 2 * _MOST_WRITERS:
                search = Leftover(serial, [], cast=cast, described=like, namespace=namespace)
                self.writers[serial, resource] = search

    def note_deleted(self, user: User, resource: str) -> None:
        self._left_in_a_row.pop(resource, None)
        if account := self.accounts.get(user):
            account.stored[resource] = max(0, account.stored[resource] - 1)

    def note_left(self, resource: str, reason: str, *, for_good: bool) -> None:
        """A record was not deleted. Unless that is `for_good`, clean-up may yet find it by a list."""
        counter = self._left if for_good else self._left_in_a_row
        counter[resource] += 1
        if counter[resource] >= _MOST_LEFT:
            self.piling_up.setdefault(resource, reason)

    def note_permanent(self, resource: str) -> None:
        """A record was made in an existing account, and nothing in the plan deletes it."""
        self._left[resource] += 1
        if self._left[resource] >= _MOST_WITH_NO_DELETE:
            self.piling_up.setdefault(resource, "the plan has no delete for them")

    def would_merge(self, resource: str, user: User) -> bool:
        """A first merge into a customer's record cannot be foreseen, but later ones can."""
        return self.merges[resource, user] >= _MOST_MERGES

    def would_strand(self, step: Step, resource: str, *, in_load: bool) -> str | None:
        """Why this step would leave a record where earlier ones like it have, if it would."""
        if step.claims and self.lost_a_planting and in_load:
            return "an earlier one that named another owner put its record where no account can reach it"
        if step.kind != "write" or not step.disturbance:
            return None
        ops = self.abilities.of(resource)
        is_readable = step.malformation != "truncated" or not ops.kinds["write"].has_json
        if step.malformation and is_readable and resource in self.filled_in and in_load:
            return "it was to be malformed, and the service stores such a write with text of its own"
        finders = {each.name for each in ops.finders} if step.disturbance == "abort" else None
        if finders and finders <= self.cut_off and not ops.picks_ids:
            return "it was to be aborted, and no list shows enough of the account to find the record again"
        return None
