"""Sends each change that is no create to a record that was made for it, and keeps those that work."""

from functools import partial
from typing import Any

from tenantbleed.check.locating import id_guesses, id_names
from tenantbleed.discover.drafting import Draft, home_of
from tenantbleed.discover.finding import learn_ids
from tenantbleed.discover.guessing import earlier_changes
from tenantbleed.discover.pool import OWN_SPACE, Binding, Kind, is_within
from tenantbleed.discover.records import TrialRecord
from tenantbleed.discover.routes import Route
from tenantbleed.discover.trial import Answer
from tenantbleed.discover.workbench import Failed, Stage, Workbench
from tenantbleed.plan.openapi.inputs import Input
from tenantbleed.plan.placeholders import names_in

_MOST_OPEN = 3  # kinds that go in turn in a slot that matches none


class Changes:
    def __init__(self, bench: Workbench) -> None:
        self._bench, self._survey, self._pool = bench, bench.survey, bench.pool
        self._tried: set[tuple[object, ...]] = set()
        self._creates: set[Route] = set()

    async def try_all(self, creates: set[Route]) -> None:
        """Deletes go last, since most undo another change. `creates` have not worked as such."""
        self._creates, routes = creates, [each for each in self._survey.routes if each.verb != "read"]
        undoing = [each for each in routes if each.verb == "delete"]
        # A PATCH is likelier than a PUT to leave the rest of a record alone, so it becomes the `update`.
        patching = [each for each in routes if each.endpoint.method == "PATCH" and each not in undoing]
        for wave in (patching, [each for each in routes if each not in (*patching, *undoing)], undoing):
            await self._bench.together(partial(self._try, route) for route in wave)

    async def _try(self, route: Route) -> None:
        pool, slots = self._pool, self._pool.required(route)
        for ids in () if route in self._creates or self._is_kept(route) else pool.bindings(route, slots):
            related = [[name] for kind, name in earlier_changes(self._survey, route, ids) if ids]
            for after in [*related, []] if route.verb == "delete" else [[], *related]:
                if not self._is_kept(route):
                    await self._send(route, ids, after)
        if not (route in self._creates or self._is_kept(route) or pool.bindings(route, slots)):
            await self._try_a_new_part(route, slots)
        is_withheld = self._survey.untested.get(route, ("",))[0] == "withheld"
        for slot in (each for each in pool.slots(route) if pool.is_open(route, each) and not is_withheld):
            for id in pool.learnt.get(route.nouns_of(slot)[0], [])[:_MOST_OPEN]:
                is_placed = id.kind and any(op.route is route for op in id.kind.ops.values())
                for ids in () if is_placed else pool.bindings(route, slots, {slot: id})[:1]:
                    await self._send(route, ids, [], id.kind)

    async def _try_a_new_part(self, route: Route, slots: list[Input]) -> None:
        """Inside the run's record, a path may take any name for a part, as for a message in a chat."""
        last = max(slots, key=route.position, default=None)
        if last is None or last.place != "path" or last.shape.kind == "integer":
            return
        for ids in self._pool.bindings(route, slots, {last: OWN_SPACE})[:1]:
            was_untried = route not in self._survey.untested
            is_inside = any(slot.place == "path" and id.kind and id.is_own for slot, id in ids.items())
            after = [name for _, name in earlier_changes(self._survey, route, ids) if route.verb == "delete"]
            if is_inside and (after or route.verb != "delete"):
                await self._send(route, ids, after[:1])
            if was_untried:  # the id that it lacks is a better reason than this guess's refusal
                self._survey.untested.pop(route, None)

    def _is_kept(self, route: Route) -> bool:
        """A PUT that writes a record may update it too."""
        ops = ((name, op) for kind in self._survey.kinds for name, op in kind.ops.items())
        return route in self._survey.public or any(
            op.route is route and (name != "write" or route.verb != "update") for name, op in ops
        )

    async def _send(self, route: Route, ids: Binding, after: list[str], home: Kind | None = None) -> None:
        bench, key = self._bench, (route, *(each.template for each in ids.values()), *after)
        if key in self._tried:
            return
        self._tried.add(key)
        home = home or home_of(ids)
        if route.verb == "delete" and not home and not route.is_allowed:
            return
        first = self._survey.draft(route, ids, prompt="{content}", longest=home.longest if home else 0)
        for draft in (first, *first.commands()):
            try:
                async with bench.prepared(ids, home, after, spoils=True) as (record, stage, chain):
                    flipped = draft.flipping(record.written and record.written.document)
                    worked, answer = await bench.first_working(
                        flipped, None, partial(self._change, record, stage)
                    )
                    await self._keep(worked, answer, record, stage, chain)
            except Failed as failure:
                bench.fail(route, failure)
            await bench.check_existing(route)

    async def _change(self, record: TrialRecord, stage: Stage, draft: Draft) -> Answer:
        keys = draft.keys(record.kind)
        is_named_after_text = record.holds(record.id) and record.slug not in str(record.id).lower()
        if is_named_after_text and draft.route.verb == "update" and names_in(keys) & {"content", "title"}:
            raise Failed("it might rename the record, which could then not be found again")
        if record.kind.is_written:
            self._bench.records.reword(record)
        return await self._bench.records.change(keys, record, stage.values())

    async def _keep(
        self, draft: Draft, answer: Answer, record: TrialRecord, stage: Stage, after: list[str]
    ) -> None:
        bench, kind, route = self._bench, record.kind, draft.route
        keys = draft.keys(kind) | ({"after": after} if after else {})
        bench.note_stream(keys, answer)
        if kind is self._survey.account:
            return await self._keep_setting(draft, keys, record)
        is_update = route.verb == "update" and kind.is_written and not after and is_within(draft.ids, kind)
        is_update = is_update and "update" not in kind.ops and await self._shows_new_text(record, keys)
        name = self._survey.keep(kind, draft, keys, "update" if is_update else "")
        if not kind.is_written or is_update:
            return None
        guesses = id_guesses(answer.document, id_names(kind.noun), record.holds)
        is_copy = any(each.path == kind.id_path and each.value != record.id for each in guesses)
        # What an action copies, or a create makes without naming it, has the record's text.
        record.is_doubtful |= is_copy or route.verb in ("action", "create")
        if is_copy and "list" not in kind.handling and record.is_unique:
            bench.records.adopt(record, next(each.value for each in guesses if each.path == kind.id_path))
        keys["capture"] = learn_ids(bench, record, route, answer, name)

        return None

    async def _keep_setting(self, draft: Draft, keys: dict[str, Any], record: TrialRecord) -> None:
        """For a change that names no record. The caller's reads that show its text come after it."""
        bench, account = self._bench, self._survey.account
        for view in bench.directories:
            if record.is_in(await bench.records.read(view.keys, record, principal=view.principal)):
                return self._survey.public.append(draft.route)  # it is a part of the caller's profile
        name = self._survey.keep(account, draft, keys)
        for op in list(account.ops.values()):
            is_near = (
                op.route.verb == "read"
                and "after" not in op.keys
                and op.route.effect.noun in draft.route.nouns
            )
            if is_near and record.is_in(await bench.records.read(op.keys, record)):
                op.keys["after"] = [name]
        return None

    async def _shows_new_text(self, record: TrialRecord, keys: dict[str, Any]) -> bool:
        """Whether the new text has taken the old one's place. If not, the route changes something else."""
        witness = record.kind.witness
        if witness is None or not record.kind.has_text or names_in(keys).isdisjoint(("content", "title")):
            return False
        async for _ in self._bench.trial.rounds():
            answer = await self._bench.records.read(record.kind.handling[witness], record)
            rows = [row for page in answer.pages for row in page.records() or () if row.id == record.id]
            text = (str(rows[0].content) if rows else answer.text).lower()
            if any(word in text for word in record.markers[-1][1:]) and record.markers[0][1] not in text:
                return True
            if any(word in answer.text.lower() for word in record.markers[-1][1:]):
                break
        return False
