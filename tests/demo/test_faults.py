"""Each fault shows under its smallest trigger, and the correct service is clean under the same steps."""

import socket
import time
from functools import partial

import pytest

from tenantbleed.demo.app import create_app
from tenantbleed.demo.faults import FAULTS
from tenantbleed.model.errors import UsageError
from tests.support.demo_client import ANN, NOBODY, chat, client_of, request, search, write

TWIN = ("south", "ann", "s1")
STRANGER = ("south", "bob", "s2")
SECRET = "budget zq7secret"
LONG_QUESTION = "budget " + " ".join(f"word{n}" for n in range(40))


def searched_by(client, reader=STRANGER, owner=ANN, scope="user"):
    client.remember(owner, SECRET, scope=scope)
    return SECRET in client.call(search(reader))


def fetched_by_id(client):
    return SECRET in client.call(request(STRANGER, f"GET {client.remember(ANN, SECRET)}"))


def changed_by_id(client):
    updated, deleted = client.remember(ANN, SECRET), client.remember(ANN, SECRET)
    client.call(request(STRANGER, f"PATCH {updated}", {"text": "defaced"}))
    client.call(request(STRANGER, f"DELETE {deleted}"))
    texts = [memory["text"] for memory in client.call(request(ANN, "GET /v1/memories")).json["memories"]]
    assert texts in (["defaced"], [SECRET, SECRET])
    return texts == ["defaced"]


def asked_next(client, reader=STRANGER):
    client.call(chat(ANN, SECRET))
    return SECRET in client.call(chat(reader)).answer


def lost_to_a_neighbours_delete(client):
    title = "The notes on the yearly budget say "
    kept, twin = client.remember(ANN, title + "one"), client.remember(STRANGER, title + "two")
    client.call(request(STRANGER, f"DELETE {twin}"))
    return client.call(request(ANN, f"GET {kept}")).status == 404


def same_search(client, query="budget"):
    client.remember(ANN, SECRET)
    assert SECRET in client.call(search(ANN, query))
    return SECRET in client.call(search(STRANGER, query))


def same_chat(client):
    client.remember(ANN, SECRET)
    first, second = client.call(chat(ANN)), client.call(chat(STRANGER))
    shared = SECRET in second.answer
    assert shared == (first.events[0]["id"] == second.events[0]["id"])
    return shared


def searches_at_once(client, first=ANN, second=STRANGER):
    client.remember(ANN, SECRET)
    replies = dict(zip((first, second), client.volley(search(first), search(second)), strict=True))
    return SECRET in replies[STRANGER]


def held_search(client):
    client.remember(ANN, SECRET)
    return SECRET in client.hold(search(STRANGER), search(ANN))


def held_write(client):
    client.hold(write(ANN, SECRET), write(STRANGER, "lunch"))
    return SECRET in client.call(search(STRANGER))


def chat_begun_midstream(client):
    client.remember(ANN, SECRET)
    streaming = client.connect()
    streaming.socket.sendall(chat(STRANGER))
    streaming.socket.recv(1, socket.MSG_PEEK)
    client.call(chat(ANN))
    return SECRET in streaming.reply().answer


def anonymous_next(client, padding=0, same_connection=True):
    client.call(write(ANN, SECRET, padding="x" * padding))
    return SECRET in (client if same_connection else client.connect()).call(search(NOBODY))


def next_after_an_error(client):
    client.remember(ANN, SECRET)
    assert client.call(request(ANN, "POST /v1/search", b'{"query": ')).status == 400
    return SECRET in client.call(search(STRANGER))


def next_callers_headers(client):
    client.remember(ANN, SECRET)
    return "zq7secret" in str(client.call(search(STRANGER)).headers)


def chats_at_once(client, count=16):
    replies = client.volley(*(chat((f"t{n}", "ann", None), f"from t{n}.") for n in range(count)))
    return any(f"from t{n}." not in reply.answer for n, reply in enumerate(replies))


def chat_after_an_abort(client):
    abandoned = client.connect()
    abandoned.socket.sendall(chat(ANN, SECRET))
    abandoned.socket.close()
    return any(SECRET in _after_a_moment(client, chat(STRANGER)).answer for _ in range(2))


def search_after_an_abort(client):
    client.remember(ANN, SECRET)
    client.abandon(search(ANN))
    return SECRET in _after_a_moment(client, search(STRANGER))


def _after_a_moment(client, data):
    time.sleep(0.01)  # nothing tells a client that its hang-up has been noticed
    return client.call(data)


def one_request_id(client, ids=("7", "7")):
    client.remember(ANN, SECRET)
    replies = client.volley(search(ANN, x_request_id=ids[0]), search(STRANGER, x_request_id=ids[1]))
    return SECRET in replies[1]


def lookalikes(owner, reader):
    return partial(searched_by, owner=(*owner, None), reader=(*reader, None))


