"""Sends each read with a record of every kind in place, and keeps it under the kinds that it shows."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter

from tenantbleed.discover.creating import records_of
from tenantbleed.discover.drafting import Draft, home_of
from tenantbleed.discover.existing import rows_in
from tenantbleed.discover.fields import query_input
from tenantbleed.discover.finding import learn_ids
from tenantbleed.discover.guessing import earlier_changes
from tenantbleed.discover.pool import Binding, Kind, is_within, kinds_in
from tenantbleed.discover.records import OWNER, TrialRecord
from tenantbleed.discover.routes import Route
from tenantbleed.discover.trial import Answer
from tenantbleed.discover.workbench import Failed, Stage, Workbench
from tenantbleed.model.documents import leaves
from tenantbleed.plan.abilities import window_of
from tenantbleed.plan.openapi.inputs import Input
from tenantbleed.plan.placeholders import names_in

_PUBLISHING = frozenset(("share", "publish", "public", "link"))
_HEALTH = frozenset(("health", "healthz", "ping", "version", "ready", "live"))
_MOST_HOMES = 4  # of a read that is no search


@dataclass
class _Result:
    draft: Draft
    answer: Answer
    stage: Stage
    homes: list[Kind]  # the kinds whose records it showed
    after: list[str]


class Reads:
    def __init__(self, bench: Workbench) -> None:
        self._bench, self._survey, self._pool = bench, bench.survey, bench.pool
        self._tried: set[tuple[object, ...]] = set()
        self._blind: dict[Route, tuple[Kind, str]] = {}  # kept though they showed no record
        # These have shown a record, or were refused to the account.
        self._settled = {route for route, (why, _) in self._survey.untested.items() if why == "forbidden"}
        self._known: list[Kind] = []
        self._lagging: list[Draft] = []
        self._crossings: list[Callable[[], Awaitable[None]]] = []

    async def try_all(self) -> None:
        """Sends what has become possible since the last time."""
        routes = [each for each in self._survey.routes if each.verb == "read"]
        results: dict[Route, list[_Result]] = {}

        async def job(route: Route) -> None:
            results[route] = await self._try(route)

        # A read may show a kind that could not be written when it was last sent.
        new, self._known = (
            {kind.noun for kind in self._pool.kinds if kind not in self._known},
            [*self._pool.kinds],
        )
        again = {each for each in routes if any(map(each.mentions, new)) or (new and query_input(each))}
        self._tried = {key for key in self._tried if key[0] not in again}
        self._settled -= again & self._survey.kept
        began = perf_counter()
        await self._bench.together(partial(job, route) for route in routes)
        # The first list that shows a record is the one called `list`, so those beside a write go first.
        written_at = {each.endpoint.path for each in self._survey.kind_of}
        for route in sorted(routes, key=lambda each: (each.endpoint.path not in written_at, len(each.nouns))):
            for result in results[route]:
                await self._keep(result)
        await self._try_lagging(began)

    async def _try(self, route: Route) -> list[_Result]:
        pool, slots = self._pool, self._pool.required(route)
        if len(open_slots := [each for each in slots if pool.is_open(route, each)]) == 1:
            return await self._try_each_kind(route, slots, open_slots[0])
        if route in self._settled:
            return []
        results: list[_Result] = []
        bindings = pool.bindings(route, slots)
        for ids in bindings[:1] if route in self._survey.kept else bindings:
            results = results or await self._try_forms(route, ids)
        is_shown = route in self._survey.kept and route not in self._blind
        if bindings and not (is_shown or any(each.homes for each in results)):
            has_worked = bool(results) or route in self._survey.kept
            results = await self._try_harder(route, bindings[0], has_worked=has_worked) or results
        return results

    async def _try_harder(self, route: Route, ids: Binding, *, has_worked: bool) -> list[_Result]:
        """A read may work, or show a record, only after a change such as `pin`, or with a filter."""
        pool, draft = self._pool, self._survey.draft(route, ids, prompt="")
        tries = [(draft, kind, [name]) for kind, name in earlier_changes(self._survey, route, ids)]
        filters = [
            replace(draft, ids=ids | {slot: id})
            for slot in pool.slots(route)
            for id in pool.fitting(route, slot, ids)[:1]
            if id.is_own and slot not in ids
        ]
        for each, kind, after in (*tries, *((each, None, None) for each in filters[:3])):
            is_enough = not has_worked and kind is not None and kind is home_of(ids)
            if (result := await self._send(each, kind, after)) and (result.homes or is_enough):
                return [result]
        return []

    async def _try_forms(self, route: Route, ids: Binding) -> list[_Result]:
        """A route whose question is optional is two reads, and one that can include more is another."""
        query, results = query_input(route), []
        for prompt in ("", "{query}") if query and not query.required else ("{query}",):
            if result := await self._send(self._survey.draft(route, ids, prompt=prompt)):
                results.append(result)
        for plain in results[:1]:
            wide = replace(plain.draft, expands=True)
            result = await self._send(wide)
            if result and result.homes and result.answer.documents != plain.answer.documents:
                results.append(result)
        self._lagging += [e.draft for e in results if not e.after and self._may_lag(e)]
        return [each for each in results if each.homes or each is results[0]]

    async def _try_each_kind(self, route: Route, slots: list[Input], slot: Input) -> list[_Result]:
        """A slot such as `collection_name` matches nothing by its name, so it gets each kind in turn."""
        pool, results, noun = self._pool, [], route.nouns_of(slot)[0]
        found = [each.id for each in pool.found if each.id.is_unique and not each.id.after]
        ids = [
            *pool.fitting(route, slot, {}),
            *(kind.id for kind in pool.kinds if kind.is_written and kind.has_id),
            *found,
        ]
        placed = {kind for kind in pool.kinds if any(op.route is route for op in kind.ops.values())}
        for id in dict.fromkeys(ids):
            for binding in pool.bindings(route, slots, {slot: id})[:1] if id.kind not in placed else ():
                draft = self._survey.draft(route, binding)
                ops = id.kind.ops if id.kind else {}
                filling = [name for name, op in ops.items() if op.keys.get("changes") and len(op.kinds) > 1]
                for after in ([], *([name] for name in filling[:1])):
                    result = await self._send(draft, id.kind if after else None, after)
                    if result and (result.homes or id.kind is None):
                        results.append(result)
                        placed |= {id.kind} if id.kind else set()
                        pool.learnt.setdefault(noun, []).extend([id] if id.is_unique else [])
                        break
        if not results:
            self._survey.leave(route, f"it showed no record, whichever id went in `{slot.name}`")
        return results

    async def _send(
        self, draft: Draft, home: Kind | None = None, after: list[str] | None = None
    ) -> _Result | None:
        """None if it was sent before, or does not work."""
        bench, route = self._bench, draft.route
        key = (route, repr(draft.keys(None)), *(after or ()), home if after else None)
        if key in self._tried:
            return None
        self._tried.add(key)
        try:
            async with bench.prepared(draft.ids, home, after or [], spoils=False) as (record, stage, chain):
                draft, answer = await bench.first_working(draft, None, partial(self._read, record, stage))
                is_changed = any(record.kind.ops[name].keys.get("changes") for name in chain)
                homes = self._homes(draft, answer, stage, record.kind if is_changed else None)
                return _Result(draft, answer, stage, homes, chain)
        except Failed as failure:
            bench.fail(route, failure)
            return None

    async def _read(self, record: TrialRecord, stage: Stage, draft: Draft) -> Answer:
        def shows_any(answer: Answer) -> bool:
            return any(each.is_in(answer) for each in stage.values() if each not in record.parents)

        keys = draft.keys(None)
        answer = await self._bench.records.read(keys, record, stage.values(), until=shows_any)
        # A record whose only text is one word is found by that word alone, and a prefix finds one record.
        for name in names_in(keys) & {"query", "prefix"} if answer.worked and record.is_standing else ():
            others = {
                each.values()[name]: each
                for each in stage.values()
                if each.kind.is_written and each.kind.has_text
            }
            others.pop(record.values()[name], None)
            for each in list(others.values())[:_MOST_HOMES]:
                more = await self._bench.records.read(keys, each, stage.values())
                answer = Answer(answer.pages + more.pages) if more.worked else answer
        return answer

    def _homes(self, draft: Draft, answer: Answer, stage: Stage, only: Kind | None) -> list[Kind]:
        route, named = draft.route, kinds_in(draft.ids)
        shown = [
            kind
            for kind, record in stage.items()
            if kind.is_written
            and (kind.has_text or kind.noun in route.nouns or record.is_unique)
            and record.is_in(answer)
        ]
        if only:
            return [only] if set(shown) - set(only.lineage()[:-1]) or stage[only].holds(answer.text) else []
        # A reply may well repeat an id that the request sent.
        shown = [kind for kind in shown if kind.has_text or kind not in named]
        shown = [kind for kind in shown if set(named) <= set(kind.lineage()) or kind is home_of(draft.ids)]
        # A reply about one kind often has its parents and children in it too.
        nouns = [noun for noun in route.nouns if any(kind.noun == noun for kind in shown)]
        shown = sorted(
            (kind for kind in shown if kind.noun in nouns[-1:] or not nouns), key=lambda k: k.number
        )
        if "query" in names_in(draft.keys(None)):
            return shown
        return [kind for kind in shown if all(kind not in each.lineage()[:-1] for each in shown)][
            :_MOST_HOMES
        ]

    async def _keep(self, result: _Result) -> None:
        draft, route = result.draft, result.draft.route
        earlier = [(each.kind, each.after) for each in draft.ids.values() if each.after and each.kind]
        if any(_PUBLISHING.intersection(kind.ops[name].route.said[-1:]) for kind, name in earlier):
            return self._survey.public.append(route)  # it reads by a link that the owner has published
        if not result.homes and (route in self._survey.kept or await self._is_public(result)):
            return None
        if blind := self._blind.pop(route, None):
            kind, name = blind
            if not any(name in op.keys.get("after", ()) for op in kind.ops.values()):
                self._pool.forget(kind, name)
                del kind.ops[name]
        homes = (
            [kind for kind, _ in earlier[:1]] or result.homes or [home_of(draft.ids) or self._survey.account]
        )
        for at, kind in enumerate(homes):
            wish = self._standard_name(draft, kind) if result.homes and not result.after else ""
            # Two writes may fill one table, which one resource's reads are enough to probe.
            if all(kind.noun != each.noun for each in homes[:at]) or (
                wish == "list" and wish not in kind.ops
            ):
                self._keep_under(kind, result, wish)
        # A thread's state shows its runs, and is how a change to the thread is seen too.
        if (named := home_of(draft.ids)) and not any(
            kind.noun in route.nouns or kind is named for kind in homes
        ):
            self._keep_under(named, replace(result, homes=[]), "")
        elif result.homes:
            self._settled.add(route)
        return None

    def _keep_under(self, kind: Kind, result: _Result, wish: str) -> None:
        bench, draft, route = self._bench, result.draft, result.draft.route
        keys, record = draft.keys(kind), result.stage.get(kind, bench.nobody)
        keys |= {"after": result.after} if result.after else {}
        for name, op in kind.ops.items():
            if op.route is route and op.keys.items() >= keys.items():
                # A file's text may show only a moment after its name, which is all that `get` saw at first.
                if (
                    name == "get"
                    and "active:" not in str(op.keys)
                    and (records := records_of(record, result.answer))
                ):
                    op.keys["records"] = records
                return
        if wish and wish not in kind.ops and (records := records_of(record, result.answer)):
            keys["records"], kind.handling[wish] = records, keys
        bench.note_stream(keys, result.answer)
        name = self._survey.keep(kind, draft, keys, wish)
        if not result.homes:
            self._blind[route] = kind, name
        if kind.is_written and record is bench.standing.get(kind):
            is_its_own = bool(result.homes) or not any(
                op.route is route for k in self._pool.kinds if k is not kind for op in k.ops.values()
            )
            if kinds_in(draft.ids) and not wish and is_its_own:
                keys["capture"] = learn_ids(bench, record, route, result.answer, name)
            self._crossings.append(partial(bench.cross, route, keys, record, result.stage))

    def _standard_name(self, draft: Draft, kind: Kind) -> str:
        if not (is_within(draft.ids, kind) and kind.has_text) or kind in kinds_in(draft.ids) or draft.expands:
            return ""
        if "query" in names_in(draft.keys(kind)):
            return "search"
        return "list" if kind.noun in draft.route.nouns[-2:] else ""

    async def _is_public(self, result: _Result) -> bool:
        """A read that gives anyone the same reply, with nothing that callers store, promises nothing."""
        draft, bench = result.draft, self._bench
        noun, document = draft.route.effect.noun, result.answer.document
        # Where colleagues can list each other, their profiles are shared by design.
        is_profile = draft.ids and isinstance(document, dict) and str(document.get("id")) == bench.owner_id
        if any(is_profile or each.route is draft.route for each in bench.directories):
            self._survey.public.append(draft.route)
            return True
        is_stored = any(each.verb != "read" and noun in each.nouns for each in self._survey.all_routes)
        has_rows = is_stored and (result.answer.document == [] or any(rows_in(result.answer, draft.route)))
        # A cache may give an anonymous caller what the owner has just been given.
        own = {bench.owner_id, bench.trial.identity(OWNER).user}
        is_personal = any(str(value) in own for _, value in leaves(document))
        if not self._survey.setting.has_credentials:
            return self._has_no_caller(draft, has_rows=has_rows)
        if draft.ids or has_rows or is_personal:
            return False
        answer = await bench.records.read(draft.keys(None), bench.nobody, anonymous=True)
        if noun in _HEALTH or (answer.worked and answer.documents == result.answer.documents):
            self._survey.public.append(draft.route)
        return draft.route in self._survey.public

    def _has_no_caller(self, draft: Draft, *, has_rows: bool) -> bool:
        """Where callers have no credentials, a request that names none of them is the same for all."""
        if names_in(draft.keys(None)) & {"tenant", "user"} or kinds_in(draft.ids):
            return False
        if has_rows:
            self._survey.leave(draft.route, "nothing in it says who is calling")
        else:
            self._survey.public.append(draft.route)
        return True

    def _may_lag(self, result: _Result) -> bool:
        draft, noun = result.draft, result.draft.route.effect.noun
        unshown = [k for k in self._pool.kinds if k.is_written and k.has_text and k not in result.homes]
        is_listing = not result.homes and any(
            kind.noun == noun and "list" not in kind.ops for kind in unshown
        )
        is_general = not any(kind.noun in draft.route.nouns for kind in result.homes)
        return is_listing or bool(unshown and is_general and "query" in names_in(draft.keys(None)))

    async def _try_lagging(self, began: float) -> None:
        """An index may be behind the writes, so searches are sent again after the consistency window."""
        drafts, self._lagging = self._lagging, []
        if drafts:
            await asyncio.sleep(max(0.0, began + window_of(self._bench.trial.session.plan) - perf_counter()))
        for draft in drafts:
            self._tried.discard((draft.route, repr(draft.keys(None)), None))
            count = sum(len(kind.ops) for kind in self._pool.kinds)
            if (result := await self._send(draft)) and result.homes:
                await self._keep(result)
            if sum(len(kind.ops) for kind in self._pool.kinds) > count:
                self._survey.slowest = window_of(self._bench.trial.session.plan)
        crossings, self._crossings = self._crossings, []
        await self._bench.together(crossings)
