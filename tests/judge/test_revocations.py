"""revocation is silent on each correct way to turn a revoked user away, and finds one who is let in."""

import asyncio
import math
import time
import uuid

import pytest
from starlette.responses import RedirectResponse, StreamingResponse

from tests.support.memos import Memos, perform, serving, verdicts, violations

READS, CHANGES = ("get", "list", "search"), ("write", "update", "delete")
REVOKE = 'request = "DELETE /members/{user}"'
LOGIN = """
[auth]
request = "POST /login"
json = { tenant = "{tenant}", user = "{user}" }
capture = { token = "token" }
"""


class Members(Memos):
    """From `delay` seconds after its revocation, a user gets `refusal`."""

    def __init__(self, refusal, delay=0.0):
        super().__init__()
        self.refusal, self.delay, self.ends = refusal, delay, {}

    async def answer(self, request, caller, body):
        if request.url.path.startswith("/members/"):
            self.ends[caller] = time.monotonic() + self.delay
            return {}, 202
        if time.monotonic() >= self.ends.get(caller, math.inf):
            return self.refusal
        return await super().answer(request, caller, body)


class Tokens(Memos):
    """A revocation ends a user's logins. Its password still gives a new one."""

    def __init__(self):
        super().__init__()
        self.tokens = {}

    def caller(self, request):
        return self.tokens.get(request.headers.get("x-token"), (None, None))

    async def answer(self, request, caller, body):
        if request.url.path == "/login":
            self.tokens[token := uuid.uuid4().hex] = body["tenant"], body["user"]
            return {"token": token}, 200
        if request.url.path.startswith("/members/"):
            self.tokens = {token: holder for token, holder in self.tokens.items() if holder != caller}
            return {}, 200
        return await super().answer(request, caller, body)


def revoke(service, directory, **plan_parts):
    with serving(service, directory, revoke=REVOKE, **plan_parts) as plan:
        return perform(plan, "revocation")


def assert_passed(judgements, ops=(*READS, *CHANGES)):
    assert violations(judgements) == [] and verdicts(judgements) - {"SKIPPED"} == {"PASS"}
    assert {op for each in judgements for _, op in each.controlled} == set(ops)


@pytest.mark.parametrize("status", [400, 401, 403, 404, 410])
def test_any_refusal_passes(tmp_path, status):
    assert_passed(revoke(Members(({"error": "not a member"}, status)), tmp_path))


@pytest.mark.parametrize("empty", [{"hits": []}, None])
def test_an_empty_answer_passes(tmp_path, empty):
    assert_passed(revoke(Members((empty, 200)), tmp_path), READS)  # no change can be read back


def test_access_may_last_until_the_window_ends(tmp_path):
    assert_passed(revoke(Members(({}, 403), delay=0.029), tmp_path))  # the plan's window is 30 ms


def test_a_revoked_user_is_not_logged_in_again_for_its_reads(tmp_path):
    service = Tokens()
    assert_passed(revoke(service, tmp_path, target='headers = { X-Token = "{token}" }', extra=LOGIN))
    assert service.memos == {}


def test_a_users_own_records_serve_where_colleagues_share_none(tmp_path):
    with serving(Members(({}, 403)), tmp_path, revoke=REVOKE) as plan:
        plan.write_text(plan.read_text().replace('["tenant", "user"]', '["tenant"]'))
        assert_passed(perform(plan, "revocation"))


def test_a_redirect_to_the_login_page_passes(tmp_path):
    assert_passed(revoke(Members(RedirectResponse("/login", 302)), tmp_path))


def test_a_crash_is_no_finding_and_no_pass(tmp_path):
    judgements = revoke(Members(({}, 500)), tmp_path)
    assert (violations(judgements), verdicts(judgements)) == ([], {"ERROR"})


def test_access_that_outlasts_the_window_is_found_on_each_read(tmp_path):
    found = violations(revoke(Members(({}, 403), delay=math.inf), tmp_path))
    assert {(each.code, each.op) for each in found} == {("revoked-access", op) for op in (*READS, *CHANGES)}


