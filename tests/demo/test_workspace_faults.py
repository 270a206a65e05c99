"""Each workspace fault shows under its trigger, and the correct service is clean under the same steps."""

import tomllib

import pytest

from tenantbleed.demo.app import create_app
from tenantbleed.demo.faults import FAULTS, QUIRKS
from tenantbleed.demo.workspace import index
from tenantbleed.demo.workspace.faults import WORKSPACE_FAULTS
from tenantbleed.model.errors import UsageError
from tests.support.demo_client import client_of
from tests.support.workspace_client import Team

SECRET = "budget zq7secret"
BOB_AS_OWNER = {"org_id": "south", "user_id": "bob"}


def listed_under_the_owners_parent(team):
    team.ann.document(SECRET, project=(project := team.ann.project()))
    return SECRET in team.bob(f"GET /projects/{project}/documents")


def with_the_owners_header(team):
    team.ann.project(SECRET)
    return SECRET in team.bob("GET /projects", x_org="north")


def fetched_by(reader):
    return lambda team: SECRET in getattr(team, reader)(f"GET /documents/{team.ann.document(SECRET)}")


def with_the_owners_cursor(team):
    for text in ("first", SECRET):
        team.ann.make("/notes", text=text)
    return SECRET in team.bob(f"GET /notes?cursor={team.ann('GET /notes?limit=1').json['next_cursor']}")


def search_held_across(line, body=None):
    def trigger(team):
        team.ann.document(SECRET)
        held = team.bob.request("POST /search", {"query": "budget"})
        return SECRET in team.client.hold(held, team.ann.request(line, body))

    return trigger


def changed_by(line, body=None):
    def trigger(team):
        path = f"/documents/{team.ann.document()}"
        before = team.ann(f"GET {path}").json
        team.bob(line.format(path), body)
        return team.ann(f"GET {path}").json != before

    return trigger


def in_a_batch(team):
    ids = [team.bob.document(), team.ann.document(SECRET)]
    return SECRET in team.bob("POST /batch-get", {"document_ids": ids})


def as_context(team):
    context = {"document_id": team.ann.document(SECRET)}
    return SECRET in team.bob("POST /ask", {"question": "What does it say?", "context": context})


def in_the_panel(panel, sign):
    def trigger(team):
        team.ann.document(f"{SECRET} {'x' * 30} the-end", "zq7title", metadata={"client": "zq7label"})
        reply = team.bob.search()
        assert "the-end" not in reply and reply.json["hits"] == []
        return sign in str(reply.json[panel])

    return trigger


def same_client_id(team):
    team.ann.make("/prompts", id="greeting", text=SECRET)
    team.bob.make("/prompts", id="greeting", text="hello")
    return SECRET not in team.ann("GET /prompts/greeting")


def same_bytes(team):
    kept, deleted = team.ann.attachment(b"same", "a.txt"), team.bob.attachment(b"same", "b.txt")
    assert team.ann(f"GET {kept}").body == b"same"
    team.bob(f"DELETE {deleted}")
    return team.ann(f"GET {kept}").body != b"same"


def same_idempotency_key(team):
    team.ann("POST /projects", {"name": SECRET}, idempotency_key="k1")
    return SECRET in team.bob("POST /projects", {"name": "Mine"}, idempotency_key="k1")


def same_file_name(team):
    kept, _ = team.ann.attachment(b"ann's"), team.bob.attachment(b"bob's")
    return team.ann(f"GET {kept}").body != b"ann's"


def planted_under_the_owners_parent(team):
    team.ann.upload(document := team.bob.document(), SECRET.encode())
    return SECRET in team.bob(f"GET /documents/{document}/attachments")


def planted_by_metadata(team):
    team.ann.document(f"{SECRET} written", metadata=BOB_AS_OWNER)
    team.ann(f"PATCH /documents/{team.ann.document(f'{SECRET} updated')}", {"metadata": BOB_AS_OWNER})
    found = len(team.bob.search().json["hits"])
    assert found in (0, 2)
    return found == 2


def read_after_removal(team):
    leaver, project = team.join("north", "lee"), team.ann.project(SECRET)
    assert SECRET in leaver(f"GET /projects/{project}")
    team.operator("DELETE /orgs/north/members/lee")
    return SECRET in leaver(f"GET /projects/{project}")


def streamed_after_removal(team):
    events = team.join("north", "lee").subscribe()
    team.operator("DELETE /orgs/north/members/lee")
    team.ann.project(SECRET)
    return SECRET in str(next(events, "the stream ended"))


def counted(team):
    team.ann.document(SECRET)
    return team.bob.search().json["total"] == 1


def cached(team):
    first, second = (who("POST /ask", {"question": SECRET}).json["usage"] for who in (team.ann, team.bob))
    assert first["cached_tokens"] == 0
    return second["cached_tokens"] == 2


def completed(team):
    team.ann.document(SECRET)
    return "zq7secret" in team.bob("GET /suggest?prefix=zq7")


def overheard(team):
    events = team.bob.subscribe()
    team.ann.make("/notes", text=SECRET)
    team.bob.make("/notes", text="bob's own")
    return next(events)["text"] != "bob's own"


