import io
import re
import shlex
from pathlib import Path

import pytest

from tenantbleed.model.episodes import Principal, Step
from tenantbleed.report.terminal import print_finding, print_summary
from tests.support.reports import STORE, failing, finding_of, hostile, passing, replay_of, scenario_of


class Terminal(io.StringIO):
    def isatty(self):
        return True


def summary(report, file=None, out=Path("out")):
    file = file or io.StringIO()
    print_summary(report, out, Path("my plan.toml"), file)
    return file.getvalue()


def test_the_verdict_is_first_and_last():
    lines = summary(failing()).splitlines()
    assert (
        lines[0]
        == lines[-1]
        == "FAIL: 1 finding (1 critical); 2 of 3 routes tested; 1 known finding; 1 threshold broken"
    )
    assert "context-bleed failed" in lines[1]


def test_a_pass_never_hides_what_spoils_it():
    assert summary(passing()).endswith("PASS: no leak in 200 controlled probes\n")
    assert summary(passing(complete=False)).endswith("the run is incomplete\n")
    assert summary(passing(thresholds=failing().thresholds)).endswith("1 threshold broken\n")


def test_a_pass_fits_one_screen():
    scenarios = [scenario_of(f"scenario-{n}", not_tested=["one", "two"]) for n in range(15)]
    assert len(summary(passing(scenarios=scenarios)).splitlines()) <= 30


def test_every_part_is_shown():
    text = summary(failing())
    assert re.search(r"context-bleed +FAIL +FAIL +PASS", text)
    for said in (
        "9 of 10 replays",
        "Hypothesis  The caller's identity",
        "it shows here",
        "accepted until March",
        "answered early",
        "get has no user filter",
        "wildcard ids",
        "BROKEN search.p99",
        "a worker was the limit",
        "tenantbleed cleanup out --plan 'my plan.toml'",
    ):
        assert said in text


def test_a_twin_folds_into_one_line_unless_only_it_is_new():
    twin = finding_of("tenant-isolation:leak", same_as="context-bleed:tenant-leak")
    assert summary(failing(findings=[finding_of(), twin])).count("CRITICAL") == 1
    assert "\nCRITICAL" in summary(failing(findings=[finding_of(known="accepted"), twin]))


@pytest.mark.parametrize("file", [io.StringIO, Terminal])
def test_the_replay_command_can_be_pasted(file, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    out = Path("-it's a $(long) name " * 10)
    text = re.sub(r"\x1b\[[\d;]*m", "", summary(failing(), file(), out))
    command = shlex.split(re.search("tenantbleed replay.*", text)[0])
    assert command[2:] == [f"./{out}/replays/leak.json", "--plan", "my plan.toml"]


def test_hostile_text_stays_text():
    text = summary(hostile())
    assert text.replace("\n", "").isprintable()
    assert "[bold red]x[/]" in text
    assert ":smile:" in text
    assert re.sub(r"\x1b\[[\d;]*m|\n", "", summary(hostile(), Terminal())).isprintable()


def test_an_ascii_stdout_survives():
    file = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    print_summary(hostile(), Path("caf\u00e9"), None, file)
    file.flush()
    assert b"\\u96ea" in file.buffer.getvalue()


def test_too_many_lanes_for_columns_become_lines(capsys):
    steps = [Step(actor, "search", "probe", 0) for actor in range(1, 9)]
    trigger = replay_of(STORE, *steps, cast=tuple(Principal(n, 0) for n in range(9)))
    print_finding(finding_of(trigger=trigger))
    assert "9. I search: tries for A's record" in capsys.readouterr().out
