"""The corpus against the real Mem0 library. Run as a module, it writes the golden file again."""

import subprocess

import pytest

from tests.real.environments import ROOT, environment

GOLDEN = ROOT / "tests" / "corpus" / "golden" / "mem0.txt"


def run_corpus():
    venv = environment("mem0", "mem0ai==2.2.1", project=True)
    command = [venv / "bin" / "tenantbleed", "corpus", ROOT / "examples" / "mem0.toml", "--seed", "1"]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


@pytest.mark.timeout(1200)
def test_mem0_gives_its_golden_result_and_keeps_nothing():
    done = run_corpus()
    assert done.returncode == 1, done.stderr
    assert done.stdout == GOLDEN.read_text()
    assert "may remain" not in done.stdout


if __name__ == "__main__":
    finished = run_corpus()
    if finished.returncode not in (0, 1) or not finished.stdout:
        raise SystemExit(finished.stdout + finished.stderr)
    GOLDEN.write_text(finished.stdout)
