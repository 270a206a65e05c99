"""The bundled service's fact store: beliefs with an authority, under one of three policies."""

from pathlib import Path

PLAN_PATH = Path(__file__).with_name("plan.toml")
DEFAULT_POLICY = "arbitrate"
