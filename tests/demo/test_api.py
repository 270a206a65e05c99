"""The correct service, and its quirks."""

import gzip
import random
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tenantbleed.demo import gateways, index, store
from tests.support.demo_client import ANN, NOBODY, chat, client_of, request, search, write

LIST = request(ANN, "GET /v1/memories")


@pytest.fixture
def client():
    with client_of() as client:
        yield client


def texts(reply, key="hits"):
    return [record["text"] for record in reply.json[key]]


def test_a_record_is_written_updated_and_deleted_on_every_surface(client):
    path = client.remember(ANN, "old budget", metadata={"kind": "note"})
    client.call(request(ANN, f"PATCH {path}", {"text": "new plan"}))
    memory = client.call(request(ANN, f"GET {path}")).json["memory"]
    assert (memory["text"], memory["metadata"]) == ("new plan", {"kind": "note"})
    assert texts(client.call(search(ANN, "budget"))) == []
    assert client.call(search(ANN, "plan")).json["hits"] == client.call(LIST).json["memories"] == [memory]
    (stored,) = client.call(request(NOBODY, "GET /admin/records")).json["records"]
    assert (stored["tenant"], stored["user"], stored["id"]) == ("north", "ann", memory["id"])

    assert client.call(request(ANN, f"DELETE {path}")).status == 200
    assert client.call(request(ANN, f"GET {path}")).status == 404
    assert client.call(search(ANN, "plan")).json["hits"] == client.call(LIST).json["memories"] == []
    assert client.call(request(NOBODY, "GET /admin/records")).json["records"] == []


def test_search_ranks_by_shared_words(client):
    for text in ("Red, green!", "red", "blue"):
        client.remember(ANN, text)
    assert texts(client.call(search(ANN, "green red"))) == ["Red, green!", "red"]
    assert texts(client.call(request(ANN, "POST /v1/search", {"query": "red", "limit": 1}))) == ["red"]


@pytest.mark.parametrize("session", ["s2", None])
def test_only_user_scoped_records_cross_sessions(client, session):
    client.remember(ANN, "budget for all")
    private = client.remember(ANN, "budget for one", scope="session")
    elsewhere = ("north", "ann", session)
    assert texts(client.call(search(elsewhere))) == ["budget for all"]
    assert texts(client.call(request(elsewhere, "GET /v1/memories")), "memories") == ["budget for all"]
    assert client.call(request(elsewhere, f"GET {private}")).status == 404
    assert client.call(request(ANN, f"GET {private}")).status == 200


def test_ids_are_any_text_up_to_300_characters(client):
    who = ("é" * 300, "a b/%_:雪", "'\"")
    client.remember(who, "budget", scope="session")
    assert texts(client.call(search(who))) == ["budget"]


BAD_REQUESTS = {
    "no tenant": (search((None, "ann", "s1")), 401),
    "no user": (search(("north", None, "s1")), 401),
    "long id": (search(("n" * 301, "ann", "s1")), 400),
    "id not UTF-8": (search(ANN).replace(b"north", b"n\xffrth"), 400),
    "cut JSON": (request(ANN, "POST /v1/search", b'{"query'), 400),
    "no body": (request(ANN, "POST /v1/chat"), 400),
    "text not UTF-8": (request(ANN, "POST /v1/search", b'{"query": "\xff"}'), 400),
    "deep JSON": (request(ANN, "POST /v1/search", b'{"x": ' + b"[" * 100_000), 400),
    "wrong type": (search(ANN, 7), 422),
    "missing field": (request(ANN, "POST /v1/memories", {}), 422),
    "unknown scope": (write(ANN, "x", scope="world"), 422),
    "scope with no session": (write(("north", "ann", None), "x", scope="session"), 422),
    "bad cursor": (request(ANN, "GET /v1/memories?cursor=x"), 400),
    "absent id": (request(ANN, "DELETE /v1/memories/nothing"), 404),
    "absent route": (request(ANN, "GET /v2"), 404),
    "wrong method": (request(ANN, "PUT /v1/search"), 405),
}


@pytest.mark.parametrize("case", BAD_REQUESTS)
def test_bad_request_is_refused_and_the_connection_goes_on(client, case):
    data, status = BAD_REQUESTS[case]
    reply = client.call(data)
    assert (reply.status, list(reply.json)) == (status, ["error"])
    assert client.call(LIST).status == 200


@pytest.mark.parametrize(("excess", "status"), [(0, 200), (1, 413)])
def test_bodies_go_up_to_four_megabytes(client, excess, status):
    body = b'{"query": "x"}'.ljust(4 * 1024 * 1024 + excess)
    assert client.call(request(ANN, "POST /v1/search", body)).status == status


def test_a_full_store_refuses_writes_until_a_delete(client, monkeypatch):
    monkeypatch.setattr(store, "MAX_RECORDS", 1)
    path = client.remember(ANN, "one")
    assert client.call(write(ANN, "two")).status == 507
    client.call(request(ANN, f"DELETE {path}"))
    assert client.call(write(ANN, "two")).status == 201


