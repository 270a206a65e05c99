"""Measures how well `--rate` holds, and whether memory and disk stay flat. Linux only.

python -m tests.bench.soak rate [SECONDS]
python -m tests.bench.soak memory [SECONDS]     (and ten times as long)
python -m tests.bench.soak discovered [SECONDS] (a discovered plan of 100 routes, at 400 requests a second)
"""

import re
import sys
import tempfile
import time
from contextlib import suppress
from itertools import product
from pathlib import Path
from types import SimpleNamespace

from tenantbleed.demo.server import running
from tests.bench import waiting
from tests.support.runs import COMMAND, Running
from tests.support.service import write_plan
from tests.support.unruly import Unruly

LEAKY = ("no-user-filter", "upstream-cookie")


def measure_rate(rate, workers, seconds):
    with tempfile.TemporaryDirectory() as folder, Unruly() as service:
        flags = f"--rate {rate} --workers {workers} --duration {seconds}s"
        with Running(write_plan(Path(folder), service.url), flags) as run:
            run.end(seconds + 120)
            report = run.report
        counted = sum(at <= seconds for at in service.load_arrivals()) / seconds
    load = report["load"]
    print(
        f"{rate:>5}/s, {workers} workers, {seconds} s:",
        f"the server counted {counted:.1f} ({counted / rate - 1:+.1%}),",
        f"the report says {load['rate']}; start lag p99 {load['start_lag']['p99_ms']:.0f} ms,",
        f"{report['totals']['dropped']} dropped, {report['verdict']}",
        flush=True,
    )


def peak_megabytes(pid):
    with suppress(OSError, TypeError):
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024
    return 0.0


def measure_memory(faults, seconds):
    coordinator = worker = 0.0
    with tempfile.TemporaryDirectory() as folder, running(*faults) as url:
        flags = f"--concurrency 16 --duration {seconds}s --confirm 0s"
        with Running(write_plan(Path(folder), url), flags) as run:
            while run.process.poll() is None:
                coordinator = max(coordinator, peak_megabytes(run.process.pid))
                worker = max([worker, *map(peak_megabytes, run.workers)])
                time.sleep(0.25)
            disk = sum(path.stat().st_size for path in run.out.rglob("*") if path.is_file()) / 1024
            report = run.report
    print(
        f"{'leaking' if faults else 'correct'}, {seconds} s: {report['totals']['requests']:,} requests,",
        f"{sum(finding['count'] for finding in report['findings']):,} leaks;",
        f"coordinator {coordinator:.1f} MB, worker {worker:.1f} MB, disk {disk:.0f} KB",
        flush=True,
    )


def measure_discovered(seconds):
    options, peaks = SimpleNamespace(routes=100, delay=0.002, accounts=0), []
    with waiting.service(options, leaky=False) as (_, folder):
        waiting.run_until([COMMAND, "discover", "start.toml", "--out", "plan.toml"], folder)
        with Running(folder / "plan.toml", f"--rate 400 --duration {seconds}s") as run:
            while run.process.poll() is None:
                if run.state.get("phase") == "load":
                    peaks.append([peak_megabytes(pid) for pid in (run.process.pid, *run.workers)])
                time.sleep(min(seconds / 20, 10))
            report = run.report
    totals = report["totals"]
    print(f"{report['verdict']} after {totals['requests']:,} requests, with {totals['errors']} errors")
    for share in (0.1, 0.25, 0.5, 0.75, 1):
        coordinator, *workers = peaks[int(share * (len(peaks) - 1))]
        print(f"peak after {share:.0%}: coordinator {coordinator:.0f} MB, worker {max(workers):.0f} MB")


def main(what, seconds="10"):
    if what == "rate":
        for rate, workers in product((50, 500, 2000), (1, 2)):
            measure_rate(rate, workers, int(seconds))
    elif what == "discovered":
        measure_discovered(int(seconds))
    else:
        for faults, times in product(((), LEAKY), (1, 10)):
            measure_memory(faults, times * int(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
