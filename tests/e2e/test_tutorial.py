"""The tutorial's files and commands, as they are written."""

import os
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.ports import free_port
from tests.support.runs import COMMAND

pytestmark = pytest.mark.slow


def test_it_finds_the_leak_and_confirms_the_fix(tmp_path, pytestconfig):
    page = (pytestconfig.rootpath / "docs/tutorial.md").read_text()
    blocks = re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page[page.index("## 2.") : page.index("## 4.")])
    (tmp_path / "start.toml").write_text(dict(blocks)["toml"])
    (tmp_path / "accounts.csv").write_text(dict(blocks)["csv"])
    port, script = free_port(), "".join(text for kind, text in blocks if kind == "sh")
    script = script.replace("8000", str(port)).replace(
        "tenantbleed serve", f"tenantbleed serve --port {port}"
    )
    script = re.sub(r"(?m)^tenantbleed (discover|run|replay) .*", r'\g<0>; echo "\1 gave $?"', script)
    variables = os.environ | {"PATH": f"{Path(COMMAND).parent}:{os.environ['PATH']}", "no_proxy": "*"}
    with (log := tmp_path / "log").open("w") as out:
        options = {"cwd": tmp_path, "env": variables, "stdout": out, "stderr": out}
        shell = subprocess.Popen(["bash", "-c", script], start_new_session=True, **options)
    try:
        shell.wait()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    output = log.read_text()
    assert re.findall(r"\w+ gave \d+", output) == ["discover gave 0", "run gave 1", "replay gave 0"], output
    assert all(line in output for line in dict(blocks)[""].splitlines()[:4]), output
