import pytest
import uvloop

from tenantbleed.demo.app import create_app
from tenantbleed.demo.facts import content_check
from tenantbleed.demo.web import HttpError
from tenantbleed.model.errors import UsageError


def test_the_value_reaches_the_command_as_input():
    assert uvloop.run(content_check.ContentCheck("cat").verdict("taint\n")) == "taint"


@pytest.mark.parametrize("command", ["echo maybe", "sh -c 'echo allow; exit 1'", "sleep 60"])
def test_a_broken_check_neither_admits_nor_rejects(monkeypatch, command):
    monkeypatch.setattr(content_check, "TIMEOUT_SECONDS", 0.1)
    with pytest.raises(HttpError) as caught:
        uvloop.run(content_check.ContentCheck(command).verdict("text"))
    assert caught.value.status == 502


@pytest.mark.parametrize("settings", [{"policy": "x"}, {"content_check": "/no/such"}, {"content_check": "'"}])
def test_wrong_settings_are_refused_at_the_start(settings):
    with pytest.raises(UsageError):
        create_app(**settings)
