import json
from email.parser import BytesParser
from email.policy import HTTP
from urllib.parse import parse_qsl
from xml.etree import ElementTree

import pytest

from tenantbleed.plan import schema
from tenantbleed.targets.http import prepare
from tenantbleed.targets.http.request import RequestTemplate
from tenantbleed.targets.protocol import Alteration, Caller

TARGET = schema.TargetSpec(url="http://service.test", isolates=())
AWKWARD = 'é"; name="x\r\nX-Added: 1\r\n\r\n--<&\\'
UPLOAD = {"user": "{user}", "file": {"filename": "{title}.txt", "content": "{content}", "type": "text/x"}}
VALUES = {"user": "ann", "title": "t", "content": "c"}


def render(values, alteration=None, **keys):
    """The Content-Type and the body."""
    template = RequestTemplate(schema.RequestSpec(request="POST /x", **keys), TARGET)
    _, _, block, body = template.render_altered(Caller({}), values, None, alteration or Alteration())
    [line] = [line for line in block.decode().split("\r\n") if line.lower().startswith("content-type:")]
    return line.partition(": ")[2], body


def parts(content_type, body):
    message = BytesParser(policy=HTTP).parsebytes(f"Content-Type: {content_type}\r\n\r\n".encode() + body)
    assert not message.defects
    found = {}
    for part in message.iter_parts():
        assert set(part.keys()) <= {"Content-Disposition", "Content-Type"}
        name = part.get_param("name", header="Content-Disposition")
        found[name] = (part.get_filename(), part.get_payload(decode=True).decode())
    return found


def test_a_value_stays_in_its_part():
    _, earlier = render(VALUES, multipart=UPLOAD)
    values = {"user": AWKWARD, "title": AWKWARD, "content": earlier.decode()}
    found = parts(*render(values, multipart=UPLOAD))
    assert found.keys() == {"user", "file"}
    assert found["user"] == (None, AWKWARD)
    assert found["file"][0].startswith("é%22; name=%22x%0D%0AX-Added")
    assert found["file"][1] == earlier.decode()


def test_a_part_type_cannot_add_a_header():
    upload = {"file": {"content": "c", "type": "{title}"}}
    assert parts(*render({"title": "a/b\r\nX-Added: 1"}, multipart=upload)) == {"file": (None, "c")}


def test_only_a_table_in_the_plan_describes_a_part():
    values = {"metadata": {"content": "m", "filename": "f"}}
    found = parts(*render(values, multipart={**UPLOAD, "meta": "{metadata}"}))
    assert found == {"meta": (None, '{"content":"m","filename":"f"}')}


@pytest.mark.parametrize(
    ("written", "sent"),
    [("application/json", "multipart/form-data"), ("multipart/related; boundary=x", "multipart/related")],
)
def test_multipart_has_its_own_boundary(written, sent):
    content_type, body = render(VALUES, multipart=UPLOAD, headers={"content-type": written})
    assert content_type.split("; ")[:-1] == [sent]
    assert parts(content_type, body) == {"user": (None, "ann"), "file": ("t.txt", "c")}


@pytest.mark.parametrize(
    ("content_type", "template", "read"),
    [
        ("text/markdown", "{content}", bytes.decode),
        ("application/x-ndjson", '{"a": "{content}"}\n', lambda body: json.loads(body)["a"]),
        ("text/xml; charset=utf-8", "<a>{content}</a>", lambda body: ElementTree.fromstring(body).text),
        ("application/x-www-form-urlencoded", "a={content}", lambda body: parse_qsl(body.decode())[0][1]),
    ],
)
def test_a_value_in_a_raw_body_is_escaped_for_its_type(content_type, template, read):
    text = AWKWARD.replace("\r", "")
    sent, body = render({"content": text}, body=template, headers={"Content-Type": content_type})
    assert (sent, read(body)) == (content_type, text)


def test_a_raw_body_needs_every_value_but_the_cursor():
    request = schema.RequestSpec(request="POST /x", body="{id}:{cursor}")
    assert prepare(request, TARGET, {}) is None
    prepared = prepare(request, TARGET, {"id": 7})
    assert (prepared.body, dict(prepared.headers)["Content-Type"]) == (b"7:", "text/plain; charset=utf-8")


@pytest.mark.parametrize("malformed", ["truncated", "missing-field", "wrong-type"])
def test_malforming_and_padding_spare_whose_request_it_is(malformed):
    alteration = Alteration(malformed=malformed, pad_to=5000)
    assert parts(*render(VALUES, alteration, multipart=UPLOAD)) == {"user": (None, "ann")}
    assert render(VALUES, alteration, body="{content} of {user}")[1] == b"c of ann"


def test_values_are_placed_in_forms_and_in_the_content_of_parts():
    alteration = Alteration(placed={"body.user": "bob", "body.file": "x", "body.meta.org": "b"})
    expected = {"user": "bob", "file": "x", "meta": '{"org":"b"}'}
    assert dict(parse_qsl(render(VALUES, alteration, form={"user": "{user}"})[1].decode())) == expected
    found = parts(*render(VALUES, alteration, multipart=UPLOAD))
    assert {name: content for name, (_, content) in found.items()} == expected
    assert found["file"][0] == "t.txt"


def test_placed_values_do_not_stay_in_the_template():
    template = RequestTemplate(schema.RequestSpec(request="POST /x", json={"meta": {"org": "a"}}), TARGET)
    template.render_altered(Caller({}), {}, None, Alteration(placed={"body.meta.org": "b"}))
    assert template.render(Caller({}), {})[3] == b'{"meta":{"org":"a"}}'
