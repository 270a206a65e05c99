"""Plans and accounts as people save them, and files past the limits."""

import os

import pytest

from tenantbleed.model.errors import UsageError
from tenantbleed.plan.textfile import read_text
from tests.support.plan_files import TARGET, load, problems

ACCOUNTS = [("007", "NO", {"api_key": "k,1"}), ("1.10", "zoë", {"api_key": "k;2"})]
CSV = 'tenant,user,api_key\n007,NO,"k,1"\n1.10,zoë,k;2\n'


def naming(tmp_path, text, name="accounts.csv"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return f'{TARGET}[identities]\nfile = "{name}"\n'


def accounts(plan):
    return [(account.tenant, account.user, account.secrets) for account in plan.identities.accounts]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_encodings_and_line_ends(tmp_path, encoding, newline):
    (tmp_path / "a").write_bytes(f"zoë{newline}5 €".encode(encoding))
    assert read_text(tmp_path / "a", 100) == "zoë\n5 €"


@pytest.mark.parametrize(
    ("name", "encoding"), [("zoë", "cp1252"), ("Łukasz", "cp1250"), ("Иван", "cp1251"), ("田中", "shift_jis")]
)
def test_a_code_page_is_refused_and_never_guessed(tmp_path, name, encoding):
    (tmp_path / "a").write_bytes(f"tenant,user\r\nacme,{name}\r\n".encode(encoding))
    with pytest.raises(UsageError, match=r"line 2: is not UTF-8.*Save the file as UTF-8"):
        read_text(tmp_path / "a", 100)


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        f"```csv\n{CSV}```\n",
        'tenant;user;api_key\n007;NO;k,1\n1.10;zoë;"k;2"',
        "Tenant\t USER \tAPI Key\t\n007\tNO\tk,1\t\n\t\t\n\n1.10\t zoë \tk;2\n",
        'sep=;\ntenant;user;api_key\n007;NO;k,1\n1.10;zoë;"k;2"',
        f"Accounts by tenant, user and key,,\n\n{CSV},,\ntenant,user,api_key\n",
        'user, api-key, tenant\nNO, "k,1", 007\nzoë, k;2, 1.10\n',
    ],
)
def test_spreadsheets(tmp_path, text):
    assert accounts(load(tmp_path, naming(tmp_path, text))) == ACCOUNTS


def test_json_accounts(tmp_path):
    text = '[{"Tenant": "007", "user": "NO", "API key": "k,1"},'
    text += '{"tenant": 1.10, "user": "zoë", "api_key": "k;2"}]'
    assert accounts(load(tmp_path, naming(tmp_path, text, "accounts.json"))) == ACCOUNTS


def test_yaml_keeps_ids_as_text_and_merges(tmp_path):
    text = """
        target: {url: "http://127.0.0.1:1", isolates: [tenant], headers: {X-Key: "{api_key}"}}
        identities:
          accounts:
            - &first {tenant: 007, user: NO, api_key: "k,1"}
            - {<<: *first, tenant: 1.10, user: zoë, api_key: k;2}
        ops:
          list: {request: POST /a, json: [NO, 007, 2024-01-02, 1:30, 7, 1.5, true, null, "7"]}
    """
    plan = load(tmp_path, text, "plan.yaml")
    assert accounts(plan) == ACCOUNTS
    assert plan.ops["list"].json == ["NO", "007", "2024-01-02", "1:30", 7, 1.5, True, None, "7"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,ann,hunter2\n", "no row names the columns"),
        ("tenant,user\n", "holds 0 accounts"),
        ("tenant,user\na,ann\nb,bob\na,ann\n", "line 4 repeats the tenant and user of"),
        ("tenant,user,key,Key\na,ann,1,2\n", "two columns have the same name"),
        ("tenant,user\na,ann,hunter2\n", "line 2: a value has no column name"),
        ("tenant,user\na,\n", "line 2 has no user"),
        ('tenant,user,key\na,ann,"hunter2\nb,bob,k\n', "Check the quotes"),
        pytest.param("tenant,user" + "\n" * 200_001, "more than 200,000 lines", id="long"),
        ("PK\x03\x04", "is a workbook"),
    ],
)
def test_bad_accounts(tmp_path, text, message):
    [found] = problems(tmp_path, naming(tmp_path, text))
    assert message in found
    assert "hunter2" not in found


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))
REFUSED = [
    ("plan.yaml", BOMB, "more than 100,000 values"),
    ("plan.yaml", f"a: &a {'x' * 100_000}\nb: [{'*a,' * 100}]", "aliases expand"),
    ("plan.yaml", "a: &a [*a]", "no anchor before it"),
    ("plan.yaml", "a: 1\na: 2", "stands twice"),
    ("plan.yaml", "a: !!python/object:os.system x", "tags are not read"),
    ("plan.yaml", "a: 1\n---\nb: 2", "several YAML documents"),
    ("plan.yaml", "[" * 500, "nested more than 32"),
    ("plan.json", "[" * 100_000, "nested more than 32"),
    ("plan.json", '{"a": 1, "a": 2}', "stands twice"),
    ("plan.json", '{"a": "\\ud800"}', "surrogate"),
    ("plan.json", "9" * 5000, "out of range"),
    ("plan.json", "[]", "not a table"),
    ("plan.toml", "a = " + "[" * 100_000, "nested more than 32"),
    ("plan.toml", "a." * 100_000 + "a = 1", "nested more than 32"),
    ("plan.toml", "a = \u201cb\u201d", "curly quotes"),
    ("plan.toml", "#" * (2**20 + 1), "over the limit of 1,048,576 bytes"),
    ("plan.toml", "```toml\na = 1\n```", "Markdown fence"),
    ("plan.json", '{"a": 1,\n}', "Remove the comma"),
    ("plan.json", "// a\n{}", "Remove the comment"),
    ("plan.yaml", "a:\n\tb: 1", "Indent with spaces"),
    ("plan.json", "\n", "is empty"),
    ("plan.txt", "", "End it in .toml"),
]


@pytest.mark.parametrize(("name", "text", "message"), REFUSED, ids=[f"{c[0]} {c[2]}" for c in REFUSED])
def test_refused_files(tmp_path, name, text, message):
    [found] = problems(tmp_path, text, name)
    assert message in found


def test_only_regular_files_are_opened(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, message in [
        ("pipe", "a pipe"),
        (".", "a directory"),
        ("none", "No such file"),
        ("\0", "not a"),
    ]:
        with pytest.raises(UsageError, match=message):
            read_text(tmp_path / name, 100)


def test_a_flood_of_problems_is_cut_short(tmp_path):
    found = problems(tmp_path, TARGET + "".join(f"key{n} = 1\n" for n in range(500)))
    assert (len(found), found[-1]) == (101, "and 400 more problems.")
