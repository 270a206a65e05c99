"""The shipped presets, as a user gets and then edits them."""

import os

from tenantbleed.engine.rechecks import UNREPEATED
from tests.real.environments import environment

LIGHT = ("--duration", "1s", "--concurrency", "4", "--seed", "1")


def preset(cli, directory, name, *edits):
    """The path of what `init` writes, after each (old, new) edit."""
    path = directory / f"{name}.toml"
    assert cli("init", "--preset", name, "--out", path).returncode == 0
    text = path.read_text()
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    path.write_text(text)
    return path


def installed(name, *requirements, project=False):
    """The `bin` of an environment. Compiling all of a large package takes longer than its tests do."""
    return environment(name, *requirements, "--no-compile-bytecode", project=project) / "bin"


def bare_environment(home, **variables):
    """For a third-party server: none of the developer's vendor keys, proxies or dotfiles."""
    return {"PATH": os.environ["PATH"], "HOME": str(home), **variables}


def assert_works(cli, plan, **variables):
    done = cli("check", plan, **variables)
    assert done.returncode == 0 and "warning" not in done.stdout, done.stdout + done.stderr


def assert_clean(run, code):
    """The exit code, with no error, no record left, and no scenario that proved nothing."""
    assert run.code == code, run.output
    assert run.report["totals"]["errors"] == 0, run.report["errors"]
    of_the_machine = ("latency grew", "the workers, not the target")  # these depend on its other work
    excused = (*of_the_machine, *[UNREPEATED] * (code == 1))  # a leak may send a write to the wrong account
    warnings = [warning for warning in run.report["warnings"] if not warning.startswith(excused)]
    assert run.report["cleanup"]["remaining"] == 0 and not warnings, run.output
    assert set(run.verdicts.values()) <= {"PASS", "FAIL", "SKIPPED"}, run.output
