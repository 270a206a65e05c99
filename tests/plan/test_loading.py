import json
import tomllib

import msgspec
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tenantbleed.model.errors import UsageError
from tenantbleed.plan.durations import parse_duration
from tenantbleed.plan.loading import load_plan
from tenantbleed.plan.placeholders import fill
from tenantbleed.plan.schema import Plan, Stage, Thresholds
from tenantbleed.plan.variables import as_literal, expand
from tests.support.plan_files import HEADERS, LIST, SAMPLES, TARGET, WRITE, load, problems

SAMPLE = SAMPLES / "plan-format-1.toml"


def test_a_plan_of_format_1_still_reads():
    plan = load_plan(SAMPLE, {})
    assert (plan.target.url, plan.target.timeout) == ("http://127.0.0.1:8080/api", 1.5)
    assert plan.target.headers["X-Version"] == "2"
    assert plan.target.cookies
    assert [(a.tenant, a.user) for a in plan.identities.accounts] == [("007", "NO"), ("1.10", "zoë")]
    assert {name: op.surface for name, op in plan.ops.items()} == {
        **{"write": None, "delete": None, "get": "memory", "list": "memory"},
        **{"search": "search", "ask": "output", "audit": "events"},
    }
    assert plan.ops["write"].json["meta"] == {"...": "{metadata}", "since": "2024-01-02"}
    assert plan.ops["write"].poll.interval == 0.02
    assert plan.load.scenarios == ("deletion", "tenant-isolation")
    assert plan.load.stages == (Stage(shape="ramp", duration=5400, rate=100),)
    assert plan.thresholds == Thresholds(error_rate=0.01, latency={"search": {"p99": 0.25}})
    assert plan.environment == {"build": "1.10"}
    assert (plan.directory, plan.secrets) == (str(SAMPLES), ("second-password", "first-password"))
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(plan), type=Plan) == plan


def test_the_three_syntaxes_give_one_plan(tmp_path):
    text = SAMPLE.read_text(encoding="utf-8").replace("build = 1.10", "")
    document = tomllib.loads(text)
    expected = load(tmp_path, text)
    assert load(tmp_path, json.dumps(document, default=str), "plan.json") == expected
    assert load(tmp_path, yaml.safe_dump(document), "plan.YML") == expected


def test_all_problems_come_together_and_none_follows_from_another(tmp_path):
    text = TARGET.replace("isolates", "isolate") + "timeout = 5\n" + WRITE.replace("request", "reqest")
    text += '[ops.get]\nrequest = "GET /{idd}"\nrecords = "a[."\n[load]\nworkers = 0\n'
    found = problems(tmp_path, text)
    assert [line.partition(": ")[0] for line in found] == [
        *("target.isolate", "target.timeout", "ops.write.reqest"),
        *("load.workers", "ops.get.records", "ops.get.request"),
    ]
    assert "Did you mean `isolates`?" in found[0]
    assert 'Write "5s"' in found[1]
    assert "Did you mean {id}?" in found[5]


def test_a_newer_format_is_the_only_complaint(tmp_path):
    assert problems(tmp_path, "format = 2\nnovelty = 1\n") == [
        "format: format 2 is newer than format 1. Upgrade tenantbleed."
    ]


def test_variables_are_filled_in_once_and_stay_text(tmp_path):
    text = TARGET + "[load]\nworkers = '${N}'\nrate = '${UNSET:-2.5}'\n" + LIST
    text += "params = { a = '${A}', b = '$${A}', c = '{${B}}', d = '${A}{user}', e = '${EMPTY:-x}' }"
    plan = load(tmp_path, text, N="3", A='{tenant} ${B} "{{id}}', B="user", EMPTY="")
    assert (plan.load.workers, plan.load.rate) == (3, 2.5)
    assert fill(plan.ops["list"].params, {"user": "ann", "tenant": "t"}) == {
        **{"a": '{tenant} ${B} "{{id}}', "b": "${A}", "c": "{user}"},
        **{"d": '{tenant} ${B} "{{id}}ann', "e": "x"},
    }