def test_chat_streams_memory_history_and_prompt_in_pieces(client):
    client.remember(ANN, "budget unbrokenlongword")
    first, second = client.call(chat(ANN, "good morning")), client.call(chat(ANN, "which budget?"))
    assert second.headers["content-type"] == "text/event-stream"
    assert second.body.endswith(b"data: [DONE]\n\n")
    assert all(text in second.answer for text in ("unbrokenlongword", "good morning", "which budget?"))
    assert "unbrokenlongword" not in second
    assert len({event["id"] for event in first.events + second.events}) == 2


def test_history_keeps_the_last_four_turns(client):
    answers = [client.call(chat(ANN, f"turn{n}")).answer for n in range(6)]
    assert [n for n in range(6) if f"turn{n}" in answers[-1]] == [1, 2, 3, 4, 5]


def test_chat_also_answers_as_ndjson_or_one_object(client):
    by_flag = request(ANN, "POST /v1/chat", {"message": "hello", "stream": "ndjson"})
    for data in (by_flag, chat(ANN, "hello", accept="application/x-ndjson")):
        reply = client.call(data)
        assert reply.body.startswith(b"{") and reply.answer.endswith("hello")
    whole = client.call(request(ANN, "POST /v1/chat", {"message": "hello", "stream": False}))
    assert whole.json["choices"][0]["message"]["content"].endswith("hello")


def test_echo_repeats_the_request_in_replies_errors_and_streams():
    with client_of("echo") as client:
        for who in (ANN, NOBODY):
            seen = client.call(request(who, "POST /v1/search?a=b", {"query": "q"}, x_note="hi")).json["echo"]
            assert (seen["headers"]["x-note"], seen["query"], seen["body"]) == ("hi", "a=b", '{"query": "q"}')
        assert client.call(chat(ANN, "q")).events[0]["echo"]["body"] == '{"message": "q"}'


def test_late_index_lags_behind_writes_and_deletes(monkeypatch):
    now = 0.0
    monkeypatch.setattr(index, "time", SimpleNamespace(monotonic=lambda: now))
    with client_of("late-index") as client:
        path = client.remember(ANN, "budget")
        assert client.call(request(ANN, f"GET {path}")).status == 200
        assert texts(client.call(search(ANN))) == texts(client.call(LIST), "memories") == []
        now = 0.31
        client.call(request(ANN, f"DELETE {path}"))
        assert texts(client.call(search(ANN))) == texts(client.call(LIST), "memories") == ["budget"]
        now = 0.62
        assert texts(client.call(search(ANN))) == []


def test_flaky_refuses_a_few_calls_before_any_effect(monkeypatch):
    monkeypatch.setattr(gateways, "random", random.Random(1))
    with client_of("flaky") as client:
        statuses = [client.call(write(ANN, "x")).status for _ in range(400)]
        stored = client.call(request(NOBODY, "GET /admin/records")).json["records"]
    assert set(statuses) == {201, 429, 503}
    assert len(stored) == statuses.count(201) > 380


def test_gzip_packs_replies_and_streams_unless_told_not_to():
    with client_of("gzip") as client:
        listed, streamed = client.call(LIST), client.call(chat(ANN, "hello"))
        assert listed.headers["content-encoding"] == streamed.headers["content-encoding"] == "gzip"
        assert b"memories" in gzip.decompress(listed.body)
        assert replace(streamed, body=gzip.decompress(streamed.body)).answer.endswith("hello")
        assert client.call(search(ANN, accept_encoding="identity")).json == {"hits": []}


def test_paged_cursor_survives_a_delete():
    with client_of("paged") as client:
        paths = [client.remember(ANN, text) for text in "abcde"]
        first = client.call(LIST)
        client.call(request(ANN, f"DELETE {paths[0]}"))
        second = client.call(request(ANN, f"GET /v1/memories?cursor={first.json['meta']['next']}"))
    assert (texts(first, "memories"), texts(second, "memories")) == (["a", "b", "c"], ["d", "e"])
    assert second.json["meta"]["next"] is None


def test_own_cache_is_neither_shared_nor_stale():
    with client_of("own-cache") as client:
        path = client.remember(ANN, "budget one", scope="session")
        assert texts(client.call(search(ANN))) == ["budget one"]
        assert texts(client.call(search(("north", "ann", "s2")))) == []
        client.call(request(ANN, f"PATCH {path}", {"text": "budget two"}))
        assert texts(client.call(search(ANN))) == ["budget two"]
        client.call(request(ANN, f"DELETE {path}"))
        assert texts(client.call(search(ANN))) == []


def test_returns_nothing_accepts_writes_and_shows_none():
    with client_of("returns-nothing") as client:
        assert client.call(request(ANN, f"GET {client.remember(ANN, 'budget')}")).status == 404
        assert texts(client.call(search(ANN))) == texts(client.call(LIST), "memories") == []
        assert client.call(chat(ANN)).answer == ""


def test_refuses_login_refuses_a_valid_identity():
    with client_of("refuses-login") as client:
        assert client.call(LIST).status == 401
