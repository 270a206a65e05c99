from importlib.metadata import distribution

import pytest
from lxml import etree

from tenantbleed.report.junit import render_junit
from tests.support.reports import failing, finding_of, hostile, passing, scenario_of

XSD = distribution("pyedaa-reports").locate_file("pyEDAA/Reports/Resources/Any-JUnit.xsd")


def outcomes(report):
    """Each case that is not green, from a document that the schema accepts."""
    root = etree.fromstring(render_junit(report))
    etree.XMLSchema(file=str(XSD)).assertValid(root)
    marks = root.xpath("//failure | //error | //skipped")
    assert int(root.get("failures")) + int(root.get("errors")) == sum(mark.tag != "skipped" for mark in marks)
    return {mark.getparent().get("name"): mark.tag for mark in marks}


def test_a_pass_is_green():
    assert outcomes(passing()) == {}


def test_a_failing_run_has_a_case_for_each_trouble():
    assert outcomes(failing()) == {
        "verdict": "failure",
        "context-bleed": "failure",
        "tenant-isolation": "failure",
        "session-isolation": "skipped",
        "session-isolation:session-leak": "skipped",
        "deletion": "error",
        "poisoning": "skipped",
        "search.p99": "failure",
    }


@pytest.mark.parametrize("verdict", ["INCONCLUSIVE", "ERROR"])
def test_a_run_that_proved_nothing_is_not_green(verdict):
    assert outcomes(passing(verdict=verdict, scenarios=[scenario_of("s", "SKIPPED")]))["verdict"] == "error"
    assert outcomes(passing(scenarios=[scenario_of("s", verdict)])) == {"s": "error"}


def test_an_incomplete_run_is_not_green():
    assert outcomes(passing(complete=False)) == {"complete": "error"}


def test_a_known_finding_fails_nothing():
    assert set(outcomes(passing(findings=[finding_of(known="accepted")])).values()) == {"skipped"}


def test_hostile_text_stays_text():
    assert any("<script>" in name and "\\x00" in name for name in outcomes(hostile()))
