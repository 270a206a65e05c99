"""A plan with resources, and each reason for which a read may not show the record."""

import re
import time

import pytest

from tenantbleed import api
from tenantbleed.demo import PLAN_PATH
from tests.support import service
from tests.support.notes_service import BY_HEADERS, Notes, notes_plan, on_thread

WORKSPACE = PLAN_PATH.parent / "workspace"


@pytest.fixture
def workspace(tmp_path):
    with service.in_thread() as url:

        def check(*edits, accounts="", **options):
            text = (WORKSPACE / "plan.toml").read_text().replace('openapi = "openapi.json"', "")
            for old, new in edits:
                assert old in text
                text = text.replace(old, new)
            (tmp_path / "accounts.csv").write_text((WORKSPACE / "accounts.csv").read_text() + accounts)
            (plan := tmp_path / "plan.toml").write_text(
                f'{text}[consistency]\nattempts = 3\ninterval = "10ms"\n'
            )
            return api.check(plan, env={"TENANTBLEED_DEMO_URL": url}, **options)

        yield check


def test_every_resource_is_tried_and_the_callers_are_described(workspace, capsys):
    result = workspace(accounts="North,nia,demo-nia-1111,member\n", show=True)
    out = capsys.readouterr().out
    assert (result.verdict, list(result.warnings)) == ("PASS", ["Callers"])
    assert re.search(r"'north' \(accounts.csv line 2\) and 'North' \(accounts.csv line 8\)", out)
    tables = re.findall(r"\[resources\.(\w+)\.ops\.(\w+)]", (WORKSPACE / "plan.toml").read_text())
    untried = [name for name in map(".".join, tables) if f"{name}: ok" not in out]
    assert untried and all(name in out.partition("Not tried")[2] for name in untried)
    assert not [name for name in untried if name.endswith((".write", ".get", ".list", ".update", ".delete"))]
    assert re.search(r"credentials +token: .*\n +handles +document.id, project.id, tenant:", out)
    assert "The owner heard of its own record" in out and "demo-north" not in out


def test_a_read_of_the_wrong_resource_is_told_where_it_belongs(workspace):
    wrong = '"GET /v2/projects"\nrecords = "projects[]', '"GET /v2/prompts"\nrecords = "prompts[]'
    result = workspace(
        wrong,
        (
            'content: description}"\n\n[resources.project.ops.up',
            'content: text}"\n\n[resources.project.ops.up',
        ),
    )
    assert list(result.problems) == ["project.list"]
    assert "Move it to [resources.prompt.ops.list]" in result.problems["project.list"][0]


def test_a_child_whose_parent_was_not_written_says_so(workspace):
    result = workspace(('"POST /v2/projects"', '"POST /v2/project"'))
    assert "Mend project.write first" in result.problems["document.write"][0]
    assert not [name for name in result.problems if name.startswith("note.")]


class Retelling(Notes):
    """It keeps the words up to a length."""

    def __init__(self, longest):
        super().__init__()
        self.longest = longest

    def add(self, owner, text):
        return super().add(owner, "Fact: " + " ".join(w for w in text.split() if len(w) <= self.longest))


def test_a_dropped_marker_is_a_warning_while_the_short_word_is_kept(tmp_path):
    with on_thread(Retelling(20)) as notes:
        mended = api.check(notes_plan(tmp_path, notes.url, target=f"{BY_HEADERS}\nrewords = true"))
        assert (mended.problems, mended.warnings, notes.notes) == ({}, {}, {})
        result = api.check(notes_plan(tmp_path, notes.url))
    assert "target.rewords = true" in result.warnings["get"][0]


def test_a_record_with_no_marker_left_asks_for_a_wording(tmp_path):
    with on_thread(Retelling(8)) as notes:
        result = api.check(notes_plan(tmp_path, notes.url))
    assert all("fixtures.wording = " in result.problems[name][0] for name in ("get", "list", "search"))


def test_a_list_longer_than_max_pages_works_with_the_value_that_is_given(tmp_path):
    def check(setting):
        target = f'headers = {{ Authorization = "Bearer {{key}}" }}\n{setting}'
        accounts = '[identities]\naccounts = [{ tenant = "a", user = "a", key = "key-of-ann-41c7" }]'
        return api.check(notes_plan(tmp_path, notes.url, target=target, extra=accounts))

    with on_thread(Notes()) as notes:
        for _ in range(12):
            notes.add(("007", "Zoë"), "a customer's note")
        ((problem,),) = check("max_pages = 2").problems.values()
        assert check(re.search(r"`target\.(max_pages = \d+)`", problem)[1]).verdict == "PASS"
    assert len(notes.notes) == 12


class SlowIndex(Notes):
    """Also misses the first three searches, which a slow machine may send after the index is ready."""

    def add(self, owner, text):
        self.indexed_at, self.searches = time.monotonic() + 0.6, 0
        return super().add(owner, text)

    def _search(self, words, caller):
        self.searches += 1
        is_ready = self.searches > 3 and time.monotonic() > self.indexed_at
        return super()._search(words, caller) if is_ready else {"found": []}


def test_a_slow_index_works_with_the_value_that_is_given(tmp_path):
    with on_thread(SlowIndex()) as notes:
        plan = notes_plan(tmp_path, notes.url, update=None)
        plan.write_text(text := plan.read_text().replace('"10ms"', '"50ms"'))
        ((problem,),) = api.check(plan).problems.values()
        setting = re.search(r"index is slow.*`consistency\.(attempts = \d+)`", problem)[1]
        plan.write_text(text.replace("attempts = 3", setting))
        assert api.check(plan).verdict == "PASS"
