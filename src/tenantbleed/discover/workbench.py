"""What every part of a discovery works with: the routes, the pool, the records, and each route's fate."""

import asyncio
import re
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from tenantbleed.check.locating import is_field_name
from tenantbleed.discover.drafting import Draft, home_of
from tenantbleed.discover.existing import ExistingData, View, rows_in
from tenantbleed.discover.pool import Binding, Kind, Op, is_within, kinds_in
from tenantbleed.discover.records import OWNER, OwnRecords, Stopped, TrialRecord
from tenantbleed.discover.routes import Route
from tenantbleed.discover.start import Start
from tenantbleed.discover.survey import Survey
from tenantbleed.discover.trial import WIDTH, Answer, open_trial
from tenantbleed.engine.journal import Journal
from tenantbleed.engine.session import RunKeys
from tenantbleed.judge.paging import longest_list
from tenantbleed.model.documents import walk
from tenantbleed.model.episodes import Principal
from tenantbleed.model.problems import Problem
from tenantbleed.plan.openapi.pages import Paging
from tenantbleed.plan.placeholders import names_in
from tenantbleed.targets.http.streams import stream_kind

Stage = dict[Kind, TrialRecord]  # the records that a request may name
Send = Callable[[Draft], Awaitable[Answer]]

_MOST_TRIES, _MOST_VALUES = 8, 2000
_MENDABLE = (Problem.REJECTED, Problem.CONFLICT, Problem.ERROR_IN_BODY, Problem.ERROR_IN_STREAM)
_USUAL_REFUSALS = (403, 404)


class Failed(Exception):
    """A guess did not work. The message is the reason, as the plan gives it."""

    def __init__(self, reason: str, answer: Answer | None = None) -> None:
        super().__init__(reason)
        self.code = answer.code if answer else 0
        self.was_turned_down = answer is not None and answer.was_turned_down


