"""Fuzzes plans, accounts files and drafts from OpenAPI. From the repository's root:

uv run --group fuzz python -m tests.fuzz.fuzz_plan -max_total_time=120

A file either loads or gives a UsageError; a Plan survives the trip to a worker; every draft loads.
"""

import contextlib
import copy
import json
import sys
import tempfile
import tomllib
from pathlib import Path

import atheris
import msgspec
import yaml

with atheris.instrument_imports(include=["tenantbleed"]):
    from tenantbleed.discover.draft import draft_plan
    from tenantbleed.model.errors import UsageError
    from tenantbleed.plan.presets import PRESETS, preset_text
    from tenantbleed.plan.schema import Plan
    from tests.support.plan_files import SAMPLES, TARGET, load, variables_of

TEXTS = [(SAMPLES / "plan-format-1.toml").read_text(encoding="utf-8"), *map(preset_text, PRESETS)]
PLANS = [json.loads(json.dumps(tomllib.loads(text), default=str)) for text in TEXTS]
API = json.loads(json.dumps(yaml.safe_load((SAMPLES / "openapi-notes.yaml").read_text())))
ENVIRON = variables_of("".join(TEXTS))
FILES = [
    ("plan.toml", TEXTS[0].encode()),
    ("plan.yaml", yaml.safe_dump(PLANS[0]).encode()),
    ("plan.json", json.dumps(PLANS[0]).encode()),
    ("accounts.csv", b'sep=;\nTitle\ntenant;user;key\na;ann;"k 1"\nb;bob;k2\n'),
    ("accounts.json", b'[{"tenant": "a", "user": "ann", "key": 1}]'),
]
ODD = [
    None,
    True,
    0,
    -1,
    1.5,
    2**70,
    1e308,
    float("nan"),
    "",
    [],
    {},
    [[]],
    [{}],
    "{id}",
    "${A}",
    "{",
    "0s",
    "\0",
]
WORDS = [
    "auth",
    "jwt",
    "oauth",
    "key_file",
    "file",
    "tls",
    "poll",
    "adapter",
    "pattern",
    "allOf",
    "id",
    "user_id",
]


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


def mutated(source, document):
    """Changes to the tree get past the parsers, to the checks."""
    document = copy.deepcopy(document)
    for _ in range(source.ConsumeIntInRange(1, 4)):
        if not (everywhere := list(places(document))):
            break
        (node, key), (other, other_key) = (
            source.PickValueInList(everywhere),
            source.PickValueInList(everywhere),
        )
        kind = source.ConsumeIntInRange(0, 5)
        if kind == 0:
            del node[key]
        elif kind <= 2:
            node[key] = copy.deepcopy(source.PickValueInList(ODD) if kind == 1 else other[other_key])
        elif kind == 3 or isinstance(node, list):
            node[key] = spliced(source, str(node[key])[:200].encode()).decode(errors="replace")
        elif kind == 4:
            node[source.PickValueInList([*WORDS, str(other_key)])] = node.pop(key)
        else:
            node[spliced(source, key.encode()).decode(errors="replace")] = node.pop(key)
    return json.dumps(document).encode()


def spliced(source, data):
    start = source.ConsumeIntInRange(0, len(data))
    end = start + source.ConsumeIntInRange(0, 12)
    return data[:start] + source.ConsumeBytes(source.ConsumeIntInRange(0, 12)) + data[end:]


def check_file(directory, name, data):
    if name.startswith("accounts"):
        (directory / name).write_bytes(data)
        name, data = "plan.toml", f'{TARGET}[identities]\nfile = "{name}"'
    with contextlib.suppress(UsageError):
        plan = load(directory, data, name, **ENVIRON)
        assert msgspec.msgpack.decode(msgspec.msgpack.encode(plan), type=Plan) == plan


def check_draft(directory, data):
    (directory / "api.json").write_bytes(data)
    try:
        text = draft_plan(directory / "api.json")
    except UsageError:
        return
    load(directory, text, **variables_of(text))


def check(directory, data):
    source = atheris.FuzzedDataProvider(data)
    kind = source.ConsumeIntInRange(0, 2)
    if kind == 0:
        name, seed = source.PickValueInList(FILES)
        check_file(directory, name, spliced(source, spliced(source, seed)))
    elif kind == 1:
        check_file(directory, "plan.json", mutated(source, source.PickValueInList(PLANS)))
    else:
        check_draft(directory, mutated(source, API))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        atheris.Setup([*sys.argv, "-len_control=0", "-max_len=128"], lambda data: check(Path(scratch), data))
        atheris.Fuzz()
