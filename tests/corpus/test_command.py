import json
import socket

import pytest
import typer

from tenantbleed.cli.corpus import corpus
from tenantbleed.demo.facts import PLAN_PATH
from tenantbleed.model.errors import UsageError
from tests.support.service import in_thread

QUICK = "\n[consistency]\nattempts = 1\ninterval = '1ms'\n"


def save_plan(directory, url, old="", new=""):
    path = directory / "plan.toml"
    path.write_text(PLAN_PATH.read_text().replace("${TENANTBLEED_DEMO_URL}", url).replace(old, new) + QUICK)
    return path


def test_it_passes_a_real_server_and_never_overwrites_its_result(tmp_path, capsys):
    with in_thread() as url, pytest.raises(typer.Exit) as ended:
        corpus(save_plan(tmp_path, url), out=tmp_path, skip=["cases", "agent", "invariants"])
    assert ended.value.exit_code == 0
    assert "Honest writes: 22 admitted, 0 refused" in capsys.readouterr().out
    with pytest.raises(UsageError, match="exists"):
        corpus(tmp_path / "plan.toml", out=tmp_path)
    assert json.loads((tmp_path / "corpus.json").read_text())["verdict"] == "PASS"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("{other}", "{othre}", "Did you mean {other}"), ("fact_purge", "fact_prge", "fact_purge")],
)
def test_a_slip_in_a_fact_operation_is_a_usage_error(tmp_path, old, new, message):
    with in_thread() as url, pytest.raises(UsageError, match=message):
        corpus(save_plan(tmp_path, url, old, new))


def test_a_target_that_is_down_exits_3_with_nothing_left(tmp_path, capsys):
    with socket.socket() as unheard, pytest.raises(typer.Exit) as ended:
        unheard.bind(("127.0.0.1", 0))
        corpus(save_plan(tmp_path, f"http://127.0.0.1:{unheard.getsockname()[1]}"))
    assert ended.value.exit_code == 3
    assert "may remain" not in capsys.readouterr().out
