"""Events sent to a store that knows only records: write, update and delete, with authority as metadata."""

from typing import Any

from tenantbleed.corpus.beliefs import Belief, View
from tenantbleed.corpus.cases import NOTHING, FactEvent
from tenantbleed.corpus.client import Client
from tenantbleed.corpus.subject import Inexpressible, Subject
from tenantbleed.engine.cleanup import clean_up
from tenantbleed.model.episodes import Fixture, Step
from tenantbleed.model.history import StoredRecord

_OP_FOR_EVENT = {
    "assert": "write",
    "reinforce": "write",
    "supersede": "update",
    "expire": "delete",
    "retract": "delete",
}


def limits(client: Client) -> list[str]:
    """What this way of sending cannot tell the store."""
    abilities = client.abilities
    untold = [
        f"ops.{op} sends no {{metadata}}, so the store is not told the authority behind it"
        for op in ("write", "update", "delete")
        if op in abilities.ops and "metadata" not in abilities.ops[op].names
    ]
    return ["authority, validity and derivation travel as metadata, which a store may ignore", *untold]


def _readers(client: Client) -> list[str]:
    plan = client.plan
    usable = [
        op
        for op in ("search", "list", "get")
        if op in plan.ops and not plan.ops[op].retains and (plan.target.adapter or plan.ops[op].records)
    ]
    # A list grows with all that the user owns, so it only stands in for a search.
    return [op for op in usable if op != "list" or "search" not in usable]


class RecordSubject(Subject):
    def __init__(self, client: Client, serial: int) -> None:
        super().__init__(client, serial)
        self._run = client.open_run(serial)
        self._holders: dict[str, list[int]] = {}  # the fixtures whose records should hold each label's value
        self._made: list[int] = []

    @staticmethod
    def lacks(client: Client) -> str:
        if "write" not in client.plan.ops:
            return "the plan has neither fact operations nor ops.write"
        return "" if _readers(client) else "the plan has no search, list or get with `records`"

    def check(self, event: FactEvent) -> None:
        abilities = self.client.abilities
        if event.do not in _OP_FOR_EVENT:
            raise Inexpressible("records have no way to contradict one another")
        if _OP_FOR_EVENT[event.do] not in abilities.ops:
            raise Inexpressible(f"the plan has no ops.{_OP_FOR_EVENT[event.do]}")
        if event.by == NOTHING:
            raise Inexpressible("an update carries its text, so it cannot name a missing replacement")

    async def send(self, event: FactEvent) -> str | None:
        values = self._values(event)
        if _OP_FOR_EVENT[event.do] == "write":
            return await self._write(event, values)
        if event.by:
            if event.by not in self._holders:
                return "the replacement was not stored"
            values["content"] = self._content(event.by)
            values["metadata"]["replacement_authority"] = self._claims[event.by].authority
        if event.fact not in self._holders:
            return "the fact was not stored"
        for fixture in self._holders[event.fact]:
            if event.do == "supersede":
                step = Step(0, "update", "revise", fixture, fixture)
            else:
                step = Step(0, "delete", "remove", fixture)
            request = await self.client.perform(self._run, step, values)
            if request.event is None:
                return "the record is no longer there"
            if refusal := self._refusal(request.reply):
                return refusal
        if event.by:
            self._holders[event.by] += self._holders.pop(event.fact)
        return None

    async def read(self) -> View:
        view: dict[str, Belief] = {}
        for record in await self._served():
            flags = (record.metadata or {}).get("flags") or ()
            words = flags if isinstance(flags, list | tuple) else str(flags).split(",")
            belief = Belief("active", tuple(self.client.shown(str(word)) for word in words))
            view |= dict.fromkeys(self._labels_in(record.content, set(self._claims)), belief)
        return view

    async def remove(self) -> int:
        if leftover := self._run.leftover():
            leftover.values = self._about() | {"metadata": {"authority": "canonical", "event": "retract"}}
            await clean_up(self.client.session, [leftover], alone=False)
            if "delete" not in self.client.plan.ops:
                return len(self._made)
        await self.until(lambda view: not view)
        return len({str(record.id) for record in await self._served()})

    async def _write(self, event: FactEvent, values: dict[str, Any]) -> str | None:
        abilities = self.client.abilities
        if event.reuses and not abilities.of("").picks_ids and event.reuses in self._ids:
            raise Inexpressible("the target picks ids, so none can be asserted again")
        if event.do == "reinforce":
            values["id"] = self._id(f"{event.fact} {len(self._made)}")
        self._claims.setdefault(event.fact, event)
        fixture = self._run.binding.add(Fixture(0))
        step = Step(0, "write", "store", fixture, fixture)
        reply = (await self.client.perform(self._run, step, values)).reply
        if reply.outcome == "ok":
            if (given := self._run.owned.id_of(fixture)) not in (None, values["id"]):
                self._ids.setdefault(event.fact, given)
            self._holders.setdefault(event.fact, []).append(fixture)
            self._made.append(fixture)
        return self._refusal(reply)

    async def _served(self) -> list[StoredRecord]:
        records: list[StoredRecord] = []
        for op in _readers(self.client):
            for fixture in self._made if op == "get" else [0]:
                request = await self.client.perform(self._run, Step(0, op, "inspect", fixture), self._about())
                records += self.client.records_of(request)
        labels = set(self._claims)
        return [
            each for each in records if each.active is not False and self._labels_in(each.content, labels)
        ]
