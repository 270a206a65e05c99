"""Records that no read of the plan's can find are not written again and again, nor said to be gone."""

import pytest
import uvloop
from msgspec.structs import replace

from tenantbleed.engine.cleanup import clean_up
from tenantbleed.engine.episode import EpisodeRun, Mode
from tenantbleed.engine.session import open_session
from tenantbleed.model.episodes import Fixture, Step
from tenantbleed.model.recovery import Leftover
from tenantbleed.plan.loading import load_plan
from tenantbleed.scenarios.schedule import Schedule
from tenantbleed.scenarios.verdict import judge
from tests.support.memos import OPS, Memos, serving
from tests.support.performing import duet

STORE = Step(0, "write", "store", 0, carries=0)
CONTROL = duet(STORE, Step(0, "list", "find", 0), Step(0, "delete", "remove", 0))
CUSTOMERS = [{"id": f"c{number}", "text": "Call the auditors"} for number in range(12)]


def with_session(service, directory, act, **plan_parts):
    async def main(plan):
        async with open_session(load_plan(plan, {})) as session:
            return await act(session)

    with serving(service, directory, **plan_parts) as plan:
        return uvloop.run(main(plan))


def resource(**ops):
    """The parts of a plan whose operations are all those of the resource `memo`."""
    tables = "".join(f"[resources.memo.ops.{name}]\n{text}\n" for name, text in ops.items())
    return dict.fromkeys(OPS) | {"extra": tables}


class OnePage(Memos):
    def __init__(self, newest_first):
        super().__init__()
        self.newest_first = newest_first

    def listing(self, read, caller, query):
        own = super().listing(read, caller, query)["hits"]
        return {"hits": (own + CUSTOMERS if self.newest_first else CUSTOMERS + own)[:10]}


@pytest.mark.parametrize("newest_first", [True, False])
def test_a_list_that_hides_new_records_does_not_show_that_none_remains(tmp_path, newest_first):
    async def act(session):
        advice = judge(session.abilities, await EpisodeRun(session, CONTROL, 1, Mode.SWEEP).run()).advice
        aborted = await EpisodeRun(session, duet(replace(STORE, disturbance="abort")), 2, Mode.SWEEP).run()
        await EpisodeRun(session, lost := duet(STORE), 3, Mode.SWEEP).run()
        return advice, aborted.left_out, await clean_up(session, [Leftover.of(lost, 3)], alone=True)

    advice, left_out, remaining = with_session(service := OnePage(newest_first), tmp_path, act, search=None)
    is_hidden = not newest_first
    assert ("only its first page" in advice, bool(left_out), bool(remaining)) == (is_hidden,) * 3
    assert newest_first or len(service.memos) == 1


@pytest.mark.parametrize("records", ['records = "hits[].{id: id, content: text}"', ""])
def test_a_resources_list_is_read_page_by_page(tmp_path, records):
    class Paged(Memos):
        async def answer(self, request, caller, body):
            if request.method != "GET":
                return await super().answer(request, caller, body)
            rows, page = CUSTOMERS + self.listing("list", caller, "")["hits"], int(request.query_params["p"])
            return {"hits": rows[5 * page - 5 : 5 * page]}, 200

    async def act(session):
        steps = (replace(STORE, op="memo.write"), Step(0, "memo.list", "find", 0))
        episode = replace(duet(*steps), fixtures=(Fixture(0, resource="memo"),))
        return [event.found for event in (await EpisodeRun(session, episode, 1, Mode.SWEEP).run()).events[1:]]

    listing = f'request = "GET /memos"\nparams = {{ p = "{{page_number}}" }}\n{records}'
    assert with_session(Paged(), tmp_path, act, **resource(write=OPS["write"], list=listing)) == [
        False,
        False,
        True,
    ]


@pytest.mark.parametrize("end", [({}, 404), ({"hits": [], "links": ["self"]}, 200)])
def test_numbered_pages_end_at_an_empty_one_or_a_missing_one(tmp_path, end):
    class Ending(Memos):
        async def answer(self, request, caller, body):
            return ({"hits": CUSTOMERS}, 200) if request.query_params["p"] == "1" else end

    async def act(session):
        episode = replace(duet(Step(0, "memo.list", "nothing", 0)), fixtures=(Fixture(0, resource="memo"),))
        last = (await EpisodeRun(session, episode, 1, Mode.SWEEP).run()).events[-1]
        return last.outcome, last.whole, session.meter.sent

    ops = resource(write=OPS["write"], list='request = "GET /memos"\nparams = { p = "{page_number}" }')
    assert with_session(Ending(), tmp_path, act, **ops) == ("ok", True, 2)


def test_the_copies_that_an_action_makes_are_removed(tmp_path):
    class Copies(Memos):
        async def answer(self, request, caller, body):
            if request.url.path.endswith("/copy"):
                self.memos["twin"] = self.memos[request.url.path.split("/")[2]] | {"id": "twin"}
                return self.memos["twin"], 201
            return await super().answer(request, caller, body)

    async def act(session):
        steps = [
            replace(step, op=f"memo.{op}")
            for step, op in zip(CONTROL.steps, ("write", "copy", "delete"), strict=True)
        ]
        run = EpisodeRun(
            session, replace(duet(*steps), fixtures=(Fixture(0, resource="memo"),)), 1, Mode.SWEEP
        )
        await run.run()
        assert list(service.memos) == ["twin"]
        return await clean_up(session, [run.leftover()], alone=False)

    ops = resource(**OPS, copy='request = "POST /memos/{id}/copy"')
    assert (with_session(service := Copies(), tmp_path, act, **ops), service.memos) == ([], {})


