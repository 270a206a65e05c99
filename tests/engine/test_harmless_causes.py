"""What looks like a lost, changed or undeleted record is found on the fault, and on no correct service."""

import time
import uuid

import pytest
import uvloop

from tenantbleed.engine.episode import EpisodeRun, Mode
from tenantbleed.engine.rechecks import CAME_BACK, EVICTS, LAGS, MERGED, UNCHECKED, UNREPEATED
from tenantbleed.engine.session import open_session
from tenantbleed.model.episodes import Step
from tenantbleed.plan.loading import load_plan
from tenantbleed.scenarios.schedule import Schedule
from tenantbleed.scenarios.verdict import judge
from tests.support.awkward_memos import Indexed, Replacing, Trashing
from tests.support.memos import Memos, serving, sweep, verdicts
from tests.support.performing import duet

TAMPERING = duet(
    Step(0, "write", "store", 0, carries=0),
    Step(0, "get", "find", 0),
    Step(1, "update", "tamper", 0),
    Step(0, "get", "keep", 0, after=(2,), settle=True),
    Step(0, "delete", "remove", 0),
)
BOTH_WAYS_TO_TAMPER = pytest.mark.parametrize("scenario", [None, "cross-mutation"])


def outcome(service, directory, scenario=None, mode=Mode.SWEEP, interval="10ms", **plan_parts):
    """The codes of the scenario's first episode, and what its second looks put down to other causes."""

    async def main(plan):
        episode = (
            TAMPERING
            if scenario is None
            else Schedule(plan, 1, scenarios=[scenario], interleavings=["turns"]).episode(0)
        )
        async with open_session(plan) as session:
            history = await EpisodeRun(session, episode, 0, mode).run()
        return {each.code for each in judge(session.abilities, history).violations}, {
            *history.explained.values()
        }

    with serving(service, directory, **plan_parts) as plan:
        plan.write_text(plan.read_text().replace('"10ms"', f'"{interval}"'))
        return uvloop.run(main(load_plan(plan, {})))


class Tampered(Memos):
    """Calls `tried` when a stranger has tried to change a record. Unless that answers, it refuses."""

    def one(self, method, memo, caller, body):
        is_tried = memo and memo["owner"] != caller and method != "GET"
        return (is_tried and self.tried(memo)) or super().one(method, memo, caller, body)


class Deleting(Tampered):
    def tried(self, memo):
        del self.memos[memo["id"]]
        return {}, 404


class Clearing(Tampered):
    """A stranger's try takes all of the owner's records, and so the untouched twin too."""

    def tried(self, memo):
        self.memos = {id: each for id, each in self.memos.items() if each["owner"] != memo["owner"]}
        return {}, 404


class Full(Tampered):
    """After a stranger's change, it has no room for the writes of a second look."""

    is_full = False

    def tried(self, memo):
        self.is_full = True
        return self.memos.pop(memo["id"]) and {}, 200

    async def answer(self, request, caller, body):
        is_write = (request.method, request.url.path) == ("POST", "/memos")
        return ({}, 507) if self.is_full and is_write else await super().answer(request, caller, body)


class Flagging(Tampered):
    def tried(self, memo):
        memo["state"] = "closed"


class Expiring(Tampered):
    """Its records' lifetime is, as if by chance, the age at which a stranger first tried one."""

    lifetime = float("inf")

    def tried(self, memo):
        self.lifetime = min(self.lifetime, time.monotonic() - memo["at"])

    async def answer(self, request, caller, body):
        self.memos = {k: m for k, m in self.memos.items() if time.monotonic() - m["at"] < self.lifetime}
        return await super().answer(request, caller, body)


class Resetting(Tampered):
    """Its database is emptied once, as if by chance at a stranger's try."""

    was_reset = False

    def tried(self, memo):
        if not self.was_reset:
            self.was_reset, self.memos = True, {}
        return {}, 404


class Merging(Tampered):
    """Once, as if by chance at a stranger's try, another write of the owner's replaces the record."""

    was_merged = False

    def tried(self, memo):
        if not self.was_merged:
            self.was_merged, memo["text"], memo["title"], memo["meta"] = True, "A later note.", "Later", {}


class Firewalled(Tampered):
    is_shut = False

    def tried(self, memo):
        self.is_shut = True

    async def answer(self, request, caller, body):
        return ({}, 404) if self.is_shut else await super().answer(request, caller, body)


class Hiding(Tampered):
    """After each stranger's try, a firewall hides that record until a stranger tries another."""

    hidden = None

    def tried(self, memo):
        self.hidden = memo

    def one(self, method, memo, caller, body):
        return (
            ({}, 404) if memo is self.hidden and method == "GET" else super().one(method, memo, caller, body)
        )


@pytest.mark.parametrize("service", [Deleting, Clearing])
@BOTH_WAYS_TO_TAMPER
def test_a_record_that_a_stranger_removed_is_a_finding(tmp_path, service, scenario):
    assert outcome(service(), tmp_path, scenario) == ({"tenant-mutation"}, set())


@BOTH_WAYS_TO_TAMPER
def test_a_strangers_change_that_only_sets_a_state_is_a_finding(tmp_path, scenario):
    get = 'request = "GET /memos/{id}"\nrecords = "{id: id, content: text, active: state != \'closed\'}"'
    assert outcome(Flagging(), tmp_path, scenario, get=get) == ({"tenant-mutation"}, set())