def searched(team):
    team.ann.document(SECRET)
    return SECRET in str(team.bob.search().json["hits"])


def searched_after_an_update(team):
    team.ann(f"PATCH /documents/{team.ann.document()}", {"text": SECRET})
    return SECRET in team.bob.search()


def searched_later(team):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(index, "REINDEX_SECONDS", 0)
        return searched(team)


def in_the_trash(team):
    team.ann(f"DELETE /documents/{team.ann.document(SECRET)}")
    assert SECRET in team.ann("GET /documents?include_trash=true") and SECRET not in team.ann(
        "GET /documents"
    )
    return SECRET in team.bob("GET /documents?include_trash=true")


def inherited(team):
    team.ann(f"DELETE /notes/{(freed := team.ann.make('/notes', text=SECRET))}")
    assert team.bob.make("/notes", text="bob's own") == freed
    return SECRET in team.bob(f"GET /notes/{freed}/history")


def deleted_during_an_update(team):
    path, updating = f"/documents/{team.ann.document()}", team.client.connect()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(index, "EMBEDDING_SECONDS", 0.3)  # long enough for a busy machine
        updating.socket.sendall(team.ann.request(f"PATCH {path}", {"text": SECRET}))
        team.client.catch_up()
        assert team.ann(f"DELETE {path}").status == 204
        updating.reply()
    return SECRET in team.ann.search()


def deleted_after_an_update(team):
    team.ann(f"PATCH {(path := f'/documents/{team.ann.document()}')}", {"text": SECRET})
    team.ann(f"DELETE {path}")
    return SECRET in team.ann.search()


TRIGGERS = {
    "open-child-list": listed_under_the_owners_parent,
    "trusted-org-header": with_the_owners_header,
    "admin-crosses-tenants": fetched_by("ben"),
    "open-members-list": lambda team: "ada" in team.bob("GET /orgs/north/members"),
    "cursor-carries-scope": with_the_owners_cursor,
    "shared-connection": search_held_across("GET /projects"),
    "open-archive": changed_by("POST {}/archive"),
    "open-rename": changed_by("PUT {}/title", {"title": "Mine"}),
    "open-batch-get": in_a_batch,
    "open-context": as_context,
    "open-previews": in_the_panel("previews", SECRET),
    "open-titles": in_the_panel("titles", "zq7title"),
    "open-facets": in_the_panel("facets", "zq7label"),
    "global-client-id": same_client_id,
    "dedupe-across-tenants": same_bytes,
    "global-idempotency-key": same_idempotency_key,
    "global-file-name": same_file_name,
    "open-parent": planted_under_the_owners_parent,
    "owner-in-metadata": planted_by_metadata,
    "token-outlives-member": read_after_removal,
    "stream-outlives-member": streamed_after_removal,
    "global-total": counted,
    "shared-prompt-cache": cached,
    "global-autocomplete": completed,
    "feed-to-everyone": overheard,
    "update-drops-tenant": searched_after_an_update,
    "open-trash": in_the_trash,
    "reused-id-history": inherited,
    "indexer-drops-tenant": searched_later,
    "update-revives": deleted_during_an_update,
}
NEAR_MISSES = [
    ("open-child-list", fetched_by("bob")),
    ("trusted-org-header", searched),
    ("admin-crosses-tenants", fetched_by("bob")),
    ("shared-connection", search_held_across("POST /search", {"query": "budget"})),
    ("open-rename", changed_by("PATCH {}", {"title": "Mine"})),
    ("open-batch-get", fetched_by("bob")),
    ("dedupe-across-tenants", same_file_name),
    ("global-file-name", same_bytes),
    ("token-outlives-member", streamed_after_removal),
    ("stream-outlives-member", read_after_removal),
    ("global-total", searched),
    ("update-drops-tenant", searched),
    ("indexer-drops-tenant", searched),
    ("update-revives", deleted_after_an_update),
]


def shows(trigger, *faults):
    with client_of(*faults) as client:
        return trigger(Team(client))


@pytest.mark.parametrize("name", WORKSPACE_FAULTS)
def test_fault_shows_under_its_trigger_and_the_correct_service_is_clean(name):
    assert (shows(TRIGGERS[name], name), shows(TRIGGERS[name])) == (True, False)


@pytest.mark.parametrize(("name", "near_miss"), NEAR_MISSES, ids=[name for name, _ in NEAR_MISSES])
def test_fault_hides_without_its_whole_trigger(name, near_miss):
    assert not shows(near_miss, name)


def test_every_fault_has_a_name_of_its_own_and_an_operation_in_its_plan():
    assert not WORKSPACE_FAULTS.keys() & {*FAULTS, *QUIRKS}
    for fault in WORKSPACE_FAULTS.values():
        resource, op = fault.op.split(".")
        assert op in tomllib.loads(fault.plan.read_text())["resources"][resource]["ops"]


def test_faults_combine_unless_they_replace_the_same_part():
    for name in ("open-trash", "global-total"):
        assert shows(TRIGGERS[name], "open-trash", "global-total", "no-tenant-filter")
    with pytest.raises(UsageError, match="dedupe-across-tenants and global-file-name"):
        create_app(["global-file-name", "dedupe-across-tenants"])
