"""The records that a discovery writes. Every change goes out from here: journalled first, with a permit."""

import asyncio
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

from tenantbleed.check.locating import id_names, rows_with
from tenantbleed.discover.drafting import CACHE_KEY
from tenantbleed.discover.journal import SavedRecord, SavedTable
from tenantbleed.discover.pool import Kind
from tenantbleed.discover.trial import Answer, Trial
from tenantbleed.engine.journal import Journal
from tenantbleed.model.documents import leaves
from tenantbleed.model.episodes import STANDING_TOPIC, Principal
from tenantbleed.model.errors import AccessError, UsageError
from tenantbleed.model.markers import FIXTURE, Mark
from tenantbleed.model.problems import Problem
from tenantbleed.plan.placeholders import names_in
from tenantbleed.plan.schema import Operation
from tenantbleed.records.contents import Counts, counts_in
from tenantbleed.records.holding import Additions, Holding, holding
from tenantbleed.records.ids import IdSpace, Numbering, is_random_uuid
from tenantbleed.records.permits import Change, Check, Look, Named, Permit, Refusal, decide
from tenantbleed.records.record import Record, Seen, State
from tenantbleed.schedule.naming import as_uuid, as_word
from tenantbleed.schedule.wording import Topic, foreign_words, own_word

OWNER = Principal(0, 0)
FINDERS = ("list", "search")

_MOST_SWEEPS = 5


class Stopped(Exception):
    """Nothing more is to be written. The message says why."""


@dataclass(eq=False)
class TrialRecord:
    kind: Kind
    serial: int
    topic: Topic
    parents: list["TrialRecord"]  # its ancestors, outermost first
    markers: list[list[str]]  # for each text that was sent to it: the marker, the text's word, the title's
    principal: Principal = OWNER
    is_standing: bool = False  # it is on the topic that all such records share
    stored: Record = field(default_factory=lambda: Record(state=State.GONE))
    is_doubtful: bool = False  # it may have been stored or copied, though no reply said so
    changes: int = 0  # that were sent to it, or put a record inside it
    written: Answer | None = None  # the reply to its write

    @property
    def id(self) -> Any:
        return self.stored.id

    @property
    def words(self) -> list[str]:
        return [word for markers in self.markers for word in markers[1:]]

    @property
    def slug(self) -> str:
        return self.markers[0][2] + self.topic.words[0]

    @property
    def is_unique(self) -> bool:
        return is_random_uuid(self.id) or self.holds(self.id)

    def holds(self, value: Any) -> bool:
        return isinstance(value, str) and any(word in value.lower() for word in self.words)

    def is_in(self, answer: Answer) -> bool:
        """A record with no text is known by its id, where that is in a field of the right name."""
        if not answer.worked or self.kind.has_text:
            return answer.worked and self.holds(answer.text)
        name = self.kind.id_path[-1:]
        found = (path for path, value in leaves(answer.documents) if value == self.id)
        return self.id is not None and any(self.is_unique or path[-1:] == name for path in found)

    def ids(self) -> dict[str, Any]:
        own = self.stored.captures | {"id": self.id}
        return {f"{self.kind.name}.{name}": value for name, value in own.items()}

    def values(self, others: Iterable["TrialRecord"] = ()) -> dict[str, Any]:
        """The placeholders of a request in its own resource, with its latest text."""
        marker, text_word, title_word = self.markers[-1]
        values = {name: value for each in (*self.parents, *others) for name, value in each.ids().items()}
        is_slug_only = names_in(self.kind.handling.get("write", {})) & {"content", "title", "slug"} == {
            "slug"
        }
        return values | self.stored.captures | {
            "id": self.id,
            "content": self.topic.content("fact", marker, text_word),
            "title": f"{title_word} {self.topic.title}",
            "slug": self.slug,
            "metadata": self.topic.metadata(),
            "query": self.topic.words[0] if is_slug_only else self.topic.title,
            "prefix": text_word[:8],
        }  # fmt: skip