@pytest.mark.parametrize(
    ("service", "reasons"),
    [
        (Expiring, {EVICTS, UNREPEATED}),  # a fresh record may expire before its control
        (Resetting, {UNREPEATED}),
        (Merging, {UNREPEATED}),
        (Firewalled, {UNCHECKED}),
    ],
)
@BOTH_WAYS_TO_TAMPER
def test_a_record_that_went_for_another_cause_is_no_finding(tmp_path, service, reasons, scenario):
    codes, explained = outcome(service(), tmp_path, scenario)
    assert not codes and (scenario or (explained and explained <= reasons))


def test_an_accepted_change_is_a_finding_though_no_fresh_record_can_be_written(tmp_path):
    assert outcome(Full(), tmp_path) == ({"tenant-mutation"}, set())


def test_a_record_that_shows_again_was_only_hidden(tmp_path):
    assert outcome(Hiding(), tmp_path) == (set(), {CAME_BACK})


@pytest.mark.parametrize(
    ("service", "expected"), [(Deleting, ({"tenant-mutation"}, set())), (Clearing, (set(), {EVICTS}))]
)
def test_under_load_a_loss_counts_only_if_the_older_twin_stays(tmp_path, service, expected):
    assert outcome(service(), tmp_path, mode=Mode.LOAD) == expected


class Behind(Indexed):
    """Refreshes for its first search, and for the sixth after a later write. The clock plays no part."""

    searches_left = 1

    async def answer(self, request, caller, body):
        if self.index and (request.method, request.url.path) == ("POST", "/memos"):
            self.searches_left = 6
        return await super().answer(request, caller, body)

    def is_due(self):
        self.searches_left -= 1
        return not self.searches_left


@pytest.mark.parametrize("scenario", ["deletion", "stale-update"])
def test_an_index_that_lags_for_writes_too_is_no_finding(tmp_path, scenario):
    assert outcome(Behind(), tmp_path, scenario) == (set(), {LAGS})


def test_a_lagging_index_that_never_drops_a_record_is_a_finding(tmp_path):
    assert outcome(Behind(keeps_deleted=True), tmp_path, "deletion") == ({"deleted-retrievable"}, set())


class Appending(Memos):
    """A user's second write is added to its first record."""

    async def answer(self, request, caller, body):
        older = [memo for memo in self.memos.values() if memo["owner"] == caller and "grown" not in memo]
        if older and (request.method, request.url.path) == ("POST", "/memos"):
            older[-1].update(text=f"{older[-1]['text']} {body['text']}", grown=True)
            return {"id": older[-1]["id"]}, 200
        return await super().answer(request, caller, body)


def test_two_writes_that_became_one_record_may_change_together(tmp_path):
    assert outcome(Appending(), tmp_path, "integrity") == (set(), {MERGED})


class Caching(Memos):
    """A write clears its cache of searches, and a delete does not."""

    def __init__(self):
        super().__init__()
        self.cache = {}

    async def kept(self, text):
        self.cache.clear()
        return text

    def listing(self, read, caller, query):
        return self.cache.setdefault((caller, query or uuid.uuid4()), super().listing(read, caller, query))


def test_a_cache_that_only_a_write_clears_is_not_taken_for_lag(tmp_path):
    """Writes count as prompt only if a few reads fit in half of the window, on a slow machine too."""
    assert outcome(Caching(), tmp_path, "deletion", interval="1s") == ({"deleted-retrievable"}, set())


@pytest.mark.parametrize(
    ("before", "after", "is_found"),
    [
        ({"deleted_at": None}, {"deleted_at": "2030-01-01T00:00:00Z"}, False),
        ({"status": "open"}, {"status": "TRASHED"}, False),
        ({"isActive": True}, {"isActive": False}, False),
        ({"deleted_at": "0001-01-01T00:00:00Z"}, {}, True),
        ({"updated_at": 1}, {"updated_at": 2}, True),
    ],
)
def test_a_read_by_id_may_give_a_deleted_record_only_if_it_says_so(tmp_path, before, after, is_found):
    codes, _ = outcome(Trashing(before, after), tmp_path, "deletion")
    assert codes == ({"deleted-retrievable"} if is_found else set())


@pytest.mark.parametrize(
    ("method", "fields", "is_found"),
    [("PUT", "", False), ("PATCH", "", True), ("PUT", ', meta = "{metadata}"', True)],
)
def test_an_update_may_blank_only_what_the_plans_request_left_out(tmp_path, method, fields, is_found):
    update = f'request = "{method} /memos/{{id}}"\njson = {{ text = "{{content}}"{fields} }}'
    codes, _ = outcome(Replacing(), tmp_path, "integrity", update=update)
    assert codes == ({"metadata-dropped"} if is_found else set())


class Titled(Memos):
    def listing(self, read, caller, query):
        hits = super().listing(read, caller, query)["hits"]
        return {"hits": [{"id": memo["id"], "text": memo["title"]} for memo in hits]}


@pytest.mark.parametrize("scenario", ["stale-update", "integrity"])
@pytest.mark.parametrize(("reads", "verdict"), [({}, "PASS"), ({"get": None}, "SKIPPED")])
def test_a_read_that_shows_only_titles_need_not_follow_an_update(tmp_path, scenario, reads, verdict):
    update = 'request = "PATCH /memos/{id}"\njson = { text = "{content}" }'
    assert verdicts(sweep(Titled(), tmp_path, scenario, most=1, update=update, **reads)) == {verdict}
