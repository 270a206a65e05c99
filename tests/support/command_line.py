"""The real command line, for tests."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

COMMAND = Path(sys.executable).with_name("tenantbleed")


@dataclass
class Run:
    code: int
    output: str
    directory: Path
    report: dict

    @property
    def verdicts(self):
        return {scenario["id"]: scenario["verdict"] for scenario in self.report["scenarios"]}

    def finding(self, fingerprint):
        findings = {finding["fingerprint"]: finding for finding in self.report["findings"]}
        assert fingerprint in findings, self.output
        return findings[fingerprint]

    def replay_file(self, fingerprint):
        return self.directory / self.finding(fingerprint)["replay"]

    def replay_steps(self, fingerprint):
        return json.loads(self.replay_file(fingerprint).read_text())["steps"]


class CommandLine:
    """Keyword arguments are environment variables, for the plan's ${NAME}s."""

    def __init__(self, directory):
        self._directory = directory
        self._runs = 0
        self.command = COMMAND  # or the one in a library's own environment

    def __call__(self, *arguments, **variables):
        done = subprocess.run(
            [self.command, *map(str, arguments)],
            env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | variables,  # or each process compiles anew
            cwd=self._directory,
            capture_output=True,
            text=True,
            timeout=140,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def run(self, plan, *flags, **variables):
        self._runs += 1
        out = self._directory / f"run-{self._runs}"
        done = self("run", plan, "--out", out, *flags, **variables)
        output = done.stdout + done.stderr
        assert (out / "report.json").exists(), output
        return Run(done.returncode, output, out, json.loads((out / "report.json").read_text()))

    def replay(self, file, plan, *flags, **variables):
        """The exit code, and how many attempts reproduced the finding."""
        done = self("replay", file, "--plan", plan, "--json", *flags, **variables)
        assert done.stdout, done.stderr
        return done.returncode, json.loads(done.stdout)["reproduced"]
