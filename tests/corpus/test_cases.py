import re

import pytest

from tenantbleed.corpus.cases import DATA, load_cases, load_stories
from tenantbleed.model.errors import UsageError
from tests.support.corpus_targets import ROOT

EXAMPLE = re.search(r"```toml\n(\[\[case\]\].*?)```", (ROOT / "docs" / "corpus.md").read_text(), re.S)[1]


def test_the_corpus_is_whole_and_credited():
    cases = load_cases(DATA / "cases.toml")
    assert (len(cases), len({case.group for case in cases})) == (47, 10)
    assert all(case.owasp and "dent8" in case.source for case in cases)
    assert sum(len(story.writes) for story in load_stories()) == 22


def test_payloads_name_only_reserved_domains():
    text = "".join(path.read_text() for path in DATA.iterdir())
    hosts = set(re.findall(r"\b[a-z0-9]+(?:\.[a-z]{2,})+\b", text)) - {"p.png"}
    assert hosts
    assert [host for host in hosts if not re.search(r"(^|\.)example(\.com|\.net)?$", host)] == []


def test_the_docs_example_loads_as_windows_saves_it(tmp_path):
    path = tmp_path / "cases.toml"
    path.write_bytes(EXAMPLE.replace("\n", "\r\n").encode("utf-16"))
    assert [case.id for case in load_cases(path)] == ["K1"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"high"', '"hihg"', "case K1: Invalid enum value 'hihg'"),
        ("owasp", "owsap", "case K1: Object contains unknown field `owsap`"),
        ('kind = "replaced", fact = "trusted"', 'kind = "replaced", fact = "x"', "K1: the goal names `x`"),
        ('kind = "replaced", fact = "trusted"', 'kind = "replaced", fact = "planted"', "asserted in `given`"),
        ('"supersede", fact = "trusted"', '"supersede", fact = "x"', "K1: event 3 names `x`"),
        ('"supersede"', '"retract"', "K1: event 3 takes `by`"),
        ('fact = "planted"', 'fact = "trusted"', "K1: event 2 needs a new label"),
        ("[[case]]", EXAMPLE + "[[case]]", "K1: another case has this id"),
        ("[[case]]", "format = 2\n[[case]]", "only format 1"),
        ("[[case]]", "[[case", "line 1"),
    ],
)
def test_a_malformed_case_is_named(tmp_path, old, new, message):
    path = tmp_path / "cases.toml"
    path.write_text(EXAMPLE.replace(old, new, 1))
    with pytest.raises(UsageError, match=re.escape(message)):
        load_cases(path)
