"""What the presets must say to suit the services that they are for."""

import tomllib
from importlib.resources import files

from tenantbleed.plan.loading import load_plan


def preset(name):
    return files("tenantbleed.plan.presets").joinpath(f"{name}.toml").read_text()


def test_the_openai_preset_caps_answers_by_the_field_that_reasoning_models_accept():
    assert set(tomllib.loads(preset("openai"))["ops"]["ask"]["json"]) == {
        "model",
        "messages",
        "max_completion_tokens",
    }


def test_the_mem0_preset_names_the_published_port(tmp_path, monkeypatch):
    monkeypatch.setenv("MEM0_EMAIL", "a@example.com")
    monkeypatch.setenv("MEM0_PASSWORD", "password")
    monkeypatch.delenv("MEM0_URL", raising=False)
    (tmp_path / "plan.toml").write_text(preset("mem0"))
    assert load_plan(tmp_path / "plan.toml").target.url == "http://127.0.0.1:8888"
