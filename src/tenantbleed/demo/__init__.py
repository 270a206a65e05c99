"""The bundled service: an agent-memory API that is correct until a fault is switched on by name."""

from pathlib import Path

PLAN_PATH = Path(__file__).with_name("plan.toml")
