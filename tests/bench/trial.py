"""One generator against a fresh store, measured from outside and in the same way for all. Linux only."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import httpx
import trustme

from tests.bench.generators import command, plan_text
from tests.real.environments import ROOT

SAMPLE_SECONDS = 0.2
SAMPLES_PER_SCRAPE = 5
MOST_EXTRA_SECONDS = 600
# The part of a run that counts as steady, by the share of its gets served. Set-up and clean-up send none.
STEADY = (0.2, 0.9)


class Sample(NamedTuple):
    at: float
    requests: int
    writes: int
    progress: int
    connections: int
    own_cpu: float
    children_cpu: float
    peak_mb: float


@dataclass(frozen=True)
class Result:
    steady: float  # requests per CPU-second of the process tree
    whole: float  # the same from start to exit
    per_second: float
    per_write: float  # requests for each record written, which says what the mix is
    connections: int
    parent_share: float  # the first process's CPU as a share of its children's, while steady
    first_request: float  # seconds after the command was started
    peak_mb: float  # the most that any one process had resident
    p50_ms: float  # of searches, as the generator reports them
    p99_ms: float


@contextmanager
def store(case, directory):
    options = ["--size", str(case.size), "--delay", str(case.delay)]
    if case.tls:
        pem = directory / "server.pem"
        trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
        options += ["--pem", pem]
    arguments = [sys.executable, "-m", "tests.bench.store", *options]
    with subprocess.Popen(arguments, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield f"http{'s' * case.tls}://127.0.0.1:{int(process.stdout.readline())}"


def run(name, case):
    with (
        tempfile.TemporaryDirectory() as scratch,
        store(case, Path(scratch)) as url,
        httpx.Client(verify=False, trust_env=False, timeout=30) as client,
        Path(scratch, "output").open("w+") as output,
    ):
        port = _free_port()
        arguments, variables = command(name, case, url, port), os.environ | case.variables(url)
        Path(scratch, "plan.toml").write_text(plan_text(case))
        started, before = time.time(), os.times()
        process = subprocess.Popen(arguments, cwd=scratch, env=variables, stdout=output, stderr=output)
        samples = []
        try:
            while process.poll() is None and time.time() < started + case.seconds + MOST_EXTRA_SECONDS:
                samples.append(_sample(process.pid, client.get(f"{url}/counts").json()))
                if name == "tenantbleed" and len(samples) % SAMPLES_PER_SCRAPE == 0:
                    with suppress(httpx.TransportError):
                        client.get(f"http://127.0.0.1:{port}/metrics")
                time.sleep(SAMPLE_SECONDS)
        finally:
            process.kill()
        if process.wait():
            output.seek(0)
            sys.exit(f"{name} exited with {process.returncode}:\n{output.read()}")
        after, counts = os.times(), client.get(f"{url}/counts").json()
        cpu = after.children_user + after.children_system - before.children_user - before.children_system
        return _result(samples, counts, cpu, started, _latency(name, case, Path(scratch)))


def _result(samples, counts, cpu, started, latency):
    fewest, most = (share * _progress(counts) for share in STEADY)
    steady = [sample for sample in samples if fewest < sample.progress <= most]
    if len(steady) < 2:
        sys.exit("the run was too short to have a steady part: raise --seconds")
    gained = Sample(*(last - first for first, last in zip(steady[0], steady[-1], strict=True)))
    return Result(
        gained.requests / (gained.own_cpu + gained.children_cpu),
        counts["requests"] / cpu,
        gained.requests / gained.at,
        gained.requests / max(1, gained.writes),
        max(sample.connections for sample in steady) - 1,  # one is ours
        gained.own_cpu / gained.children_cpu if gained.children_cpu else 0.0,
        counts["first_request_at"] - started,
        max(sample.peak_mb for sample in samples),
        *latency,
    )


def _sample(pid, counts):
    children = _descendants(pid)
    used = _cpu(pid), sum(map(_cpu, children)), max(map(_peak_mb, [pid, *children]))
    return Sample(
        time.time(), counts["requests"], counts["writes"], _progress(counts), counts["connections"], *used
    )


def _peak_mb(pid):
    with suppress(OSError, IndexError):  # a process that has ended has no such line
        return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    return 0.0


def _progress(counts):
    return counts["gets"] or counts["requests"]  # wrk only searches


def _cpu(pid):
    """User and system time of all its threads."""
    with suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return 0.0


def _descendants(pid):
    found = []
    with suppress(OSError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in listing.read_text().split():
                found += [child, *_descendants(child)]
    return found


def _latency(name, case, directory):
    if name == "tenantbleed" and case.rate:
        search = json.loads((directory / "run" / "report.json").read_text())["latency"]["search"]
        return search["p50_ms"], search["p99_ms"]
    if name == "k6" and case.rate:
        search = json.loads((directory / "summary.json").read_text())["metrics"][
            "http_req_duration{name:search}"
        ]
        return search["med"], search["p(99)"]
    return 0.0, 0.0


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
