import json
from pathlib import Path

import msgspec
import pytest
from jsonschema import Draft202012Validator

from tenantbleed.model.brief import Brief
from tenantbleed.model.histogram import Histogram
from tenantbleed.model.recovery import Recovery
from tenantbleed.model.run_state import RunState
from tenantbleed.model.tally import Tally
from tenantbleed.report.schemas import schema_files
from tests.support.reports import HOLD, failing, replay_of

DIRECTORY = Path(__file__).parents[2] / "docs" / "schemas"
STATE = RunState(
    format=1,
    seed=7,
    started_at="2026-01-02T03:04:05Z",
    brief=Brief(tool_version="0.1.0", target="staging"),
    recovery=Recovery(namespace="tbsample", key="00"),
    tally=Tally(start_lag=Histogram.of([0.001])),
)


def test_the_published_schemas_are_current():
    published = {name: json.loads((DIRECTORY / name).read_text()) for name in schema_files()}
    current = {name: json.loads(text) for name, text in schema_files().items()}
    assert published == current, "run `make schemas`"


@pytest.mark.parametrize(
    ("name", "value"), [("report", failing()), ("replay", replay_of(*HOLD)), ("state", STATE)]
)
def test_a_schema_accepts_its_file_and_refuses_a_damaged_one(name, value):
    validator = Draft202012Validator(json.loads(schema_files()[f"{name}.schema.json"]))
    document = json.loads(msgspec.json.encode(value))
    validator.validate(document)
    assert not validator.is_valid(document | {"format": "one"})