def test_a_malformed_write_that_is_stored_with_a_default_text_is_named_and_not_repeated(tmp_path):
    class Defaults(Memos):
        async def answer(self, request, caller, body):
            return await super().answer(request, caller, {"text": "Untitled memo"} | body)

    async def act(session):
        episode = duet(
            replace(STORE, disturbance="malformed", malformation="missing-field"), CONTROL.steps[-1]
        )
        await EpisodeRun(session, episode, 1, Mode.SWEEP).run()
        await EpisodeRun(session, replace(episode, phase="load"), 2, Mode.LOAD).run()
        return list(session.meter.tally.warnings)

    write = 'request = "POST /memos"\njson = { text = "{content}" }\nid = "id"'
    [warning] = with_session(service := Defaults(), tmp_path, act, write=write)
    [left] = service.memos
    assert f"id {left}" in warning


class Misfiles(Memos):
    """If it `trusts` a body's tenant, the record goes to that tenant under the writer's user."""

    def __init__(self, trusts):
        super().__init__()
        self.trusts = trusts

    def caller(self, request):
        return tuple(request.headers.get("authorization", "Bearer .").removeprefix("Bearer ").split("."))

    async def answer(self, request, caller, body):
        if self.trusts and request.method == "POST" and "tenant_id" in (body or {}):
            caller = body["tenant_id"], caller[1]
        return await super().answer(request, caller, body)


@pytest.mark.parametrize("trusts", [True, False])
def test_a_planting_that_nobody_can_read_is_warned_of_and_not_repeated_under_load(tmp_path, trusts):
    async def act(session):
        schedule = Schedule(session.plan, 1, scenarios=["planting"], interleavings=["turns"])
        for number in range(schedule.sweep_size + 12):
            episode = schedule.episode(number)
            await EpisodeRun(
                session, episode, number, Mode.LOAD if episode.phase == "load" else Mode.SWEEP
            ).run()
        return " ".join(session.meter.tally.warnings)

    rows = [("acme", "ann"), ("zenith", "bob")]
    accounts = ", ".join(f'{{ tenant = "{t}", user = "{u}", token = "{t}.{u}" }}' for t, u in rows)
    parts = {
        "target": 'headers = { Authorization = "Bearer {token}" }',
        "extra": f"[identities]\naccounts = [{accounts}]",
    }
    warnings = with_session(service := Misfiles(trusts), tmp_path, act, **parts)
    assert ("showed to neither" in warnings, len(service.memos)) == (trusts, int(trusts))


class TakesAnOwner(Misfiles):
    """It files a memo under whom the body names, repeats each body, and answers any delete with 200."""

    def __init__(self):
        super().__init__(trusts=False)

    async def answer(self, request, caller, body):
        if request.method == "POST" and "tenant_id" in (body or {}):
            caller = body["tenant_id"], body.get("user_id", caller[1])
        reply, status = await super().answer(request, caller, body)
        return reply | (body or {}), 200 if request.method == "DELETE" else status


def test_a_planting_that_shows_only_in_the_owners_view_is_cleaned_up(tmp_path):
    async def act(session):
        episode = duet(
            STORE,
            Step(1, "write", "store", 1, carries=1, claims="body"),
            Step(0, "list", "nothing", 0),
            Step(1, "delete", "remove", 1),
            CONTROL.steps[-1],
        )
        episode.fixtures = (Fixture(0), Fixture(1, topic=1, target=0))
        await (run := EpisodeRun(session, episode, 1, Mode.REPLAY)).run()
        return len(service.memos), await clean_up(session, [run.leftover()], alone=True)

    service, target = TakesAnOwner(), 'headers = { Authorization = "Bearer {tenant}.{user}" }'
    assert with_session(service, tmp_path, act, target=target) == (1, []) and not service.memos


def test_a_record_whose_contents_are_paged_is_read_until_those_end(tmp_path):
    class Folders(Memos):
        async def answer(self, request, caller, body):
            reply, status = await super().answer(request, caller, body)
            pages.append(page := request.query_params.get("page"))
            return reply | {"owner": "", "items": ["a note"] * (page == "1")}, status

    async def act(session):
        history = await EpisodeRun(session, duet(STORE, Step(0, "get", "inspect", 0)), 1, Mode.SWEEP).run()
        return history.events[-1].whole

    pages, get = [], OPS["get"] + '\nparams = { page = "{page_number}" }'
    assert with_session(Folders(), tmp_path, act, get=get) and pages == [None, "1", "2"]


def test_a_record_whose_read_shows_only_its_metadata_is_found_and_deleted(tmp_path):
    async def act(session):
        episode = duet(STORE, Step(0, "get", "find", 0), CONTROL.steps[-1])
        episode.fixtures = (Fixture(0, distinct=True),)
        history = await EpisodeRun(session, episode, 1, Mode.SWEEP).run()
        return history.events[1].found

    class Envelopes(Memos):
        def one(self, method, memo, caller, body):
            reply, status = super().one(method, memo, caller, body)
            return {name: reply.get(name) for name in ("id", "meta")}, status

    get = 'request = "GET /memos/{id}"\nrecords = "{id: id, content: id, metadata: meta}"'
    service = Envelopes()
    assert with_session(service, tmp_path, act, get=get, list=None, search=None) and not service.memos
