"""Fuzzes the writing of uploads, and the bundled service's reading of them. From the repository's root:

uv run --group fuzz python -m tests.fuzz.fuzz_multipart -max_total_time=120

No value may leave its part, and a damaged upload is either read or refused.
"""

import contextlib
import sys
from types import SimpleNamespace

import atheris

with atheris.instrument_imports(include=["tenantbleed", "email"]):
    import email.parser
    import email.policy

    from tenantbleed.demo.web import HttpError
    from tenantbleed.demo.workspace.attachments import _file_in
    from tenantbleed.plan.schema import RequestSpec
    from tenantbleed.targets.http.bodies import compile_body, multipart_type

UPLOAD = {
    "user": "{user}",
    "file": {"filename": "{title}.txt", "content": "{content}", "type": "text/{kind}"},
}
RENDER = compile_body(RequestSpec(request="POST /x", multipart=UPLOAD), "")
WORDS = [
    *[
        "\r\n",
        "\n",
        "\r",
        "--",
        '"',
        "\\",
        ";",
        "=",
        "é",
        "�",
        "\x00",
        "%22",
        " ",
        'name="file"',
        "filename=",
        "filename*=",
        "filename*0*=",
        "''",
        "utf-8",
    ],
    *("Content-Type: multipart/mixed; boundary=a", "Content-Transfer-Encoding: base64", "--a", "=?x?b?"),
]


def draw(source):
    """Bytes chosen at random seldom spell a header, so the format's own words are mixed in."""
    return "".join(
        source.PickValueInList(WORDS) if source.ConsumeBool() else source.ConsumeUnicode(4)
        for _ in range(source.ConsumeIntInRange(0, 6))
    )


def check_parts(content_type, body, values):
    head = b"Content-Type: %b\r\n\r\n" % content_type
    parts = email.parser.BytesParser(policy=email.policy.compat32).parsebytes(head + body).get_payload()
    sent = [values[name].encode(errors="replace") for name in ("user", "content")]
    assert [part.get_payload(decode=True) for part in parts] == sent
    assert [part.keys() for part in parts] == [
        ["Content-Disposition"],
        ["Content-Disposition", "Content-Type"],
    ]


def fuzz(data):
    source = atheris.FuzzedDataProvider(data)
    values = {name: draw(source) for name in ("user", "title", "content", "kind")}
    body = RENDER(values, ())
    content_type = multipart_type("", body).encode()
    check_parts(content_type, body, values)
    start = source.ConsumeIntInRange(0, len(body))
    end = start + source.ConsumeIntInRange(0, 20)
    damaged = body[:start] + draw(source).encode(errors="surrogatepass") + body[end:]
    with contextlib.suppress(HttpError):
        name, content = _file_in(SimpleNamespace(headers={b"content-type": content_type}, body=damaged))
        assert name and content in damaged


if __name__ == "__main__":
    atheris.Setup([*sys.argv, "-len_control=0", "-max_len=200"], fuzz)
    atheris.Fuzz()
