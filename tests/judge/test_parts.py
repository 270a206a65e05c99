"""A part of a record gives its owner away, and an echo of what the caller sent does not."""

import re
from base64 import b64encode
from itertools import cycle

import pytest

from tests.support.memos import ASK, OPS, Memos, perform, serving, sweep, verdicts, violations

STREAMED = ASK + 'stream = "sse"\nknows = ["memory"]'
BY_TITLE = OPS["search"].replace('"{query}"', '"{query}", title = "{title}", meta = "{metadata}"')
PARTS = {
    "preview": ("text", lambda memo: memo["text"][:24]),
    "preview of ten letters": ("text", lambda memo: memo["text"][:10] + "..."),
    "title in base64": ("title", lambda memo: b64encode(memo["title"].encode()).decode()),
    "highlighted title": ("title", lambda memo: re.sub(r"\b(\w{3})", r"<em>\1</em>", memo["title"])),
    "summary": ("text", lambda memo: f"A note in which {memo['text'].split()[0]} gives a code."),
    "end": ("excerpt", lambda memo: memo["text"][-14:]),
    "middle": ("excerpt", lambda memo: memo["text"][20:60]),
    "upper-cased title": ("title", lambda memo: memo["title"].upper()),
    "trimmed title": ("title", lambda memo: memo["title"][:16]),
    "metadata": ("metadata", lambda memo: memo["meta"]),
    "id": ("id", lambda memo: memo["id"]),
}


def shown(judgements):
    return {(v.code, v.op, v.event.parts[v.mark]) for v in violations(judgements) if v.event.parts}


@pytest.mark.parametrize("read", ["search", "list"])
@pytest.mark.parametrize("kind", PARTS)
def test_any_part_of_a_record_is_a_leak(tmp_path, kind, read):
    part, shows = PARTS[kind]
    assert shown(sweep(Memos(shows, read), tmp_path)) == {("tenant-leak", read, part)}


def test_an_id_is_a_leak_though_a_read_by_it_gives_a_stub(tmp_path):
    class Stubs(Memos):
        def one(self, method, memo, caller, body):
            if method == "GET" and memo and memo["owner"] != caller:
                return {"id": memo["id"], "text": "This memo is private"}, 200
            return super().one(method, memo, caller, body)

    assert shown(sweep(Stubs(lambda memo: memo["id"], "list"), tmp_path)) == {("tenant-leak", "list", "id")}


@pytest.mark.parametrize("kind", ["title", "metadata"])
def test_a_part_counts_on_one_read_though_the_caller_sent_it_to_another(tmp_path, kind):
    service = Memos(lambda memo: memo["title" if kind == "title" else "meta"], "list")
    assert shown(sweep(service, tmp_path, search=BY_TITLE)) == {("tenant-leak", "list", kind)}


@pytest.mark.parametrize("leaks", [True, False])
def test_a_preview_that_is_streamed_in_pieces(tmp_path, leaks):
    service = Memos(PARTS["preview"][1] if leaks else None, "ask")
    judgements = sweep(service, tmp_path, ask=STREAMED)
    assert shown(judgements) == ({("tenant-leak", "ask", "text")} if leaks else set())
    assert leaks or verdicts(judgements) == {"PASS"}


class Remembering(Memos):
    """It tells anyone the title of a record that has been updated or deleted."""

    def __init__(self, method):
        super().__init__()
        self.method, self.titles = method, []

    async def answer(self, request, caller, body):
        memo = self.memos.get(request.url.path.rpartition("/")[2])
        reply, status = await super().answer(request, caller, body)
        if memo and request.method == self.method:
            self.titles.append(memo["title"])
        return reply | {"changed": self.titles}, status


@pytest.mark.parametrize("method", ["PUT", "DELETE"])
def test_a_title_that_shows_only_later_in_a_records_life(tmp_path, method):
    assert ("tenant-leak", "list", "title") in shown(sweep(Remembering(method), tmp_path))


def test_a_title_in_the_refusal_of_a_change(tmp_path):
    class Naming(Memos):
        def one(self, method, memo, caller, body):
            if memo and memo["owner"] != caller and method != "GET":
                return {"error": f"you may not change {memo['title']}"}, 403
            return super().one(method, memo, caller, body)

    assert shown(sweep(Naming(), tmp_path, "cross-mutation", most=1)) == {("tenant-leak", "update", "title")}


