"""Writes dashboards/*.json. Run it with `make dashboards`.

The SDK would rather build schema v2, which older Grafanas cannot import.
"""

from pathlib import Path

from grafana_foundation_sdk.builders import bargauge, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.builders.common import ReduceDataOptions, VizLegendOptions
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common
from grafana_foundation_sdk.models import dashboard as models

DIRECTORY = Path(__file__).parent / "dashboards"
SOURCE = common.DataSourceRef(type_val="prometheus", uid="${datasource}")


def metric(name, *matchers):
    return "tenantbleed_" + name + "{" + ", ".join(['job=~"$job"', 'instance=~"$instance"', *matchers]) + "}"


def summed(expression, by):
    return f"sum by ({by}) ({expression})" if by else f"sum({expression})"


def total(name, *matchers, by=""):
    return summed(metric(name, *matchers), by)


def rate(name, by=""):
    return summed(f"rate({metric(name)}[$__rate_interval])", by)


def quantile(fraction, name, by=""):
    return f"histogram_quantile({fraction}, {rate(f'{name}_bucket', f'le, {by}' if by else 'le')})"


def panel(builder, title, meaning, unit, queries, *, instant=False):
    """`queries` maps each legend to its expression."""
    builder.title(title).description(meaning).unit(unit).datasource(SOURCE).min(0)
    for letter, (legend, expression) in zip("ABCD", queries.items(), strict=False):
        query = prometheus.Dataquery().ref_id(letter).expr(expression).legend_format(legend)
        builder.with_target(query.instant() if instant else query)
    return builder


def latest(builder, colours):
    """The last value in the time range, so that a run that has ended still shows."""
    steps = [models.Threshold(value=value, color=colour) for value, colour in colours]
    return (
        builder.reduce_options(ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps))
        .color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.THRESHOLDS))
    )


def number(title, meaning, expression, *, alarm=None):
    colours = [(None, "green"), (1, alarm)] if alarm else [(None, "text")]
    builder = panel(stat.Panel(), title, meaning, "short", {title: expression})
    return latest(builder, colours).graph_mode(common.BigValueGraphMode.NONE).span(4).height(4)


def bars(title, meaning, label, expression, *, alarm=None, instant=False):
    queries = {"{{" + label + "}}": expression}
    builder = panel(bargauge.Panel(), title, meaning, "short", queries, instant=instant)
    builder.display_name("${__field.labels." + label + "}")  # or a lone bar would have no name
    colours = [(None, "green"), (1, alarm)] if alarm else [(None, "blue")]
    return latest(builder, colours).orientation(common.VizOrientation.HORIZONTAL).span(8).height(9)


def ranked_routes(title, meaning, pick, name, *, alarm=None):
    """Ranked once, by the last counts. A range query would pick other routes at each of its steps."""
    counts = summed(f"last_over_time({metric(name)}[$__range])", "route")
    return bars(title, meaning, "route", f"{pick}(15, {counts})", alarm=alarm, instant=True)


def leaks_by(label):
    leaks = total("leaks_total", by=label)
    return bars(f"Leaks by {label}", "Known findings included.", label, leaks, alarm="red").span(6)


def graph(title, meaning, unit, queries):
    legend = VizLegendOptions().show_legend(True).placement(common.LegendPlacement.BOTTOM)
    return panel(timeseries.Panel(), title, meaning, unit, queries).legend(legend).span(12).height(8)


