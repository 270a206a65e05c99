"""Parts of values, JSON inside text, refusals in a body and errors in a stream."""

import json

import pytest

from tenantbleed.model.problems import Problem
from tenantbleed.plan.schema import Match, Operation
from tenantbleed.targets.adapter.reply import AdapterReply
from tenantbleed.targets.extraction import compile_lookup
from tenantbleed.targets.http import interpret
from tenantbleed.targets.reading import Reading

LAST = "/([^/]+)$"


def reply(body, headers=(), status=200, **operation):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return interpret(Operation(**operation), status, list(headers), body)


def test_a_match_gives_its_first_group():
    headers = [(b"Location", b"/pages/p7"), (b"Link", b"<?c=1>; rel=prev"), (b"Link", b"<?c=3>; rel=next")]
    result = reply(
        {"url": "/jobs/j1", "n": 1234, "say": "Answer: yes"},
        headers,
        id=Match(source="header:Location", pattern=LAST),
        next=Match(source="header:Link", pattern=r"c=(\d+)>; rel=next"),
        text=Match(source="say", pattern="Answer: (.*)"),
        reply_id=Match(source="n", pattern="^(..)"),
        capture={"job": Match(source="url", pattern=LAST), "none": Match(source="say", pattern=LAST)},
    )
    assert (result.record_id(), result.cursor(), result.text(), result.reply_id()) == ("p7", "3", "yes", "12")
    assert result.captures() == {"job": "j1"}


def test_a_match_reads_a_login_page_and_a_commands_output():
    csrf = Match(source="@", pattern='value="(.*?)"')
    assert reply(b'<input value="abc">', capture={"csrf": csrf}).captures() == {"csrf": "abc"}
    token = compile_lookup(Match(source="auth", pattern="Bearer (.*)"))
    assert [token({"auth": "Bearer t"}), token({"auth": "Bearer "}), token({})] == ["t", None, None]


def test_from_json_gives_null_for_what_is_not_json():
    lookup = compile_lookup("[].from_json(@).id")
    assert lookup(['{"id": 1}', "{", 5, "[" * 100_000, "\ud800", '{"id": 2}']) == [1, 2]


@pytest.mark.parametrize(
    ("status", "code", "expected"),
    [
        (200, "NO", ("refused", Problem.ABSENT)),
        (500, "NO", ("refused", Problem.ABSENT)),
        (403, "NO", ("refused", Problem.FORBIDDEN)),
        (200, "BROKE", ("failed", Problem.ERROR_IN_BODY)),
        (500, "BROKE", ("failed", Problem.SERVER_ERROR)),
        (200, None, ("ok", Problem.NONE)),
    ],
)
def test_refused_wins_over_the_status_and_error(status, code, expected):
    result = reply({"code": code}, status=status, refused="code == 'NO'", error="code")
    assert (result.outcome, result.problem) == expected


@pytest.mark.parametrize(("code", "outcome"), [("NO", "refused"), ("BROKE", "failed"), (None, "ok")])
def test_an_adapter_can_refuse_in_what_it_returns(code, outcome):
    reading = Reading.of(Operation(refused="code == 'NO'", error="code"))
    assert AdapterReply("get", reading, "ok", {"code": code}, started_at=0).outcome == outcome


@pytest.mark.parametrize(("stream", "line"), [("sse", "data: {}\n\n"), ("ndjson", "{}\n")])
@pytest.mark.parametrize(
    ("last", "keys", "problem"),
    [
        ({"error": {"message": "overloaded"}}, {}, Problem.ERROR_IN_STREAM),
        ({"type": "error"}, {}, Problem.ERROR_IN_STREAM),
        ({"error": None, "delta": {"error": "a word"}}, {}, Problem.NONE),
        ({"error": "retried"}, {"error": "fatal"}, Problem.NONE),
        ({"error": "timeout"}, {"surface": "spans"}, Problem.NONE),
        ({"type": "error"}, {"surface": "events"}, Problem.NONE),
    ],
)
def test_an_error_event_fails_a_stream(stream, line, last, keys, problem):
    for events in ([last], [{"text": "a"}, last]):
        result = reply("".join(line.format(json.dumps(e)) for e in events).encode(), stream=stream, **keys)
        assert (result.outcome, result.problem) == ("failed" if problem else "ok", problem)


def test_a_plain_document_may_have_an_error_field():
    assert reply({"error": "none"}).outcome == "ok"


@pytest.mark.parametrize(
    ("given", "cursor"),
    [
        ("https://a.test/notes/?q=x&after=cD0y%3D", "cD0y="),
        ("?after=2", "2"),
        ("a?b", "a?b"),
        (2, 2),
        (None, None),
    ],
)
def test_the_cursor_is_taken_out_of_a_link_to_the_next_page(given, cursor):
    assert reply({"next": given}, next="next", params={"after": "{cursor}"}).cursor() == cursor


@pytest.mark.parametrize(("relation", "cursor"), [("next", "2"), ("prev", None)])
def test_the_cursor_is_taken_out_of_a_link_header(relation, cursor):
    links = [(b"Link", f'</notes?page=2>; rel="{relation}", </notes?page=9>; rel="last"'.encode())]
    assert reply({}, links, next="header:Link", params={"page": "{cursor}"}).cursor() == cursor


def test_last_segment_gives_the_end_of_an_address():
    assert compile_lookup("[].last_segment(@)")(["https://a.test/notes/7/?x=1", 7, "8"]) == ["7", "8"]


@pytest.mark.parametrize(
    ("link", "cursor"),
    [
        ('</n?page=2>; type="a/b"; rel="next"', "2"),
        ('</n?page=1>; rel=prev, </n?page=2> ; REL = "last Next"', "2"),
        ('</n?page=1>; title="<; rel=next"; rel=prev', None),
        ('</n?page=1>; rel="next-archive"', None),
    ],
)
def test_a_links_relation_may_be_written_in_any_of_its_forms(link, cursor):
    assert (
        reply({}, [(b"Link", link.encode())], next="header:Link", params={"page": "{cursor}"}).cursor()
        == cursor
    )
