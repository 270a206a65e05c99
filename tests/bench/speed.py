"""Prints the figures in docs/performance.md: python -m tests.bench.speed [--rounds N] [CASE]..."""

import argparse
import os
import resource
import subprocess
import sys
import time
from dataclasses import astuple
from statistics import median

from tests.bench import trial
from tests.bench.generators import SETTINGS, Case, Missing, program

OURS = "tenantbleed"
CASES = {
    "plain": ({}, (OURS, "k6", "locust", "wrk")),
    "reads": ({"rounds": 25}, (OURS, "k6")),
    "mix": ({"everything": True, "rounds": 25}, (OURS,)),
    "resources": ({"resources": 20}, (OURS,)),
    "tls": ({"tls": True}, (OURS, "k6", "locust")),
    "64kb": ({"size": 65536}, (OURS, "k6", "locust")),
    "connections": ({"in_flight": 500}, (OURS,)),
    "tenants": ({"tenants": 10_000}, (OURS,)),
    "latency": ({"delay": 0.02, "rate": 500}, (OURS, "k6")),
}


def installed(names):
    found = set()
    for name in names:
        try:
            warm_up = [program(name), "--help"]
            subprocess.run(warm_up, env=os.environ | SETTINGS, capture_output=True)
            found.add(name)
        except Missing as error:
            print(error, file=sys.stderr)
    return found


def help_seconds():
    started = time.perf_counter()
    subprocess.run([program(OURS), "--help"], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


def measure(pairs, rounds, seconds):
    """Every round visits every pair, so that a slow spell of the machine falls on all alike."""
    results = {pair: [] for pair in pairs}
    for number in range(1, rounds + 1):
        for case, name in pairs:
            result = trial.run(name, Case(seconds, **CASES[case][0]))
            results[case, name].append(result)
            figures = f"{result.steady:,.0f} per CPU-second, load average {os.getloadavg()[0]:.1f}"
            print(f"round {number}, {case}, {name}: {figures}", file=sys.stderr)
    return results


def show(results):
    medians = {
        pair: trial.Result(*map(median, zip(*map(astuple, runs), strict=True)))
        for pair, runs in results.items()
    }
    print(
        "| Case | Generator | Steady | Range | Ours / it | Whole run | Ours / it | Requests/s "
        "| Requests a write | Connections |"
    )
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    for (case, name), it in medians.items():
        if case == "latency":
            continue
        ours, rates = medians[case, OURS], [run.steady for run in results[case, name]]
        print(
            f"| {case} | {name} | {it.steady:,.0f} | {min(rates):,.0f} to {max(rates):,.0f} "
            f"| {ours.steady / it.steady:.2f} | {it.whole:,.0f} | {ours.whole / it.whole:.2f} "
            f"| {it.per_second:,.0f} | {it.per_write:.1f} | {it.connections:,.0f} |"
        )
    print()
    for case in dict.fromkeys(case for case, _ in results if case != "latency"):
        # k6 cannot do every case's work, and then its plain figure stands in.
        if theirs := results.get((case, "k6")) or results.get(("plain", "k6")):
            ratios = [ours.steady / k6.steady for ours, k6 in zip(results[case, OURS], theirs, strict=True)]
            print(f"{case}: {median(ratios):.2f} times k6, by round {min(ratios):.2f} to {max(ratios):.2f}")
    for (case, name), it in medians.items():
        if case == "latency":
            print(f"{name}, against a delay of 20 ms: p50 {it.p50_ms:.2f} ms, p99 {it.p99_ms:.2f} ms")
        elif name == OURS:
            print(
                f"{case}: the coordinator used {it.parent_share:.1%} of the worker's CPU; "
                f"the first request came after {it.first_request:.2f} s; "
                f"no process passed {it.peak_mb:.0f} MB"
            )
    print(f"--help: {median(help_seconds() for _ in range(9)):.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}; by default all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=10, help="of load in each run")
    parser.add_argument("--k6-only", action="store_true", help="leave out Locust and wrk")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {min(unknown)!r}")
    if sys.platform != "linux":
        parser.error("the benchmark reads CPU time from /proc, so it needs Linux")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or Python programs would compile at every start
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    wanted = [(case, name) for case in options.cases or CASES for name in CASES[case][1]]
    present = installed({name for _, name in wanted if name in (OURS, "k6") or not options.k6_only})
    show(measure([pair for pair in wanted if pair[1] in present], options.rounds, options.seconds))


if __name__ == "__main__":
    main()