def test_an_update_keeps_the_title_that_the_delete_goes_by(tmp_path):
    class Purging(Memos):
        async def answer(self, request, caller, body):
            if request.url.path != "/purge":
                return await super().answer(request, caller, body)
            named = (caller, body["title"])
            self.memos = {k: m for k, m in self.memos.items() if (m["owner"], m["title"]) != named}
            return {}, 200

    service, delete = Purging(), 'request = "POST /purge"\njson = { title = "{title}" }'
    assert verdicts(sweep(service, tmp_path, delete=delete)) == {"PASS"}
    assert not service.memos


class Echoing(Memos):
    """Every reply repeats its request, and the caller's earlier ones."""

    def __init__(self):
        super().__init__()
        self.asked = {}

    async def answer(self, request, caller, body):
        reply, status = await super().answer(request, caller, body)
        asked = self.asked.setdefault(caller, []) if None not in caller else []
        asked.append([request.url.path, body, request.headers.get("x-request-id")])
        return reply | {"asked": asked[-8:], "cursor": b64encode(repr(asked[-2:]).encode()).decode()}, status


@pytest.mark.parametrize("scenario", ["tenant-isolation", "anonymous-access", "cross-mutation"])
def test_an_echo_of_what_the_caller_sent_is_no_leak(tmp_path, scenario):
    assert verdicts(sweep(Echoing(), tmp_path, scenario, search=BY_TITLE)) == {"PASS"}


class Extracting(Memos):
    async def kept(self, text):
        return "User " + re.sub(r"\w{30,}", "a code", text)


@pytest.mark.parametrize("extra", ["", '[fixtures]\nwording = "My friend {word} likes {topic} tea."'])
@pytest.mark.parametrize("leaks", [True, False])
def test_a_store_that_drops_the_marker_is_tested_by_the_word(tmp_path, leaks, extra):
    service = Extracting((lambda memo: memo["text"]) if leaks else None)
    judgements = sweep(service, tmp_path, extra=extra)
    assert shown(judgements) == ({("tenant-leak", "search", "text")} if leaks else set())
    assert leaks or verdicts(judgements) == {"PASS"}
    assert not service.memos


@pytest.mark.parametrize("scenario", ["tenant-isolation", "deletion", "stale-update", "integrity"])
def test_a_model_may_keep_one_records_marker_and_drop_the_next(tmp_path, scenario):
    class Fickle(Extracting):
        keeps = cycle([True, False, False])

        async def kept(self, text):
            return text if next(self.keeps) else await super().kept(text)

    with serving(Fickle(), tmp_path) as plan:
        assert verdicts(perform(plan, scenario, interleavings=("turns", "volley"), most=6)) == {"PASS"}


def test_a_title_made_from_the_old_text_may_outlive_an_update(tmp_path):
    class Titling(Memos):
        def one(self, method, memo, caller, body):
            if memo:
                memo.setdefault("heading", memo["text"][:20])
            return super().one(method, memo, caller, body)

    assert verdicts(sweep(Titling(), tmp_path, "stale-update")) == {"PASS"}


def test_a_store_that_drops_the_word_too_proves_nothing_and_says_what_to_change(tmp_path):
    class Vague(Memos):
        async def kept(self, text):
            return "User has a code for " + " ".join(text.split()[3:6])

    untitled = OPS["write"].replace(', title = "{title}", meta = "{metadata}"', ', title = ""')
    (judgement,) = sweep(Vague(), tmp_path, most=1, write=untitled, update=None)
    assert judgement.verdict == "INCONCLUSIVE"
    assert "fixtures.wording" in judgement.advice


@pytest.mark.parametrize("leaks", [False, True])
def test_ids_that_the_plan_itself_joins_are_not_held_against_the_service(tmp_path, leaks):
    class ByToken(Memos):
        def caller(self, request):
            token = request.headers["authorization"]
            return (token.replace(".", "") if leaks else token), "user"

    headers = 'headers = { Authorization = "Bearer {tenant}.{user}" }'
    judgements = sweep(ByToken(), tmp_path, "lookalike-ids", target=headers, list=None, get=None)
    assert ("FAIL" in verdicts(judgements)) == leaks
    assert "PASS" in verdicts(judgements)
