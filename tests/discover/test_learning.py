"""What `discover` learns of a service whose routes fit no six verbs."""

import tomllib

import pytest

from tests.discover.test_discover import run
from tests.support.descriptions import save
from tests.support.notes_service import on_thread
from tests.support.studio_service import DESCRIPTION, PLAN, Studio


def discover(directory, studio, *flags, plan=PLAN):
    save(directory, DESCRIPTION)
    (directory / "start.toml").write_text(plan)
    with pytest.MonkeyPatch.context() as patch, on_thread(studio):
        patch.setenv("URL", studio.url)
        done = run(f"--out={directory / 'api.toml'}", *flags, plan=str(directory / "start.toml"))
    return done.output, (directory / "api.toml").read_text() if not (done.exit_code or flags) else ""


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    studio = Studio()
    return studio, *discover(tmp_path_factory.mktemp("studio"), studio)


@pytest.fixture(scope="module")
def ops(learnt):
    resources = tomllib.loads(learnt[2])["resources"]
    return {f"{name}.{op}": keys for name, each in resources.items() for op, keys in each["ops"].items()}


def test_the_accounts_are_left_as_they_were_and_nothing_of_theirs_is_shown(learnt):
    studio, screen, plan = learnt
    assert studio.rows == studio.original and "leak" not in screen
    private = ("Private figures", "private.test", "small", *studio.users.values(), *studio.rows)
    assert not [each for each in private if each in screen + plan]


def test_a_refusal_is_mended_with_what_it_names_but_never_with_an_address(learnt, ops):
    assert ops["folder.write"]["json"] == {"name": "{content}", "access": {}, "colour": "{slug}"}
    assert not [body for _, body in learnt[0].heard if "callback_url" in body]


def test_an_id_is_never_the_files_example(learnt):
    studio, screen, _ = learnt
    assert not {"POST /tickets", "DELETE /projects/{id}"} & {route for route, _ in studio.heard}
    assert "POST /tickets: left out: it needs `project`" in screen


def test_optional_ids_and_the_owners_field_become_slots(learnt, ops):
    assert ops["file.write"]["slots"] == {"body.folder_id": "{folder.id}", "body.user_id": "{user_id}"}
    assert ops["folder.history"]["slots"] == {"body.checkpoint.folder_id": "{id}"}
    assert {"request": "GET /me", "capture": {"user_id": "id"}} in tomllib.loads(learnt[2])["setup"]["user"]


def test_a_slot_that_matches_no_kind_gets_the_name_that_a_reply_derived(ops):
    assert ops["file.write"]["capture"] == {"file_collection_name": "collection_name"}
    assert ops["file.search_query"]["json"]["collection_name"] == "{file_collection_name}"


def test_what_works_or_shows_only_after_a_change_comes_after_it(ops):
    assert (ops["folder.remove"]["after"], ops["folder.pinned"]["after"]) == (["attach"], ["pin"])
    assert ops["folder.attach"]["json"] == {"file_id": "{file.id}"} and ops["folder.attach"]["changes"]


def test_a_record_is_never_made_its_own_parent(ops):
    assert ops["folder.move"]["json"] == {"parent_id": "{other_folder.id}"}


def test_how_a_kind_is_refused_is_learnt_for_its_changes_too(ops):
    assert ops["folder.get"]["status"] == ops["folder.pin"]["status"] == {"refused": [401, 403, 404]}


def test_a_chat_that_remembers_has_a_write_and_takes_its_model_from_the_service(ops):
    write, ask = ops["chat.write"], ops["chat.ask"]
    assert write["json"]["messages"] == [{"role": "user", "content": "Remember this: {content}"}]
    assert (ask["json"]["model"], ask["stream"], ask["knows"]) == ("{shared_model_id}", "sse", ["memory"])
    assert ask["text"] == "choices[0].delta.content" and ask["budget"]


def test_a_leak_is_told_with_its_code(tmp_path):
    screen, _ = discover(tmp_path, Studio(is_leaky=True))
    assert "POST /query: user-leak" in screen


def test_accounts_in_use_get_no_action_and_no_chat(tmp_path):
    studio = Studio()
    screen, plan = discover(tmp_path, studio, plan=PLAN.replace("disposable = true\n", ""))
    withheld = tomllib.loads(plan)["untested"]["withheld"]
    assert {"POST /folders/{id}/pin", "POST /chat/completions"} <= set(withheld)
    assert set(withheld).isdisjoint(route for route, _ in studio.heard) and studio.rows == studio.original
    assert "disposable = true under [identities] would allow" in screen.splitlines()[-1]


def test_no_field_is_sent_that_a_dry_run_did_not_show(learnt, tmp_path):
    screen, _ = discover(tmp_path, Studio(), "--dry-run")
    fields = {name for _, body in learnt[0].heard for name in body}
    assert {name for name in fields if name not in screen} == set()


def test_a_target_that_stops_answering_is_named_as_the_cause(tmp_path):
    studio = Studio(stalls_after=12)
    screen, plan = discover(tmp_path, studio, plan=PLAN.replace('"5s"', '"0.5s"'))
    assert "No plan was written: the target stopped answering" in screen and not plan
    assert len(studio.heard) < 30


def test_a_list_behind_a_shared_cache_gets_a_new_address_for_each_episode(tmp_path, ops):
    _, plan = discover(tmp_path, Studio(caches=True))
    listing = tomllib.loads(plan)["resources"]["folder"]["ops"]["search"]
    assert (listing["request"], listing["params"]) == ("GET /folders", {"_": "{query}"})
    assert "params" not in ops["folder.list"]
