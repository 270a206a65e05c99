"""Prints the table in docs/faults.md: each bundled fault against a default run, and against taking turns.

Every run is the real command line against a fresh service. A run ends once it has found its fault, which
cannot change whether it does; on the first seed it goes on, to shrink the finding and replay it.
"""

import argparse
import json
import signal
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tenantbleed.demo.faults import FAULTS
from tenantbleed.demo.server import running
from tenantbleed.judge.severity import severity_of
from tests.support.service import write_plan

COMMAND = [sys.executable, "-m", "tenantbleed"]
TURNS = '\n[load]\ninterleavings = ["turns"]\ndisturbances = false\nconcurrency = 1\nduration = "3s"\n'
REPLAYS = 20
MOST_SECONDS = 300


def is_the_fault(fault, boundary, severity):
    return (boundary, severity) == (fault.boundary or "none", fault.severity)


def saved_finding(fault, out):
    """The fault's earliest finding in the saved state, which a run writes before it announces one."""
    findings = json.loads((out / "state.json").read_text())["tally"].get("findings", {})
    firsts = [
        finding["requests_before"]
        for fingerprint, finding in findings.items()
        if is_the_fault(fault, finding["boundary"], severity_of(fingerprint.partition(":")[2]))
    ]
    return min(firsts, default=None)


def trial(fault, extra, seed, whole):
    """Requests to the first finding (None if missed) and, for a whole run, its steps and replays."""
    with tempfile.TemporaryDirectory() as scratch, running(fault.name) as url:
        plan, out = write_plan(Path(scratch), url, extra), Path(scratch) / "out"
        command = [*COMMAND, "run", plan, "--out", out, "--seed", str(seed)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as run:
            for line in run.stderr:
                if not whole and line.startswith("found ") and saved_finding(fault, out) is not None:
                    run.send_signal(signal.SIGKILL)
                    break
        requests = saved_finding(fault, out)
        if not whole or requests is None:
            return requests, None, None
        findings = json.loads((out / "report.json").read_text())["findings"]
        replay = out / next(
            f["replay"] for f in findings if is_the_fault(fault, f["boundary"], f["severity"])
        )
        command = [*COMMAND, "replay", replay, "--plan", plan, "--times", str(REPLAYS), "--json"]
        replayed = subprocess.run(command, capture_output=True, timeout=MOST_SECONDS, check=False)
        return (
            requests,
            len(json.loads(replay.read_text())["steps"]),
            json.loads(replayed.stdout)["reproduced"],
        )


def cells(trials):
    found = [requests for requests, _, _ in trials if requests is not None]
    _, steps, reproduced = trials[0]
    return [
        f"{len(found)}/{len(trials)}",
        f"{statistics.median(found):,.0f}" if found else "-",
        str(steps or "-"),
        "-" if reproduced is None else f"{reproduced}/{REPLAYS}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faults", nargs="*", help="all of them, if none is named")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--turn-seeds", type=int, default=10, help="for taking turns")
    parser.add_argument("--jobs", type=int, default=2, help="runs at once")
    options = parser.parse_args()
    heads = ["Found", "Requests", "Steps", "Replays"]
    print("| " + " | ".join(["Fault", *heads, *(f"Turns: {head.lower()}" for head in heads)]) + " |")
    print("|---" * 9 + "|")
    with ThreadPoolExecutor(options.jobs) as pool:
        rows = {
            name: [
                [pool.submit(trial, FAULTS[name], extra, seed, seed == 1) for seed in range(1, seeds + 1)]
                for extra, seeds in (("", options.seeds), (TURNS, options.turn_seeds))
            ]
            for name in options.faults or FAULTS
        }
        for name, modes in rows.items():
            row = [cell for mode in modes for cell in cells([future.result() for future in mode])]
            print("| " + " | ".join([f"`{name}`", *row]) + " |", flush=True)


if __name__ == "__main__":
    main()
