import json
import tomllib
from pathlib import Path

import msgspec
import pytest
import typer

from tenantbleed.cli.compare import compare
from tenantbleed.model.report import Latency, Totals
from tenantbleed.report.compare import Difference, compare_reports
from tests.support.reports import failing, finding_of, hostile, passing, scenario_of

VECTORS = tomllib.loads(Path(__file__).with_name("compare_vectors.toml").read_text())


def report_of(verdict, findings=(), known=(), **fields):
    return passing(
        scenarios=[] if verdict == "-" else [scenario_of("s", verdict, **fields)],
        findings=[
            finding_of(f"s:{code}", known="accepted" if code in known else None)
            for code in (*findings, *known)
        ],
    )


@pytest.mark.parametrize("base", VECTORS["changes"])
def test_every_pair_of_verdicts(base):
    for head, change in zip(VECTORS["heads"], VECTORS["changes"][base], strict=True):
        comparison = compare_reports(report_of(base), report_of(head))
        assert [each.change for each in comparison.scenarios] == ([] if base == head == "-" else [change]), (
            head
        )
        assert comparison.new_failure == (change == "new failure")


@pytest.mark.parametrize("case", VECTORS["cases"], ids=lambda case: case["rule"])
def test_rule(case):
    comparison = compare_reports(report_of(**case["base"]), report_of(**case["head"]))
    [scenario] = comparison.scenarios
    assert {key: getattr(scenario, key) for key in case["expect"]} == case["expect"]
    assert comparison.new_failure == case["exit"]


def test_conditions_latency_and_effort_are_listed_apart():
    base = passing(environment={"build": "1"}, settings={"load": {"rate": 5, "workers": 2}})
    head = passing(
        target="http://other.example.test",
        environment={"build": "1", "faults": "echo"},
        settings={"load": {"rate": 9, "workers": 2}},
        latency={"search": Latency(count=900, p50_ms=1.9, p99_ms=30.0)},
        totals=Totals(controlled_probes=20),
        complete=False,
    )
    comparison = compare_reports(base, head)
    assert {each.name for each in comparison.differences} == {
        "target",
        "environment.faults",
        "settings.load.rate",
    }
    assert comparison.latency == [Difference("search.p99", 8.0, 30.0)]
    assert ["incomplete" in comparison.warnings[0], "far fewer" in comparison.warnings[1]] == [True, True]
    assert not comparison.new_failure
    same = compare_reports(base, base)
    assert same.differences == same.latency == same.warnings == []


def command(tmp_path, capsys, base, head, **options):
    paths = [tmp_path / "base.json", tmp_path / "head.json"]
    for path, report in zip(paths, (base, head), strict=True):
        path.write_bytes(msgspec.json.encode(report))
    with pytest.raises(typer.Exit) as stop:
        compare(*paths, **options)
    return stop.value.exit_code, capsys.readouterr().out


def test_the_command_exits_1_only_on_a_new_failure(tmp_path, capsys):
    code, out = command(tmp_path, capsys, passing(), failing(), as_json=True)
    assert (code, json.loads(out)["scenarios"][0]["change"]) == (1, "new failure")
    code, out = command(tmp_path, capsys, failing(), passing())
    assert code == 0
    assert "resolved" in out
    assert "no longer executed" in out


def test_hostile_text_stays_text(tmp_path, capsys):
    _, out = command(tmp_path, capsys, passing(), hostile())
    assert "[bold red]x[/]" in out
    assert out.replace("\n", "").isprintable()
