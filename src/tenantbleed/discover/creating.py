"""Takes a kind of record through its life: it is written, found again, deleted, and written to stay."""

from dataclasses import replace
from typing import Any

from tenantbleed.check.locating import FROM_LOCATION, IdGuess, active_flag, id_guesses, id_names, records_at
from tenantbleed.discover.drafting import Draft, sends_text
from tenantbleed.discover.finding import learn_ids
from tenantbleed.discover.guessing import Handlers, first_write, handlers_of, own_slot
from tenantbleed.discover.pool import Binding, Id, Kind, kinds_in
from tenantbleed.discover.records import FINDERS, TrialRecord
from tenantbleed.discover.routes import Route
from tenantbleed.discover.trial import Answer
from tenantbleed.discover.workbench import Failed, Stage, Workbench
from tenantbleed.model.documents import walk
from tenantbleed.plan.functions import last_segment
from tenantbleed.plan.openapi.naming import variable_for
from tenantbleed.plan.openapi.shapes import plain
from tenantbleed.plan.placeholders import names_in
from tenantbleed.plan.variables import as_literal
from tenantbleed.records.holding import Holding
from tenantbleed.records.ids import is_random_uuid, is_unguessable
from tenantbleed.records.record import State

_MOST_READS = 4  # of each sort, that are asked for a new record
_NEVER_KEYS = ("status", "state", "priority", "severity")


class NoRecord(Exception):
    """The route stores no record of its own, so it is a change to those that it names."""