class OwnRecords:
    def __init__(
        self, trial: Trial, compile: Callable[[Mapping[str, Any]], Operation], journal: Journal | None
    ) -> None:
        self.trial, self._compile, self._journal = trial, compile, journal
        self.all: list[TrialRecord] = []
        self.learnt: dict[Principal, dict[str, Any]] = {}  # each caller's own ids, and the catalogue's
        self.existed: Callable[[Kind, Any], bool] = lambda *_: False
        self.stopped = ""  # why nothing more is written
        self._key, self._additions = trial.session.keys.key.encode(), Additions()

    def new(
        self, kind: Kind, parents: Iterable[TrialRecord] = (), *, is_standing: bool = False
    ) -> TrialRecord:
        """Nothing is sent yet."""
        serial = len(self.all)
        record = TrialRecord(
            kind, serial, self.topic(serial, is_standing), list(parents), [], OWNER, is_standing
        )
        self.all.append(record)
        self.reword(record)
        return record

    def topic(self, serial: int, is_standing: bool) -> Topic:
        return Topic(self._key, serial, STANDING_TOPIC if is_standing else 0)

    def reword(self, record: TrialRecord) -> None:
        """Gives the record a new text for its next change."""
        version = len(record.markers)
        marker = self.trial.session.mint.write(Mark(FIXTURE, False, 0, 0, 0, 0, record.serial, version % 512))
        seeds = (b"%b %d %d %d" % (self._key, record.serial, version, part) for part in range(2))
        record.markers.append([marker, *map(own_word, seeds)])

    async def read(
        self, keys: Mapping[str, Any], record: TrialRecord, others: Iterable[TrialRecord] = (), **how: Any
    ) -> Answer:
        """As the record's owner, unless `how` names another `principal`."""
        if CACHE_KEY in keys.get("params", ()):  # a discovery must see what is there now
            keys = {**keys, "params": keys["params"] | {CACHE_KEY: "{uuid}"}}
        principal = how.pop("principal", record.principal)
        values = self.learnt.get(how.get("owner") or principal, {}) | record.values(others)
        try:
            op = self._compile(keys)
        except UsageError as error:
            return Answer(unsent=str(error))
        return await self.trial.read(op, principal, values, **{"until": record.is_in, **how})

    async def write(self, record: TrialRecord) -> Answer:
        keys = record.kind.handling["write"]
        if "id" in names_in(keys):
            record.stored.id = (as_word if record.kind.picks_words else as_uuid)(
                b"%b %d" % (self._key, record.serial)
            )
        record.is_doubtful = True
        answer = await self.change(keys, record, record.parents, is_write=True)
        record.is_doubtful = answer.was_resent or not (answer.worked or answer.was_turned_down)
        if answer.worked:
            record.written, reply, stored = answer, answer.pages[0], record.stored
            stored.id = reply.record_id() if stored.id is None else stored.id
            stored.captures |= reply.captures()
            stored.first_counts = counts_in(answer.documents, record.holds)
            stored.is_echoed = record.holds(answer.text)
            stored.note(Seen.WRITTEN, perf_counter())
            self.name(record, stored.id)
        self._save_if_possible(record)
        return answer

    def name(self, record: TrialRecord, record_id: Any) -> None:
        record.stored.id = record_id
        if record_id is not None and self.existed(record.kind, record_id):
            record.stored.note(Seen.EXISTED, perf_counter())
        self._save_if_possible(record)

    async def change(
        self,
        keys: Mapping[str, Any],
        record: TrialRecord,
        others: Iterable[TrialRecord] = (),
        *,
        is_write: bool = False,
        is_removal: bool = False,
    ) -> Answer:
        """Raises Stopped in place of any change but a removal, once the discovery is to stop."""
        others = list(others)
        if self.stopped and not is_removal:
            raise Stopped(self.stopped)
        try:
            op = self._compile(keys)
        except UsageError as error:
            return Answer(unsent=str(error))
        sent = {name.partition(".")[0] for name in names_in(keys) if "." in name}
        named = [each for each in dict.fromkeys((*record.parents, *others)) if each.kind.name in sent]
        named += [] if is_write or not record.kind.is_written else [record]
        permit = await self._permit(named, record if is_removal else None, record.parents)
        if isinstance(permit, Refusal):
            return Answer(unsent=permit.reason)
        try:
            self._save(record)
        except UsageError as error:
            self.stopped = self.stopped or str(error).rstrip(".")
            if not is_removal:
                record.is_doubtful &= not is_write
                raise Stopped(self.stopped) from None
        for each in named:
            each.changes += not is_removal
            each.stored.actions += not (is_removal or is_write)
            if each not in record.parents:
                each.stored.note(Seen.SENT_CHANGE, perf_counter())
        values = self.learnt.get(record.principal, {}) | record.values(others)
        return await self.trial.change(op, record.principal, values, permit)

    async def look(self, record: TrialRecord) -> Holding:
        """Reads the record's id as its owner."""
        name, began = record.kind.witness, perf_counter()
        if name is None:
            return Holding.UNKNOWN
        keys = record.kind.handling[name]
        answer = await self.read(keys, record)
        held = self._holding(record, answer, by_id=name == "get", by_rows="records" in keys)
        record.stored.note(held, began)
        if held is Holding.OURS and name == "get":
            record.stored.counts = counts_in(answer.documents, record.holds)
        self._save_if_possible(record)
        return held

    async def delete(self, record: TrialRecord) -> Answer:
        answer = await self.change(record.kind.handling["delete"], record, is_removal=True)
        if answer.worked:
            for each in (record, *self._inside(record)):
                self.forget(each)
        return answer

    async def remove(self, record: TrialRecord) -> None:
        """Deletes the record if it can be, and whatever else in its lists has the run's text."""
        if record.stored.is_stored and record.id is not None and "delete" in record.kind.handling:
            async for _ in self.trial.rounds():
                answer = await self.delete(record)
                if answer.problem is not Problem.CONFLICT:  # as while a job is still running
                    break
            is_missing = record.stored.last_holding is Holding.NOTHING and record.stored.was_seen
            if not answer.worked and record.changes and (is_missing or answer.problem is Problem.ABSENT):
                self.forget(record)  # one of the changes removed it
        if record.is_doubtful or (record.stored.is_stored and not record.stored.was_seen):
            await self._sweep(record)

    def forget(self, record: TrialRecord) -> None:
        record.stored.note(Seen.DELETED, perf_counter())
        self._save_if_possible(record)

    async def clean_up(self) -> list[TrialRecord]:
        """Children go before their parents. Gives what may remain."""
        written: dict[tuple[Kind, Principal], list[TrialRecord]] = {}
        for each in self.all:
            if each.written and not each.parents and {"list", "delete"} <= each.kind.handling.keys():
                written.setdefault((each.kind, each.principal), []).append(each)
        await asyncio.gather(*map(self._doubt_doubles, written.values()))
        for record in sorted(self.all, key=lambda each: -len(each.parents)):
            with suppress(AccessError):
                await self.remove(record)
        is_left = {
            each: each.stored.is_stored and each.stored.state is not State.FOREIGN for each in self.all
        }
        return [
            each
            for each in self.all
            if (is_left[each] or each.is_doubtful) and all(is_left[parent] for parent in each.parents)
        ]

    def has_unique_ids(self, kind: Kind) -> bool:
        space, given = IdSpace(), [each.id for each in self.all if each.kind is kind and each.written]
        for record_id in given:
            space.learn(record_id)
        return bool(given) and space.numbering(given[0], "tenant") is Numbering.UNIQUE

    def describe(self, record: TrialRecord, route: str) -> str:
        tenant, user, *_ = self.trial.identity(record.principal)
        named = "" if record.id is None else f" with id {record.id}"
        words = " or ".join(f'"{word}"' for word in record.markers[0][1:])
        return f"a record of {route}{named}, with {words}, of {user} in {tenant}."

    def adopt(self, record: TrialRecord, record_id: Any, kind: Kind | None = None) -> TrialRecord:
        """Another record that may have this one's text. It is deleted only if a read bears that out."""
        found = self.new(kind or record.kind, record.parents)
        found.markers, found.topic, found.principal = record.markers, record.topic, record.principal
        found.stored = Record(record_id, record.stored.captures)
        self.name(found, record_id)
        return found

    async def _doubt_doubles(self, alike: list[TrialRecord]) -> None:
        """A service may store a write twice, and name only one of the two. Only a list can show the other."""
        kind = alike[0].kind
        known = {str(each.id) for each in self.all if each.kind.noun == kind.noun}
        with suppress(AccessError):
            answer = await self.read(kind.handling["list"], alike[0], until=lambda _: False)
            for record in alike:
                record.is_doubtful |= not known.issuperset(map(str, _ids_holding(record, answer)))

    async def _sweep(self, record: TrialRecord) -> None:
        """Finds, by its text, what a write or an action stored under an id that no reply gave."""
        handling = record.kind.handling
        finder = next((handling[name] for name in FINDERS if name in handling), None)
        if finder is None or "delete" not in handling or not all(p.stored.is_stored for p in record.parents):
            record.is_doubtful &= record.written is None
            return
        tried = {str(record.id)} if record.stored.was_seen else set()
        for _ in range(_MOST_SWEEPS):
            answer = await self.read(finder, record)
            ids = [each for each in _ids_holding(record, answer) if str(each) not in tried]
            if not ids:
                record.is_doubtful &= not answer.worked
                return
            tried.add(str(ids[0]))
            if not record.stored.was_seen:
                self.forget(record)
            await self.delete(self.adopt(record, ids[0]))

    async def _permit(
        self, named: list[TrialRecord], removed: TrialRecord | None, parents: list[TrialRecord]
    ) -> Permit | Refusal:
        records = {id(each.stored): (each, Named(each.stored, each.is_unique)) for each in named}
        for each, its in records.values():
            its.is_picked = "id" in names_in(each.kind.handling.get("write", {}))
            its.is_readable = bool(each.kind.witness)
            its.is_parent, its.cascades = each in parents, each is removed and bool(each.kind.inner_nouns)
        plan = self.trial.session.plan
        disposable = plan.identities.disposable or not plan.identities.accounts
        change = Change([its for _, its in records.values()], disposable)
        while isinstance(answer := decide(change, perf_counter()), Look):
            record = records[id(answer.named.record)][0]
            await self.look(record)
            if answer.check is Check.CONTENTS:
                record.stored.holds_others = await self._holds_others(record)
            answer.named.checked |= {answer.check, Check.OWNERS_READ}
        return answer

    async def _holds_others(self, parent: TrialRecord) -> bool:
        """Whether its own counts, or a list of its children, show more than the run has put in it."""
        children = [each for each in self.all if each.parents[-1:] == [parent]]
        inside = sum(each.stored.is_stored or each.is_doubtful for each in children)
        if Counts(parent.kind.inner_nouns).unexplained(parent.stored, inside=inside, ever=len(children)):
            return True
        for kind in {each.kind for each in self.all if each.parents and each.parents[-1].kind is parent.kind}:
            keys = kind.handling.get("list", {})
            if "records" in keys and kind.has_text and f"{parent.kind.name}.id" in names_in(keys):
                answer = await self.read(keys, parent, [parent], until=lambda _: False)
                rows = (row for page in answer.pages if answer.worked for row in page.records() or ())
                if any(not any(each.holds(row.content) for each in self.all) for row in rows):
                    return True
        return False

    def _holding(self, record: TrialRecord, answer: Answer, *, by_id: bool, by_rows: bool) -> Holding:
        if not answer.worked:
            return Holding.NOTHING if answer.was_turned_down and answer.pages else Holding.UNKNOWN
        if not (by_rows and record.kind.has_text):
            ids = rows_with(answer.documents, id_names(record.kind.noun), record.holds)
            is_ours = record.is_in(answer) and (by_id or not record.kind.has_text or record.id in ids)
            return (
                Holding.OURS if is_ours else Holding.BLANK if by_id and answer.document else Holding.NOTHING
            )
        written = f"{record.values()} {record.kind.handling['write']}"
        return max(
            holding(
                page,
                record.id,
                by_id=by_id,
                anywhere=False,
                is_ours=record.holds,
                foreign_words=lambda text: foreign_words(text, written),
                is_usual=lambda added, _: self._additions.are_usual(added, record.kind.name, record.id),
            )
            for page in answer.pages
        )

    def _inside(self, parent: TrialRecord) -> list[TrialRecord]:
        """A record that names the parent only in its body may outlive it, so its own delete is still sent."""
        inside = (each for each in self.all if parent in each.parents)
        return [each for each in inside if "delete" not in each.kind.handling]

    def _save(self, record: TrialRecord) -> None:
        if self._journal is None or not record.kind.is_written:
            return
        kind, stored = record.kind, record.stored
        saved = SavedRecord(
            serial=record.serial,
            resource=kind.name,
            route=kind.route.name if kind.route else "",
            parent=record.parents[-1].serial if record.parents else None,
            parents=[each.serial for each in record.parents],
            principal=record.principal,
            owner=self.trial.identity(record.principal)[:2],
            is_standing=record.is_standing,
            markers=dict(enumerate(record.markers)),
            id=stored.id,
            captures=_used(self.learnt.get(record.principal, {}), kind) | stored.captures,
            is_stored=stored.is_stored and stored.state is not State.FOREIGN,
            is_doubtful=record.is_doubtful,
            was_seen=stored.was_seen,
        )
        self._journal.note_all([(kind.name, SavedTable(kind.name, kind.handling)), (record.serial, saved)])

    def _save_if_possible(self, record: TrialRecord) -> None:
        """The entry from before the request still leads `cleanup` to the record."""
        with suppress(UsageError):
            self._save(record)


def _used(values: dict[str, Any], kind: Kind) -> dict[str, Any]:
    return {name: values[name] for name in names_in(kind.handling) & values.keys()}


def _ids_holding(record: TrialRecord, answer: Answer) -> list[Any]:
    if not answer.worked:
        return []
    rows = [row for page in answer.pages for row in page.records() or ()]
    if rows:
        return [row.id for row in rows if row.id is not None and record.holds(row.content)]
    own = re.findall(r"\w+", str(record.kind.handling["write"].get("id", "")))[-1:]
    return list(rows_with(answer.documents, id_names(record.kind.noun, "".join(own)), record.holds))
