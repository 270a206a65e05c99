"""Measures how well `--rate` holds, and whether memory and disk stay flat. Linux only.

python -m tests.bench.soak rate [SECONDS]
python -m tests.bench.soak memory [SECONDS]     (and ten times as long)
"""

import re
import sys
import tempfile
import time
from contextlib import suppress
from itertools import product
from pathlib import Path

from tenantbleed.demo.server import running
from tests.support.runs import Running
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


def main(what, seconds="10"):
    if what == "rate":
        for rate, workers in product((50, 500, 2000), (1, 2)):
            measure_rate(rate, workers, int(seconds))
    else:
        for faults, times in product(((), LEAKY), (1, 10)):
            measure_memory(faults, times * int(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