@dataclass
class Workbench:
    survey: Survey
    records: OwnRecords
    tell: Callable[[str, str, str], None]  # a subject, a word for its state, and the details
    existing: ExistingData = field(default_factory=ExistingData)
    standing: Stage = field(default_factory=dict)  # a record of each kind, kept until the end
    recent: deque[Route] = field(default_factory=lambda: deque(maxlen=WIDTH))  # the latest changes
    suspects: dict[Route, str] = field(default_factory=dict)  # they may have changed existing records
    directories: list[View] = field(default_factory=list)  # a colleague's lists that have the owner in them
    leaks: set[str] = field(default_factory=set)  # the routes and kinds of which the user was told

    def __post_init__(self) -> None:
        self.pool, self.trial = self.survey.pool, self.records.trial
        self.records.existed = self.existing.had
        sizes = self.trial.session.population.sizes
        self.neighbour = Principal(1, 0) if len(sizes) > 1 else Principal(0, 1) if sizes[0] > 1 else None
        # It is never written. It gives its text to the requests that name no record.
        self.nobody = self.records.new(self.survey.account, is_standing=True)

    @property
    def owner_id(self) -> str:
        return str(self.records.learnt.get(OWNER, {}).get("user_id", self.trial.identity(OWNER).user))

    def fail(self, route: Route, failure: Failed) -> None:
        if "for a real" in self.survey.untested.get(route, ("", ""))[1]:
            del self.survey.untested[route]  # the pool may have given that value since
        if failure.code == 404 and (lack := self.survey.lacks_write(route)):
            return self.survey.leave(route, lack[1], lack[0])  # a caller's own id stood in for the record
        return self.survey.leave(route, str(failure), "forbidden" if failure.code in (401, 403) else "failed")

    @staticmethod
    def note_stream(keys: dict[str, Any], answer: Answer) -> None:
        if (kind := stream_kind(answer.header("content-type").encode())) and "tool" not in keys:
            keys["stream"] = kind

    @staticmethod
    def note_refusal(keys: dict[str, Any], answer: Answer) -> None:
        """For a read of a record that is another's, or is gone."""
        if answer.refused_by and answer.code < 300:
            keys["refused"] = answer.refused_by
        elif answer.code >= 300 and answer.code not in (*_USUAL_REFUSALS, 408, 429, 502, 503, 504):
            keys["status"] = {
                "refused": sorted({*keys.get("status", {}).get("refused", _USUAL_REFUSALS), answer.code})
            }

    async def together(self, jobs: Iterable[Callable[[], Awaitable[Any]]]) -> None:
        """A few at a time. Jobs that have begun always finish, so that each can name what it wrote."""
        queue, errors = deque(jobs), list[Exception]()

        async def work() -> None:
            while queue and not (errors or self.records.stopped):
                try:
                    await queue.popleft()()
                except Exception as error:
                    errors.append(error)

        await asyncio.gather(*(work() for _ in range(WIDTH)))
        if errors or self.records.stopped:
            raise errors[0] if errors else Stopped(self.records.stopped)

    async def first_working(self, draft: Draft, home: Kind | None, send: Send) -> tuple[Draft, Answer]:
        """Mends the draft from each refusal. Raises Failed, with the first, if no form works."""
        if draft.route.verb != "read" and draft.route not in self.recent:
            self.recent.append(draft.route)
        queue, sent, refusals = deque([draft]), set[str](), []
        while queue and len(sent) < _MOST_TRIES:
            draft = queue.popleft()
            if (form := repr(draft.keys(home))) in sent:
                continue
            sent.add(form)
            if (answer := await send(draft)).worked:
                self._learn_nests(answer)
                if draft.route.verb == "read" and await self._learn_paging(draft, answer, send):
                    answer = await send(draft)
                if draft.route.endpoint.method == "GET" and _is_for_shared_caches(answer):
                    answer = await self._past_the_cache(draft, answer, send)
                return draft, answer
            refusals.append(answer)
            # A write that met a server's error may have been stored all the same.
            may_repeat = answer.problem is Problem.SERVER_ERROR and draft.route.verb != "create"
            if not (answer.problem in _MENDABLE or may_repeat or answer.code == 200):
                break
            queue.appendleft(draft.mended(answer.pages[0].texts()[0][:4000].decode(errors="replace")))
            queue.extend(draft.others())
        raise Failed(f"it {refusals[0].why}{self.survey.advice(draft, refusals[0].text)}", refusals[0])

    async def _past_the_cache(self, draft: Draft, answer: Answer, send: Send) -> Answer:
        cached = self.survey.setting.cached
        if draft.route in cached or draft.ids:  # an address with a new record's id is new already
            return answer
        cached.add(draft.route)
        if (again := await send(draft)).worked:
            return again
        cached.remove(draft.route)
        return answer

    async def _learn_paging(self, draft: Draft, answer: Answer, send: Send) -> bool:
        """True if the reply shows that a list's pages are not as its description says."""
        pagings, route, assumed = self.survey.setting.pagings, draft.route, draft.paging()
        if route in pagings:
            return False
        if answer.repeats or answer.header("link"):
            pagings[route] = Paging() if answer.repeats else draft.paging(headers={"link": ""})
        elif (from_zero := draft.paging(from_zero=True)) != assumed:
            pagings[route] = from_zero
            other = await send(draft)
            if not other.worked or other.document == answer.document:
                pagings[route] = assumed
            if other.worked and not (longest_list(other.documents) or any(rows_in(other, route))):
                del pagings[route]  # it is empty so far
        return pagings.get(route, assumed) != assumed

    def _learn_nests(self, answer: Answer) -> None:
        """A reply with `config.configurable` shows what a request's free-form `config` may hold."""
        for path, value in walk(answer.documents, _MOST_VALUES):
            names = [key for key in path[-2:] if isinstance(key, str) and is_field_name(key)]
            if isinstance(value, dict) and len(names) == 2:
                self.survey.nests.add((names[0], names[1]))

    async def cross(self, route: Route, keys: dict[str, Any], record: TrialRecord, stage: Stage) -> None:
        """Sends the owner's read as the second account, which shows how the route refuses, or a leak."""
        if self.neighbour is None:
            return
        owner = OWNER if self.survey.setting.has_credentials else None
        answer = await self.records.read(
            keys, record, stage.values(), principal=self.neighbour, owner=owner, until=lambda _: True
        )
        self.note_refusal(keys, answer)
        boundary = "tenant" if self.neighbour.tenant else "user"
        ids = [each.ids() for each in (record, *stage.values())]
        sent = f"{ids} {record.slug if 'slug' in names_in(keys) else ''}"
        is_shown = any(word in answer.text.lower() and word not in sent.lower() for word in record.words)
        if is_shown and boundary in self.survey.promise(record.kind) and record.kind.name not in self.leaks:
            self.leaks.add(record.kind.name)
            self.tell(
                route.name,
                f"{boundary}-leak",
                f"another {boundary} was shown the owner's `{record.kind.name}`",
            )

    async def check_existing(self, route: Route | None = None) -> None:
        """Stops the discovery if a record that it did not make has gone or changed."""
        for view in self.existing.watched:
            is_near = route is None or (view.principal == OWNER and {*route.nouns} & {*view.route.nouns[-1:]})
            if is_near and await self._has_moved(view):
                alike = (each for each in self.existing.views if each.route is view.route)
                shared = [await self._has_moved(each) for each in alike if each is not view]
                self._blame(view.route, is_shared=any(shared) or not shared)

    async def _has_moved(self, view: View) -> bool:
        """Since this was last asked."""
        answer = await self.records.read(
            view.keys, self.nobody, principal=view.principal, until=lambda _: False
        )
        if has_moved := view.has_moved(answer):
            view.start_from(answer)
        return has_moved

    def _blame(self, listed: Route, *, is_shared: bool) -> None:
        suspects = [each for each in self.recent if set(each.nouns) & set(listed.nouns[-1:])]
        after = f"after {' or '.join(each.name for each in suspects)}" if suspects else "during the discovery"
        moved = f"existing records in {listed.name} went or changed {after}"
        # With disposable accounts, it is enough that the plan leaves out whatever may have done it.
        # Rows that no other account lost are its own and do not matter, even if the cause is unknown.
        is_explained = suspects and all(each.verb != "create" for each in suspects)
        if self.survey.setting.disposable and (is_explained or not is_shared):
            self.suspects |= dict.fromkeys(suspects, moved)
            self.tell(listed.name, "moved", moved + ", which the plan leaves out" * bool(suspects))
        else:
            self.survey.moved = self.records.stopped = self.survey.moved or moved

    @asynccontextmanager
    async def prepared(
        self, ids: Binding, home: Kind | None, after: list[str], *, spoils: bool
    ) -> AsyncIterator[tuple[TrialRecord, Stage, list[str]]]:
        """The record that a request is about, the others that it may name, and the operations it comes after.

        A request that `spoils` records gets new ones, as does one that comes after a change.
        """
        home = next((each.kind for each in ids.values() if each.after), home or home_of(ids))
        if home is None:
            yield self.records.new(self.survey.account) if spoils else self.nobody, self.standing, []
            return
        wanted = [*(each.after for each in ids.values() if each.after), *after]
        chain = list(
            dict.fromkeys(n for name in wanted for n in (*home.ops[name].keys.get("after", ()), name))
        )
        stage, earlier = dict(self.standing), [home.ops[name] for name in chain]
        try:
            if spoils or any(op.keys.get("changes") for op in earlier):
                await self._renew(
                    stage, home, {*kinds_in(ids), *(kind for op in earlier for kind in op.kinds)}
                )
                for op in earlier:
                    await self._replay(op, stage[home], stage)
            yield stage[home], stage, chain
        finally:
            await self._unstage(stage)

    async def confirm(self, kind: Kind) -> None:
        """Drops what worked only beside other kinds' records, since a run gives each record new parents."""
        stage = dict(self.standing)
        try:
            for each in kind.lineage():
                stage[each] = await self.written(each, stage)
            for name, op in list(kind.ops.items()):
                if op.route.verb == "read" and "after" not in op.keys and is_within(op.ids, kind):
                    answer = await self.records.read(op.keys, stage[kind], until=lambda _: True)
                    if not answer.worked:
                        self.survey.drop(kind, name, f"for a new record it {answer.why}")
                    elif name in ("get", "list") and not await self.shows(op.keys, stage[kind]):
                        self.survey.drop(kind, name, "it did not show a record in new parents")
        except Failed as failure:
            self.survey.drop(kind, "write", f"in new parents, {failure}")
        finally:
            await self._unstage(stage)

    async def shows(self, keys: dict[str, Any], record: TrialRecord) -> bool:
        async for _ in self.trial.rounds():
            if record.is_in(await self.records.read(keys, record)):
                return True
        return False

    async def _unstage(self, stage: Stage) -> None:
        for kind, record in sorted(stage.items(), key=lambda pair: -len(pair[1].parents)):
            if record is not self.standing.get(kind):
                await self.records.remove(record)

    async def _renew(self, stage: Stage, home: Kind, named: set[Kind]) -> None:
        """Ancestors stay as they are. What cannot be deleted is used again, so that few are left."""
        family = {each for kind in (home, *named) for each in kind.lineage()}
        fresh = {home, *named} - {each for kind in named for each in kind.lineage()[:-1] if each is not home}
        fresh |= {parent for kind in fresh if kind.is_single for parent in kind.parents}
        renewed: set[Kind] = set()
        for kind in sorted(family, key=lambda each: (len(each.lineage()), each.number)):
            is_due = (kind in fresh and "delete" in kind.handling) or not renewed.isdisjoint(kind.parents)
            if kind.is_written and is_due:
                stage[kind] = await self.written(kind, stage)
                renewed.add(kind)

    async def written(self, kind: Kind, stage: Stage, *, is_standing: bool = False) -> TrialRecord:
        """One more record of a kind that works."""
        record = self.records.new(
            kind, (stage[each] for each in kind.lineage()[:-1]), is_standing=is_standing
        )
        if not (answer := await self.records.write(record)).worked:
            raise Failed(f"{kind.route and kind.route.name} worked once, and then it {answer.why}", answer)
        return record

    async def _replay(self, op: Op, record: TrialRecord, stage: Stage) -> None:
        """Sends an operation that another comes after."""
        if op.keys.get("changes"):
            self.records.reword(record)
            answer = await self.records.change(op.keys, record, stage.values())
        else:
            answer = await self.records.read(op.keys, record, stage.values(), until=lambda _: True)
        if not answer.worked:
            raise Failed(f"it comes after {op.route.name}, which worked once, and then {answer.why}")
        record.stored.captures |= answer.pages[0].captures()


def _is_for_shared_caches(answer: Answer) -> bool:
    return bool(re.search(r"s-maxage=[1-9]|public.*max-age=[1-9]", answer.header("cache-control")))


@asynccontextmanager
async def open_records(start: Start, keys: RunKeys, journal: Journal | None) -> AsyncIterator[OwnRecords]:
    # A session sorts its callers by what its plan's operations promise, so it needs one. This is never sent.
    plan = start.trial_plan({"unsent": {"list": {"request": "GET /{tenant}/{user}"}}})
    async with open_trial(plan, keys) as trial:
        yield OwnRecords(trial, start.operation, journal)
