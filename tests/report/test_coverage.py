"""Coverage by kind of data, and untested routes by what would cover them."""

import io
from pathlib import Path

from lxml import html

from tenantbleed.model.report import RouteResult, ThresholdResult
from tenantbleed.report.coverage import by_kind_of_data, untested_by_remedy
from tenantbleed.report.html import render_html
from tenantbleed.report.terminal import print_summary
from tests.support.reports import passing


def routes(path, state, count=1, **fields):
    return [RouteResult(route=f"GET {path}/{{id}}/r{n}", state=state, **fields) for n in range(count)]


def summary(report):
    print_summary(report, Path("out"), None, file := io.StringIO())
    return file.getvalue()


def test_both_reports_open_with_each_kind_of_data():
    listed = routes("/api/v1/notes", "held", 3) + routes("/api/v1/health", "public")
    for state, count in (("held", 31), ("leaked", 2), ("not tested", 15)):
        listed += routes("/api/v1/chats", state, count)
    report = passing(routes=listed)
    for text in (summary(report), html.fromstring(render_html(report)).body.text_content()):
        chats, notes = (
            text.index("chats: 31 of 48 routes held, 2 leaked"),
            text.index("notes: 3 of 3 routes held"),
        )
        assert chats < notes < text.index("context-bleed")


def test_a_base_path_names_no_kind_and_a_large_kind_is_split():
    listed = routes("/forge/repos/{name}/issues", "held", 40) + routes("/forge/repos/{name}/keys", "held", 25)
    listed += routes("/forge/repos/{name}/avatar", "held", 2) + routes("/forge/Users({key})", "held")
    sizes = {kind.name: len(kind.routes) for kind in by_kind_of_data(listed)}
    assert sizes == {"repos/issues": 40, "repos/keys": 25, "repos": 2, "Users": 1}


def test_a_route_with_no_path_goes_by_its_resource():
    listed = [RouteResult(route="tool get_note", state="held", ops=["note.get"])]
    listed += [RouteResult(route="tool ping", state="not tested")]
    assert [kind.name for kind in by_kind_of_data(listed)] == ["other", "note"]


def test_each_untested_route_keeps_its_reason_under_what_would_cover_it():
    listed = [
        *routes("/keys", "not tested", out_of_scope="withheld", reason="no delete; set disposable = true"),
        *routes("/config", "not tested", out_of_scope="withheld", reason="it changes site-wide settings"),
        *routes("/admin", "not tested", out_of_scope="forbidden", reason="it answered 403"),
        *routes("/files", "not tested", reason="it answered 422"),
        *routes("/tags", "not tested", ops=["tag.pin"], reason="its effect shows nowhere"),
    ]
    numbered = routes("/pages", "not tested", ops=["page.delete"], out_of_scope="withheld")
    assert "--allow" not in "".join(untested_by_remedy(numbered))
    groups = untested_by_remedy([*listed, *routes("/notes", "held")])
    assert list(groups.values()) == [[route] for route in listed]
    for text in (summary(passing(routes=listed)), render_html(passing(routes=listed)).decode()):
        assert all(route.reason in text for route in listed) and "2 withheld, 1 forbidden" in text


def test_too_few_routes_is_not_called_a_pass():
    limit = ThresholdResult(name="routes", limit=0.5, observed=0.25, broken=True)
    listed = routes("/notes", "held") + routes("/files", "not tested", 3)
    report = passing(verdict="INCONCLUSIVE", exit_code=4, thresholds=[limit], routes=listed)
    last = summary(report).splitlines()[-1]
    assert "PASS" not in last and "too few routes were tested; 1 of 4 routes tested" in last