@settings(max_examples=150)
@given(st.lists(st.sampled_from(["{", "}", "$", "id", "owner.", ":-", "é", "{a}", "${"])).map("".join))
def test_any_text_can_be_a_variables_value_or_be_spelt_literally(text):
    assert fill(expand("${A:-}", {"A": text}, template=True)[0], {}) == text
    assert fill(expand(as_literal(text), {}, template=True)[0], {}) == text
    assert expand(as_literal(text, template=False), {}, template=False)[0] == text


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("100ms", 0.1), ("1.5s", 1.5), ("2m", 120), ("1h30m", 5400), ("1d", 86400), ("0", 0), (" 1m 5s", 65)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    "text", ["5", "", "-1s", "nan", "infs", "1w", "1,5s", "366d", "1s2", "9" * 5000 + "s"]
)
def test_bad_durations(text):
    with pytest.raises(UsageError, match="Write"):
        parse_duration(text)


def test_secrets_are_found_wherever_they_stand(tmp_path):
    headers = """[target.headers]
        Authorization = "Bearer literal-bearer"
        Cookie = "sid=cookie-value; who={user}"
        X-Tenant = "{tenant}"
        X-Org = "${ORG}"
        Origin = "${URL}"
        Accept = "${UNSET:-application/json}"
        X-Key = "abc"
    """
    text = TARGET.replace(HEADERS, "").replace("http://127.0.0.1:1", "${URL}")
    text += f'transport = "httpx"\nproxy = "http://me:p%40ssword@127.0.0.1:2"\n{headers}'
    text += """
        [embedder]
        url = "http://127.0.0.1:3"
        api_key = "embedder-key"
        [auth.oauth]
        token_url = "http://127.0.0.1:4/token"
        client_id = "client"
        client_secret = "client-secret"
        [ops.list]
        request = "POST /${BOT_TOKEN}/notes?access_token=in-query&sort=newest"
        json = { a = { apiKey = "nested-key", pin = 98765, model = "${MODEL}", max_tokens = 4096 } }
    """
    environ = {"URL": "http://127.0.0.1:1/", "ORG": "org-{id}", "BOT_TOKEN": "in-path", "MODEL": "small"}
    assert set(load(tmp_path, text, **environ).secrets) == {
        *("Bearer literal-bearer", "literal-bearer", "cookie-value", "sid=cookie-value; who=", "org-{id}"),
        *(
            "p%40ssword",
            "p@ssword",
            "embedder-key",
            "client-secret",
            "in-query",
            "in-path",
            "nested-key",
            "98765",
        ),
    }


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("plan.toml", TARGET.replace("//", "//me:hunter2@")),
        ("plan.toml", TARGET + 'timeout = "${SECRET}"\ntransport = "${SECRET}"\nmax_pages = "${SECRET}"'),
        ("plan.toml", TARGET + LIST + 'headers = { Authorization = "hunter2\\n", X-Key = "a{hunter2}" }'),
        ("plan.toml", TARGET + 'tls = { cert = "${SECRET}", key = "hunter2" }'),
        ("plan.toml", TARGET + '[auth.jwt]\nkey_file = "${SECRET}"'),
        ("plan.toml", 'key = "hunter2'),
        ("plan.yaml", "key: hunter2: x"),
        ("plan.yaml", "key: *hunter2"),
        ("plan.yaml", "key: !hunter2"),
        ("plan.json", '{"key": hunter2}'),
    ],
)
def test_messages_show_no_secret(tmp_path, name, text):
    found = problems(tmp_path, text, name, SECRET="hunter2")
    assert found
    assert "hunter2" not in "".join(found)


def test_files_are_relative_to_the_plan(tmp_path):
    (tmp_path / "k.pem").write_text("signing {key} ${TEXT}\n")
    text = TARGET + 'tls.ca = "k.pem"\n[auth.jwt]\nkey_file = "k.pem"\n[load]\nout = "runs"'
    plan = load(tmp_path, text)
    assert (plan.target.tls.ca, plan.load.out) == (str(tmp_path / "k.pem"), str(tmp_path / "runs"))
    assert plan.secrets == (plan.auth.jwt.key,) == ("signing {key} ${TEXT}",)
    assert not plan.target.cookies