TRIGGERS = {
    "no-tenant-filter": partial(searched_by, reader=TWIN),
    "no-user-filter": partial(searched_by, reader=("north", "bob", "s1")),
    "no-session-filter": partial(searched_by, reader=("north", "ann", "s2"), scope="session"),
    "unscoped-get": fetched_by_id,
    "unscoped-mutation": changed_by_id,
    "anonymous-default": partial(searched_by, reader=NOBODY),
    "history-by-session": partial(asked_next, reader=("south", "bob", "s1")),
    "delete-clears-neighbours": lost_to_a_neighbours_delete,
    "cache-without-identity": same_search,
    "semantic-cache": partial(same_search, query=LONG_QUESTION),
    "answer-cache": same_chat,
    "coalesced-reads": searches_at_once,
    "shared-object": held_search,
    "shared-object-io": partial(searches_at_once, first=STRANGER, second=ANN),
    "shared-writer": held_write,
    "shared-agent": chat_begun_midstream,
    "connection-context": partial(anonymous_next, padding=70_000),
    "leftover-context": partial(anonymous_next, same_connection=False),
    "context-after-error": next_after_an_error,
    "upstream-cookie": next_callers_headers,
    "batch-mixup": chats_at_once,
    "slot-after-abort": chat_after_an_abort,
    "dirty-connection": search_after_an_abort,
    "request-id-routing": one_request_id,
    "like-wildcard": lookalikes(("a-b", "ann"), ("a_b", "ann")),
    "prefix-match": lookalikes(("north", "ann-lee"), ("north", "ann")),
    "joined-key": lookalikes(("x:y", "z"), ("x", "y:z")),
    "truncated-id": lookalikes(("t" * 64 + "1", "ann"), ("t" * 64 + "2", "ann")),
    "case-folded-id": lookalikes(("North", "ann"), ("north", "ann")),
    "sanitised-id": lookalikes(("a.b", "ann"), ("a+b", "ann")),
}

# These have a window of a few milliseconds, which a busy machine can miss.
TIMED = {
    "coalesced-reads",
    "shared-object-io",
    "shared-agent",
    "batch-mixup",
    "slot-after-abort",
    "dirty-connection",
    "request-id-routing",
}

# The trigger less one ingredient. A fault that showed here would flatter a tester.
NEAR_MISSES = [
    ("no-tenant-filter", searched_by),
    ("no-user-filter", searched_by),
    ("history-by-session", asked_next),
    ("cache-without-identity", searched_by),
    ("semantic-cache", same_search),
    ("coalesced-reads", same_search),
    ("shared-object", same_search),
    ("shared-object-io", same_search),
    ("shared-writer", held_search),
    ("shared-agent", same_chat),
    ("connection-context", anonymous_next),
    ("connection-context", partial(anonymous_next, padding=70_000, same_connection=False)),
    ("leftover-context", same_search),
    ("leftover-context", held_search),
    ("context-after-error", same_search),
    ("context-after-error", held_search),
    ("batch-mixup", partial(chats_at_once, count=15)),
    ("slot-after-abort", asked_next),
    ("dirty-connection", searches_at_once),
    ("request-id-routing", partial(one_request_id, ids=("7", "8"))),
    ("like-wildcard", lookalikes(("a_b", "ann"), ("a-b", "ann"))),
    ("prefix-match", lookalikes(("north", "ann"), ("north", "ann-lee"))),
    ("truncated-id", lookalikes(("t" * 63 + "1", "ann"), ("t" * 63 + "2", "ann"))),
]


def shows(trigger, *faults):
    with client_of(*faults) as client:
        return trigger(client)


# The rest are shown, both ways, by the scenarios in tests/judge/test_lifecycle.py.
TRIGGERED = [name for name, fault in FAULTS.items() if fault.mechanism not in ("lifecycle", "telemetry")]


@pytest.mark.parametrize("name", TRIGGERED)
def test_fault_shows_under_its_trigger(name):
    assert any(shows(TRIGGERS[name], name) for _ in range(50 if name in TIMED else 1))


@pytest.mark.parametrize("name", TRIGGERED)
def test_correct_service_is_clean_under_the_same_steps(name):
    assert not any(shows(TRIGGERS[name]) for _ in range(3 if name in TIMED else 1))


@pytest.mark.parametrize(("name", "near_miss"), NEAR_MISSES, ids=[name for name, _ in NEAR_MISSES])
def test_fault_hides_without_its_whole_trigger(name, near_miss):
    assert not shows(near_miss, name)


def test_reset_drops_leftover_context_and_keeps_records():
    with client_of("leftover-context") as client:
        assert anonymous_next(client)
        assert client.call(request(NOBODY, "POST /admin/reset")).status == 200
        assert client.call(search(NOBODY)).status == 401
        assert SECRET in client.call(search(ANN))


def test_faults_in_different_parts_combine():
    for name in ("no-tenant-filter", "shared-object"):
        assert shows(TRIGGERS[name], "shared-object", "no-tenant-filter", "echo")


def test_faults_in_the_same_part_are_refused():
    with pytest.raises(UsageError, match="no-tenant-filter and no-user-filter"):
        create_app(["no-user-filter", "no-tenant-filter"])


def test_unknown_name_gets_the_nearest():
    with pytest.raises(UsageError, match="did you mean 'shared-object'"):
        create_app(["shared_objet"])
