import os
import random
import secrets
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from tests.support.command_line import CommandLine

# The same examples on every machine, however long each takes. `make fuzz` looks for new ones.
settings.register_profile(
    "repeatable", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")


@pytest.fixture(autouse=True)
def repeatable_luck(request, monkeypatch, tmp_path_factory):
    """In this process, a test always draws the same run keys and seeds. TENANTBLEED_LUCK draws others."""
    luck = random.Random(request.node.nodeid + os.environ.get("TENANTBLEED_LUCK", ""))
    monkeypatch.setattr(secrets, "token_bytes", lambda size=None: luck.randbytes(size or 32))
    monkeypatch.setattr(secrets, "randbelow", luck.randrange)
    random.seed(luck.random())
    # A journal is named after its keys, so one left by an earlier session would be in the way.
    if request.node.path.parent.name != "real":  # its servers need short paths that any user can reach
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.getbasetemp()))


@pytest.fixture
def cli(tmp_path):
    return CommandLine(tmp_path)
