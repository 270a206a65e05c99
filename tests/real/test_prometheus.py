"""Debian's Prometheus and Pushgateway, with the shipped configuration, watching a real run."""

import json
import math
import re
import shutil
import subprocess
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest
import yaml

from tenantbleed.demo.faults import parts_for
from tenantbleed.demo.server import running
from tests.real.servers import HOST, free_port, program, serving
from tests.support.command_line import CommandLine
from tests.support.service import write_plan
from tests.support.watching import eventually

ROOT = Path(__file__).parents[2]
CONFIGURATION = ROOT / "deploy" / "prometheus"
PANELS = {
    f"{path.stem}: {panel['title']} ({panel['type']})": [target["expr"] for target in panel["targets"]]
    for path in sorted((ROOT / "grafana" / "dashboards").glob("*.json"))
    for panel in json.loads(path.read_text())["panels"]
}


@dataclass
class Watch:
    client: httpx.Client
    gateway: str
    began: float = 0.0
    report: dict | None = None

    def now(self, query):
        reply = self.client.get("/api/v1/query", params={"query": query})
        return [] if reply.status_code == 503 else reply.raise_for_status().json()["data"]["result"]

    def throughout(self, query):
        """Every number that the query gave while the run lasted."""
        params = {"query": query, "start": self.began, "end": time.time(), "step": 1}
        result = self.client.get("/api/v1/query_range", params=params).raise_for_status().json()["data"]
        values = [float(value) for series in result["result"] for _, value in series["values"]]
        return [value for value in values if not math.isnan(value)]

    def last(self, name, job, by=""):
        found = self.now(f'sum by ({by}) (last_over_time(tenantbleed_{name}{{job="{job}"}}[10m])) > 0')
        return {series["metric"].get(by, ""): int(series["value"][1]) for series in found}


def start_servers(stack, directory, metrics_port):
    port, gateway_port = free_port(), free_port()
    text = (CONFIGURATION / "prometheus.yml").read_text().replace("interval: 5s", "interval: 1s")
    text = text.replace(":9464", f":{metrics_port}").replace(":9091", f":{gateway_port}")
    (directory / "prometheus.yml").write_text(text)
    shutil.copy(CONFIGURATION / "alerts.yml", directory)
    for command, where in [
        ([program("prometheus-pushgateway"), "--persistence.file="], gateway_port),
        ([program("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"], port),
    ]:
        stack.enter_context(serving([*command, f"--web.listen-address={HOST}:{where}"], where, cwd=directory))
    client = stack.enter_context(httpx.Client(base_url=f"http://{HOST}:{port}", trust_env=False, timeout=30))
    watch = Watch(client, f"http://{HOST}:{gateway_port}")
    eventually(lambda: len(watch.now("up")) == 2, 60)
    return watch


@pytest.fixture(scope="module")
def watch(tmp_path_factory):
    directory, port = tmp_path_factory.mktemp("prometheus"), free_port()
    with ExitStack() as stack:
        plan = write_plan(directory, stack.enter_context(running("no-tenant-filter")))
        watch = start_servers(stack, directory, port)
        watch.began = time.time()
        run = CommandLine(directory).run(
            plan,
            *("--seed=7", "--workers=1", "--duration=6s", "--rate=200", "--confirm=0s"),
            f"--metrics={HOST}:{port}",
            f"--pushgateway={watch.gateway}/metrics/job/pushed",
        )
        assert run.code == 1 and "did not reach" not in run.output, run.output
        watch.report = run.report
        done = 'last_over_time(tenantbleed_phase{phase="done"}[10m]) == 1'
        eventually(lambda: len(watch.now(done)) == 2)  # scraped and pushed
        yield watch


def promtool(*arguments, **options):
    command = [program("promtool"), *arguments]
    done = subprocess.run(command, cwd=CONFIGURATION, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("job", ["tenantbleed", "pushed"])
def test_the_counters_equal_the_reports(watch, job):
    totals, findings = watch.report["totals"], watch.report["findings"]
    for name in ("requests", "errors", "episodes", "dropped", "probes", "controlled_probes"):
        assert watch.last(f"{name}_total", job).get("", 0) == totals[name], name
    assert findings
    for label in ("boundary", "scenario", "severity"):
        expected = {f[label]: sum(g["count"] for g in findings if g[label] == f[label]) for f in findings}
        assert watch.last("leaks_total", job, label) == expected
    timed = {op: latency["count"] for op, latency in watch.report["latency"].items() if latency["count"]}
    assert watch.last("request_duration_seconds_count", job, "op") == timed


@pytest.mark.parametrize("panel", PANELS)
def test_every_query_of_a_panel_returns_numbers(watch, panel):
    for query in PANELS[panel]:
        query = query.replace("$__rate_interval", "5s").replace("$job", "tenantbleed")
        query = query.replace("$__range", "30m")
        assert watch.throughout(query.replace("$instance", ".*")), query


def test_no_leak_series_was_born_during_the_run(watch):
    assert len(set(watch.throughout('count(tenantbleed_leaks_total{job="pushed"})'))) == 1


def test_the_leak_alert_fires_after_the_run_and_no_other(watch):
    eventually(lambda: watch.now('ALERTS{job="tenantbleed", boundary="tenant", alertstate="firing"}'))
    firing = watch.now('ALERTS{alertstate="firing"} or ALERTS{alertname="TenantbleedWorkerLost"}')
    assert {alert["metric"]["alertname"] for alert in firing} == {"TenantbleedLeak"}
    blind = "tenantbleed_controlled_probes_total < tenantbleed_probes_total / 2"
    assert not watch.now(blind)


def test_promtool_accepts_the_metrics(watch):
    lines = watch.client.get(f"{watch.gateway}/metrics").text.splitlines(keepends=True)
    ours = [line for line in lines if re.match(r"(# \w+ )?tenantbleed_", line)]
    assert ours
    promtool("check", "metrics", input="".join(ours))


def test_promtool_accepts_the_configuration_and_the_rules_pass_their_tests():
    promtool("check", "config", "prometheus.yml")
    promtool("test", "rules", "alerts_test.yml")


def test_the_compose_stack_names_files_flags_and_a_fault_that_exist(cli):
    """`docker-compose config` checks none of these."""
    path = ROOT / "deploy" / "compose" / "compose.yaml"
    services = yaml.safe_load(re.sub(r"\$\{\w+:-(.*?)\}", r"\1", path.read_text()))["services"]
    for service in services.values():
        for volume in service.get("volumes", []):
            assert (path.parent / volume.partition(":")[0]).exists()
    for name in ("demo", "tester"):
        command, *arguments = services[name]["command"]
        known = re.findall(r"--[a-z-]+", cli(command, "--help", NO_COLOR="1").stdout)
        flags = dict(argument.split("=") for argument in arguments if argument.startswith("--"))
        assert flags.keys() <= set(known)
        parts_for([flags["--fault"]] if "--fault" in flags else [])
