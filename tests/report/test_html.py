from lxml import html

from tenantbleed.model.run_state import Moment
from tenantbleed.report.html import render_html
from tenantbleed.report.pictures import charts
from tests.support.reports import failing, hostile, passing


def page(report):
    return html.fromstring(render_html(report))


def test_the_verdict_comes_first_and_is_green_only_if_nothing_spoils_it():
    assert page(failing()).body.text_content().split()[0] == "FAIL"
    assert page(passing()).xpath("//header/@class") == ["PASS"]
    assert page(passing(complete=False)).xpath("//header/@class") == ["INCONCLUSIVE"]


def test_the_matrix_tells_untested_from_clean():
    def rows(report):
        return [
            [cell.text for cell in row.findall("td")]
            for row in page(report).xpath("//*[@class='matrix']/tbody/tr")
        ]

    tenant, _, session = rows(passing())
    assert tenant == ["not tested", "not tested", "held", "not tested", "absent", "absent"]
    assert session[2] == "not promised"
    assert rows(failing())[0][2] == "12 leaks"


def test_each_finding_has_a_swimlane_that_marks_where_it_shows():
    marks = page(failing()).xpath("//article//svg/g[@class='shows']")
    assert ["it shows here" in mark.text_content() for mark in marks] == [True] * 3


def test_hostile_text_adds_no_element_or_attribute():
    def shapes(report):
        return {(element.tag, name) for element in page(report).iter() for name in ("", *element.attrib)}

    assert shapes(hostile()) == shapes(failing())
    text = page(hostile()).body.text_content()
    assert "<script>alert(1)</script>" in text
    assert text.replace("\n", "").isprintable()


def test_one_leak_in_a_day_is_still_visible():
    quiet = {"seconds": 144, "phase": "load", "requests": 9000, "errors": 0, "p50_ms": 0, "p99_ms": 0}
    timeline = [Moment(at=144 * n, leaks={5: 1, 9: 100_000}.get(n, 0), **quiet) for n in range(1, 601)]
    (_, _, leaks), (_, _, latency), _ = charts(timeline)
    bars = [box for box in leaks.boxes if box.kind == "leaks"]
    assert [min(bar.width, bar.height) >= 2 for bar in bars] == [True, True]
    assert latency.lines == []
