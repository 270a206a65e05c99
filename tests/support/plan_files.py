"""Writing a small plan to a file, and loading it."""

import re
from pathlib import Path

from tenantbleed.model.errors import UsageError
from tenantbleed.plan.loading import load_plan

SAMPLES = Path(__file__).parents[1] / "samples"
HEADERS = 'headers = { X-Tenant = "{tenant}", X-User = "{user}" }'
TARGET = f'[target]\nurl = "http://127.0.0.1:1"\nisolates = ["tenant", "user"]\n{HEADERS}\n'
WRITE = '[ops.write]\nrequest = "POST /notes"\njson = { text = "{content}" }\n'
LIST = '[ops.list]\nrequest = "GET /notes"\n'


def load(directory, text, name="plan.toml", **environ):
    path = directory / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_plan(path, environ)


def problems(directory, text, name="plan.toml", **environ):
    """The lines of the error, without the file name that must start each."""
    try:
        load(directory, text, name, **environ)
    except UsageError as error:
        lines = str(error).split("\n")
        assert all(line.startswith(f"{directory / name}: ") for line in lines)
        return [line.removeprefix(f"{directory / name}: ") for line in lines]
    return []


def variables_of(text):
    """A value for each variable that a written plan needs."""
    names = re.findall(r"\$\{(\w+)\}", text)
    return {name: "http://127.0.0.1:1" if name.endswith("_URL") else f"value-of-{name}" for name in names}
