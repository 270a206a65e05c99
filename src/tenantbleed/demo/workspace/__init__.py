"""The bundled service's workspace API: organisations with roles, and resources that nest three deep."""

from pathlib import Path

OPENAPI_PATH = Path(__file__).with_name("openapi.json")
PLAN_PATH = Path(__file__).with_name("plan.toml")  # every resource, with the fixed accounts
REVOCATION_PLAN_PATH = Path(__file__).with_name("revocation.toml")  # with members that the run adds
ACCOUNTS_PATH = Path(__file__).with_name("accounts.csv")