class Life:
    """`prove` adds the kind to the pool, or raises Failed."""

    def __init__(self, bench: Workbench, kind: Kind, route: Route, ids: Binding) -> None:
        self._bench, self._survey, self._records = bench, bench.survey, bench.records
        self._kind, self._route, self._ids = kind, route, ids
        kind.parents, kind.handling, kind.id_path, kind.picks_words = kinds_in(ids), {}, (), False
        kind.companions = _companions(ids)
        self._handlers = Handlers()
        self._witness: tuple[str, Draft] | None = None

    async def prove(self) -> None:
        bench, kind = self._bench, self._kind
        try:
            write, record, answer = await self._write(self._first_draft())
            await self._name(record, answer)
            if kind.has_id:
                await self._check_it_is_new(record)
                if self._witness:
                    await bench.cross(self._witness[1].route, kind.handling[self._witness[0]], record, {})
                deleted = await self._delete(record)
                await bench.check_existing(self._route)
                write, record = await self._write_to_stay(write, record) if deleted else (write, record)
        except (Failed, NoRecord):
            bench.pool.forget(kind)
            raise
        self._survey.keep(kind, write, kind.handling["write"], "write")
        if self._witness:
            self._survey.keep(kind, self._witness[1], kind.handling[self._witness[0]], self._witness[0])
        if "delete" in kind.handling:
            self._survey.keep(kind, self._delete_draft, kind.handling["delete"], "delete")
        bench.standing[kind] = record
        bench.pool.kinds.append(kind)

    def _first_draft(self) -> Draft:
        kind, route, survey = self._kind, self._route, self._survey
        self._handlers = handlers = handlers_of(survey, kind)
        if kind.parents and not (handlers.gets or handlers.deletes) and route.verb == "ask":
            raise NoRecord
        if reason := route.why_unwritten(
            disposable=survey.setting.disposable, deletable=bool(handlers.deletes)
        ):
            survey.leave(route, reason, "withheld")
            raise Failed(reason)
        kind.inner_nouns = {
            each.effect.noun
            for each in survey.kind_of
            if each is not route
            and any(kind.noun in each.nouns_of(slot) for slot in each.inputs if slot.is_id)
        }
        return self._avoiding_keys(first_write(survey, kind, route, self._ids, handlers))

    def _avoiding_keys(self, draft: Draft) -> Draft:
        """A service that keeps one record for each `locale` would replace the customer's with the run's."""
        existing, noun, taken = self._bench.existing, self._kind.noun, dict(draft.taken)
        for name, sent in () if self._kind.parents else draft.constants().items():
            if sent in (used := existing.keys_in_use(noun, name)) and plain(name) not in _NEVER_KEYS:
                taken[name] = used
        draft = replace(draft, taken=taken)
        for name, sent in draft.constants().items():
            if sent in draft.taken.get(name, ()):
                raise Failed(
                    f"the account has one record for each `{name}`, so a write might replace one: "
                    f"if it would not, set {variable_for(name)}"
                )
        return draft

    async def _write(self, first: Draft) -> tuple[Draft, TrialRecord, Answer]:
        kind, handlers, written = self._kind, self._handlers, []
        # Clean-up needs these even if the discovery is killed during the write.
        for name, route, ids in handlers.likeliest():
            keys = self._draft(route, ids).keys(kind)
            kind.handling["search" if "query" in names_in(keys) else name] = keys

        async def send(draft: Draft) -> Answer:
            # A mended request may name one more parent.
            kind.parents = kinds_in(draft.ids)
            parents = [self._bench.standing[each] for each in kind.lineage()[:-1]]
            kind.handling["write"] = keys = self._avoiding_keys(draft).keys(kind)
            kind.has_text, kind.longest = sends_text(keys), draft.longest
            written.append(self._records.new(kind, parents, is_standing=True))
            return await self._records.write(written[-1])

        try:
            draft, answer = await self._bench.first_working(first, kind, send)
        except Failed as failure:
            if failure.code not in (400, 422) or kind.picks_words or "id" not in names_in(first.keys(kind)):
                raise
            kind.picks_words = True
            return await self._write(first)
        self._bench.note_stream(kind.handling["write"], answer)
        return self._avoiding_keys(draft), written[-1], answer

    def _guesses(self, record: TrialRecord, answer: Answer) -> list[IdGuess]:
        names = id_names(self._kind.noun, self._handlers.parameter)
        guesses = [each for doc in answer.documents[:3] for each in id_guesses(doc, names, record.holds)]
        if "id" in names_in(self._kind.handling["write"]):
            echo = next((each.path for each in guesses if each.value == record.id), ())
            guesses.insert(0, IdGuess(record.id, None, echo))
        if location := last_segment(answer.header("location")):
            guesses.insert(sum(each.is_likely for each in guesses), IdGuess(location, FROM_LOCATION))
        # Some routes answer with the parent, and a number may equal the parent's by chance.
        outer = {str(each.id) for each in record.parents if each.is_unique or each.holds(answer.text)}
        return [each for each in guesses if str(each.value) not in outer]

    async def _name(self, record: TrialRecord, written: Answer) -> None:
        """No guess at the id is used for a change before a read has shown the record under it."""
        kind, handlers, guesses = self._kind, self._handlers, self._guesses(record, written)
        likely = [each for each in guesses if each.is_likely]
        if guesses:
            self._settle(record, (likely or guesses)[0])
            # A path may need another of the reply's fields too, such as the name of the record's owner.
            self._learn_ids(record, written)
            self._handlers = handlers = handlers_of(self._survey, kind)
        is_found = False
        # Only a service that does not echo the text may be one whose reads show nothing but the id.
        for by_text in [True] * kind.has_text + [False] * (not record.stored.is_echoed):
            kind.has_text = by_text
            async for is_first in self._bench.trial.rounds():
                is_found = await self._find(record, guesses if is_first and by_text else likely[:2])
                if is_found or not (by_text and guesses and (handlers.gets or handlers.lists)):
                    break
            if is_found:
                break
        if not is_found:
            kind.has_text = sends_text(kind.handling["write"])
            self._without_a_read(record, likely)
        if kind.has_id:
            kind.is_unique = record.is_unique or is_unguessable(record.id)
            kind.is_random = is_random_uuid(record.id) and "id" not in names_in(kind.handling["write"])
            self._learn_ids(record, written)

    def _without_a_read(self, record: TrialRecord, likely: list[IdGuess]) -> None:
        """Only the write's reply speaks for the id, and the permit decides what that allows."""
        kind, handlers = self._kind, self._handlers
        if kind.parents and (not likely or (handlers.gets and self._route.verb == "ask")):
            self._records.forget(record)  # whatever it stored goes with the parent
            raise NoRecord
        if handlers.gets and handlers.deletes:
            self._records.name(record, likely[0].value if likely else None)
            route = handlers.gets[0][0].name
            raise Failed(f"{route} did not show the new record" if likely else "its reply gives no id")
        kind.handling.pop("get", None)
        if likely:
            kind.handling = {name: keys for name, keys in kind.handling.items() if name not in FINDERS}
            return self._settle(record, likely[0])
        record.stored.id = None
        kind.handling["write"].pop("id", None)
        if handlers.deletes or not kind.has_text:
            raise Failed("its reply gives no id for the new record")
        self._bench.pool.forget(kind)
        kind.handling["write"].pop("capture", None)
        kind.has_id, kind.handling = False, {"write": kind.handling["write"]}
        return None

    async def _find(self, record: TrialRecord, guesses: list[IdGuess]) -> bool:
        kind, values = self._kind, [str(each.value) for each in guesses]
        distinct = [each for at, each in enumerate(guesses) if values.index(str(each.value)) == at]
        for route, ids in self._handlers.gets[:_MOST_READS]:
            draft = self._draft(route, ids)
            for guess in distinct:
                self._settle(record, guess)
                answer = await self._records.read(draft.keys(kind), record)
                if record.is_in(answer):
                    kind.addresses.append(set(route.nouns_before(own_slot(ids, kind))))
                    kind.parameter = own_slot(ids, kind).name
                    kind.companions = _companions(ids)
                    self._seen_in("get", draft, record, answer)
                    return True
        likely = [each for each in guesses if each.is_likely]
        for route, ids in self._handlers.lists[:_MOST_READS]:
            try:
                draft, answer = await self._bench.first_working(
                    self._draft(route, ids), kind, lambda each: self._records.read(each.keys(kind), record)
                )
            except Failed:
                continue
            if not likely and record.is_in(answer):
                kind.handling["list"] = draft.keys(kind)  # a plan cannot name the record, but clean-up can
            for guess in likely if record.is_in(answer) else ():
                self._settle(record, guess)
                if records_of(record, answer, self._handlers.parameter):
                    kind.handling.pop("get", None)
                    self._seen_in(
                        "search" if "query" in names_in(draft.keys(kind)) else "list", draft, record, answer
                    )
                    return True
        return False

    def _seen_in(self, name: str, draft: Draft, record: TrialRecord, answer: Answer) -> None:
        keys, records = draft.keys(self._kind), records_of(record, answer, self._handlers.parameter)
        self._kind.handling[name] = keys | ({"records": records} if records else {})
        self._witness, self._seen = (name, draft), answer

    def _settle(self, record: TrialRecord, guess: IdGuess) -> None:
        kind, write = self._kind, self._kind.handling["write"]
        write.pop("id", None)
        if guess.source is not None:
            write["id"] = (
                as_literal(guess.source, template=False) if isinstance(guess.source, str) else guess.source
            )
        kind.id_path, kind.id_type, record.stored.id = guess.path, type(guess.value), guess.value

    async def _check_it_is_new(self, record: TrialRecord) -> None:
        self._records.name(record, record.id)
        if record.stored.state is State.FOREIGN:
            self._survey.moved = (
                f"{self._route.name} answered with a record that was there before, and may have replaced it"
            )
            self._records.stopped = self._survey.moved
            raise Failed(self._survey.moved)
        if self._witness and await self._records.look(record) is Holding.MERGED:
            # If a second record gets the same words, the service adds them, and they are no customer's.
            second = await self._bench.written(self._kind, self._bench.standing)
            await self._records.look(second)
            await self._records.remove(second)

    async def _delete(self, record: TrialRecord) -> bool:
        """False if the kind has to do without a delete."""
        kind, survey, reasons = self._kind, self._survey, []
        kind.handling.pop("delete", None)
        for route, ids in self._handlers.deletes[:_MOST_READS]:
            slot = own_slot(ids, kind)
            ids = ids | {
                each: kind.companions[plain(each.name)] for each in ids if plain(each.name) in kind.companions
            }
            if not self._bench.pool.is_safe(route, slot, kind.id):
                continue
            try:
                self._delete_draft = await self._try_delete(record, self._draft(route, ids))
            except Failed as failure:
                self._bench.fail(route, failure)
                reasons.append(f"{route.name}: {failure}")
            else:
                return True
        if (
            self._route.why_unwritten(disposable=survey.setting.disposable, deletable=False)
            or not record.stored.is_stored
        ):
            raise Failed(f"its records cannot be deleted{''.join(f' ({each})' for each in reasons[:1])}")
        kind.handling.pop("delete", None)
        return False

    async def _try_delete(self, record: TrialRecord, first: Draft) -> Draft:
        kind, state = self._kind, record.stored.state

        async def send(draft: Draft) -> Answer:
            kind.handling["delete"] = draft.keys(kind)
            return await self._records.delete(record)

        draft, _ = await self._bench.first_working(first, kind, send)
        if self._witness is None:
            return draft
        # A read by id may rightly, or wrongly, go on showing what a list has dropped. A run judges that.
        reads = [kind.handling[name] for name in ("get", "list", "search") if name in kind.handling]
        async for _ in self._bench.trial.rounds():
            for keys in reads:
                answer = await self._records.read(keys, record)
                self._bench.note_refusal(keys, answer)
                if not record.is_in(answer) or self._is_flagged(keys, record, answer):
                    return draft
        record.stored.state = state
        raise Failed("it was accepted, but the record still shows")

    def _is_flagged(self, keys: dict[str, Any], record: TrialRecord, answer: Answer) -> bool:
        """Maps a soft delete's flag to `active`."""
        rows = [
            next(
                (
                    row
                    for _, row in walk(each.documents)
                    if isinstance(row, dict) and record.id in row.values()
                ),
                None,
            )
            for each in (self._seen, answer)
        ]
        if isinstance(keys.get("records"), str) and (flag := active_flag(*rows)):
            keys["records"] = f"{keys['records'][:-1]}, active: {flag}}}"
            return True
        return False

    async def _write_to_stay(self, write: Draft, first: TrialRecord) -> tuple[Draft, TrialRecord]:
        bench, kind = self._bench, self._kind
        assert first.written is not None
        if (
            kind.parents
            and sum(str(each.value) == str(first.id) for each in self._guesses(first, first.written)) > 1
        ):
            # In a new service, a project's first issue has both id 1 and number 1. Another project's has not.
            async with bench.prepared({}, kind.parents[-1], [], spoils=True) as (_, stage, _):
                stage[kind] = await self._written_again(stage)
        record = await self._written_again(bench.standing, is_standing=True)
        before, now = first.stored.captures, record.stored.captures
        bench.pool.distrust(kind, lambda capture: before.get(capture) == now.get(capture))
        return await self._write_beside(write, record), record

    async def _write_beside(self, write: Draft, record: TrialRecord) -> Draft:
        """A value that every write sends may be the service's key for a record, and a run writes many."""
        kind, learnt = self._kind, self._kind.handling["write"]
        for draft in (write, *write.distinct()):
            kind.handling["write"] = learnt | draft.keys(kind)
            try:
                other = await self._bench.written(kind, self._bench.standing)
            except Failed as failure:
                if failure.was_turned_down:
                    continue
                raise
            if other.id == record.id or not await self._shows(record):
                self._records.forget(record)
                names = " or ".join(f"`{name}`" for name in write.constants()) or "values"
                raise Failed(f"a second write replaced the first, perhaps for having the same {names}")
            await self._records.remove(other)
            return draft
        if not kind.parents:
            raise Failed("it was refused while an earlier record was still there, and a run writes many")
        kind.handling["write"], kind.is_single = learnt, True
        return write

    async def _shows(self, record: TrialRecord) -> bool:
        async for _ in self._bench.trial.rounds():
            if self._witness is None or await self._records.look(record) is Holding.OURS:
                return True
        return False

    async def _written_again(self, stage: Stage, *, is_standing: bool = False) -> TrialRecord:
        """The id is looked for anew if the field that named the first record was only equal to it."""
        record = await self._bench.written(self._kind, stage, is_standing=is_standing)
        assert record.written is not None
        if await self._shows(record):
            return record
        if not await self._find(record, self._guesses(record, record.written)):
            raise Failed("a second record could not be read back by the id that named the first")
        self._learn_ids(record, record.written)
        return record

    def _learn_ids(self, record: TrialRecord, written: Answer) -> None:
        self._bench.pool.forget(self._kind)
        record.stored.captures.clear()
        self._kind.handling["write"]["capture"] = learn_ids(self._bench, record, self._route, written)

    def _draft(self, route: Route, ids: Binding) -> Draft:
        is_general = not route.mentions(self._kind.noun)  # a search of everything shows nothing unasked
        return self._survey.draft(route, ids, prompt="{query}" if is_general else "")


def _companions(ids: Binding) -> dict[str, Id]:
    """The other parts of a record's address, which its further routes take too."""
    return {plain(slot.name): each for slot, each in ids.items() if slot.place == "path" and not each.is_own}


def records_of(record: TrialRecord, answer: Answer, parameter: str = "") -> Any:
    """The `records` of a read that shows the record, if the row with its text has its id too."""
    kind = record.kind
    names = [plain(str(key)) for key in kind.id_path[-1:]] + [*id_names(kind.noun, parameter), "ids"]
    holds = record.holds if kind.has_text else lambda value: value == record.id
    for document in answer.documents:
        if found := records_at(document, holds, record.id, names):
            return as_literal(found, template=False) if isinstance(found, str) else found
    return None