def leak_panels():
    return [
        number(
            "New leaks",
            "Responses that broke a promise, leaving out findings that the plan lists as known.",
            total("leaks_total", 'known="false"'),
            alarm="red",
        ),
        number("Findings", "Distinct findings, known ones included.", total("findings"), alarm="red"),
        number("Controlled probes", "Probes that could have seen a leak.", total("controlled_probes_total")),
        number(
            "Failed controls",
            "Owners that could not find their own data. No leak means little while this climbs.",
            total("failed_controls_total"),
            alarm="orange",
        ),
        number("Episodes", "Episodes judged.", total("episodes_total")),
        number("Cleanup backlog", "Records not removed so far.", total("cleanup_backlog"), alarm="orange"),
        *(leaks_by(label) for label in ("boundary", "surface", "scenario", "severity")),
        bars("Routes", "What the run has shown of each route.", "state", total("routes", by="state")),
        ranked_routes(
            "Leaks by route",
            "The 15 routes with the most. Known findings included.",
            "topk",
            "route_leaks_total",
            alarm="red",
        ),
        ranked_routes(
            "Least probed routes",
            "The plan's 15 routes with the fewest controlled probes. One with none is not tested.",
            "bottomk",
            "route_probes_total",
        ),
        graph(
            "Leaks so far",
            "A running total, so that a leak from before the first scrape shows too.",
            "short",
            {"{{boundary}}": total("leaks_total", by="boundary")},
        ),
        graph(
            "Episodes by verdict",
            "Only PASS and FAIL say anything about isolation.",
            "ops",
            {"{{verdict}}": rate("episodes_total", "verdict")},
        ),
        graph(
            "Probes and controls",
            "Where controlled probes fall short of all probes, the run is partly blind.",
            "ops",
            {
                "probes": rate("probes_total"),
                "controlled": rate("controlled_probes_total"),
                "failed controls": rate("failed_controls_total"),
            },
        ),
        graph(
            "Overlaps achieved",
            "The share of forced overlaps that happened as planned, since the run began.",
            "percentunit",
            {
                "{{interleaving}}": f"{total('overlaps_achieved_total', by='interleaving')}"
                f" / ({total('overlaps_tried_total', by='interleaving')} > 0)"
            },
        ),
    ]


def load_panels():
    def spread(name):
        return {"p50": quantile(0.5, name), "p99": quantile(0.99, name)}

    def latency(label, fraction):
        queries = {"{{op}}": quantile(fraction, "request_duration_seconds", "op")}
        return graph(f"Latency, {label}", "Service time, without the tester's own holds.", "s", queries)

    return [
        number("Requests", "Every request sent.", total("requests_total")),
        number("Requests a second", "Over all workers.", rate("requests_total")),
        number("Errors", "Expected refusals are not errors.", total("errors_total"), alarm="orange"),
        number("Dropped", "Episodes that could not start on time.", total("dropped_total"), alarm="orange"),
        number("Workers alive", "Workers now running.", total("workers_alive")),
        number("Workers lost", "Workers that died or hung.", total("workers_lost_total"), alarm="red"),
        graph("Requests", "By operation.", "reqps", {"{{op}}": rate("requests_total", "op")}),
        graph("Errors", "By operation.", "reqps", {"{{op}}": rate("errors_total", "op")}),
        latency("p50", 0.5),
        latency("p99", 0.99),
        graph("Time to first token", "Of streamed replies.", "s", spread("first_token_seconds")),
        graph(
            "Start lag",
            "How late episodes started under --rate: waiting that latency does not show.",
            "s",
            spread("start_lag_seconds"),
        ),
        graph("Dropped work", "Episodes that never started.", "ops", {"dropped": rate("dropped_total")}),
        graph("Phase", "Runs in each phase.", "short", {"{{phase}}": total("phase", by="phase")}),
    ]


def choice(label):
    return (
        dashboard.QueryVariable(label)
        .datasource(SOURCE)
        .query(f"label_values(tenantbleed_phase, {label})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .multi(True)
        .include_all(True)
        .all_value(".*")  # pushed series have no instance, and only this matches them
        .current(models.VariableOption(text="All", value="$__all"))
    )


def board(name, title, panels):
    builder = (
        dashboard.Dashboard(f"tenantbleed: {title}")
        .uid(f"tenantbleed-{name}")
        .tags(["tenantbleed"])
        .time("now-30m", "now")
        .refresh("10s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
        .with_variable(choice("job"))
        .with_variable(choice("instance"))
    )
    for place, each in enumerate(panels, start=1):
        builder.with_panel(each.id(place))
    return JSONEncoder(sort_keys=True, indent=2).encode(builder.build()) + "\n"


def dashboards():
    """Each dashboard's JSON, by file name."""
    return {
        "leaks.json": board("leaks", "leaks", leak_panels()),
        "load.json": board("load", "latency and load", load_panels()),
    }


if __name__ == "__main__":
    for file_name, text in dashboards().items():
        (DIRECTORY / file_name).write_text(text)
