import re
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs" / "python.md"
FAILING = """
@pytest.mark.parametrize("isolation_tenants", [("x", "y")])
def test_uses_the_kit(isolation_scenario, tenantbleed_seed):
    pytest.fail(f"tenants {isolation_scenario.tenants} and seed {tenantbleed_seed}")

def test_explores():
    async def run(tenant, step):
        raise KeyError(tenant)
    anyio.run(explore, IsolationScenario.confusable(), run)

def test_unrelated():
    assert False
"""


def python(*arguments, cwd):
    return subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True, timeout=120)


def test_the_documented_examples_pass_and_only_the_kits_failures_show_the_seed(tmp_path):
    section = DOCS.read_text(encoding="utf-8").partition("## Test your code in process")[2]
    examples = re.findall(r"```python\n(.*?)```", section, re.DOTALL)
    (tmp_path / "test_docs.py").write_text("\n".join([*examples, FAILING]), encoding="utf-8")
    # Leaving out the other installed plugins halves the time this takes.
    others = [f"-pno:{name}" for name in ("hypothesispytest", "xdist", "xdist.looponfail", "cacheprovider")]
    output = python("-m", "pytest", "-q", "--tb=short", "--tenantbleed-seed=41", *others, cwd=tmp_path).stdout
    assert re.findall(r"FAILED test_docs.py::(\w+)", output) == [
        "test_uses_the_kit",
        "test_explores",
        "test_unrelated",
    ], output
    assert "3 failed, 5 passed" in output
    assert "tenants ('x', 'y') and seed 41" in output
    assert "tried, seed 41)" in output
    assert output.count("Repeat with --tenantbleed-seed=41") == 2


def test_importing_the_kit_starts_nothing_and_loads_no_load_generator(tmp_path):
    code = "import sys, threading, tenantbleed.testing; print(threading.active_count(), *sys.modules)"
    threads, *modules = python("-c", code, cwd=tmp_path).stdout.split()
    assert threads == "1"
    assert "tenantbleed.judge.scanner" in modules
    unwanted = r"tenantbleed\.(worker|coordinator|targets|demo|cli)|uvloop|httptools|httpx|trio|pytest"
    assert [module for module in modules if re.match(unwanted, module)] == []