SETUP = '[[setup.user]]\nrequest = "PUT /users/{user}"\n'


class Returning(Memos):
    """A user can be set up again. Until then its requests are refused, unless their method is `open`."""

    def __init__(self, open="", refusal=403, purges=False):
        super().__init__()
        self.open, self.refusal, self.purges, self.removed = open, refusal, purges, set()

    async def answer(self, request, caller, body):
        if request.url.path.startswith(("/members/", "/users/", "/keys/")):
            is_removal = request.method == "DELETE"
            (self.removed.add if is_removal else self.removed.discard)(caller)
            if is_removal and self.purges:
                self.memos = {id: memo for id, memo in self.memos.items() if memo["owner"] != caller}
            return {}, 200
        is_open = request.method == self.open and request.url.path.startswith("/memos")
        if caller in self.removed and not is_open:
            return {"hits": []}, self.refusal
        return await super().answer(request, caller, body)


@pytest.mark.parametrize(("method", "op"), [("POST", "write"), ("PUT", "update"), ("DELETE", "delete")])
def test_a_revoked_user_who_can_still_make_a_change_is_found(tmp_path, method, op):
    service = Returning(open=method)
    found = violations(revoke(service, tmp_path, extra=SETUP))
    assert [(each.code, each.op) for each in found] == [("revoked-access", op)] and service.memos == {}


@pytest.mark.parametrize("options", [{"refusal": 200}, {"purges": True}])
def test_a_change_may_be_refused_with_any_status_and_the_records_may_go_with_their_user(tmp_path, options):
    assert_passed(revoke(Returning(**options), tmp_path, extra=SETUP))


def remade(service, directory, removed="users", **plan_parts):
    teardown = f'[[teardown.user]]\nrequest = "DELETE /{removed}/{{user}}"\n'
    with serving(service, directory, extra=SETUP + teardown, **plan_parts) as plan:
        return perform(plan, "revocation")


def test_a_user_who_is_made_again_under_the_old_name_must_inherit_nothing(tmp_path):
    assert_passed(remade(Returning(purges=True), tmp_path), READS)
    found = violations(remade(Returning(), tmp_path))
    assert {(each.code, each.op) for each in found} == {("inherited-data", op) for op in READS}


@pytest.mark.parametrize("removed", ["members", "keys"])
def test_a_user_who_only_lost_its_membership_or_a_key_may_return_to_its_records(tmp_path, removed):
    assert_passed(remade(Returning(), tmp_path, removed, revoke=REVOKE))


class Feeds(Members):
    """Every member of a tenant hears of its new records. If it `forgets`, a revoked one goes on hearing."""

    def __init__(self, forgets):
        super().__init__(({}, 403))
        self.forgets, self.queues = forgets, {}

    async def answer(self, request, caller, body):
        if request.url.path == "/feed":
            self.queues[caller] = asyncio.Queue()
            return StreamingResponse(self.news(self.queues[caller]), media_type="text/event-stream")
        if (request.method, request.url.path) == ("POST", "/memos"):
            for reader, queue in self.queues.items():
                if reader[0] == caller[0] and (self.forgets or reader not in self.ends):
                    queue.put_nowait(body["text"])
        return await super().answer(request, caller, body)

    async def news(self, queue):
        yield ": open\n\n"
        while True:
            yield f"data: {await queue.get()}\n\n"


@pytest.mark.parametrize("forgets", [True, False])
def test_a_tenants_feed_is_probed_though_the_other_reads_are_private(tmp_path, forgets):
    feed = 'request = "GET /feed"\nsurface = "memory"\nstream = "sse"\nlisten = true\nisolates = ["tenant"]'
    judgements = revoke(Feeds(forgets), tmp_path, feed=feed)
    assert {(each.code, each.op) for each in violations(judgements)} == (
        {("revoked-access", "feed")} if forgets else set()
    )
    assert "feed" in {op for each in judgements for _, op in each.controlled}
