"""Files on documents. They arrive as multipart, and belong to the document's author."""

import email
from uuid import uuid4

from msgspec import Struct

from tenantbleed.demo.web import HttpError, Json, Request, Response
from tenantbleed.demo.workspace.directory import Member
from tenantbleed.demo.workspace.items import Item
from tenantbleed.demo.workspace.routing import Route
from tenantbleed.demo.workspace.rules import may_change, may_read
from tenantbleed.demo.workspace.state import State

BYTES = "application/octet-stream"
EXCERPT_BYTES = 500

_FILE = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}
_LOCATION = {"description": "The new attachment's path.", "schema": {"type": "string"}}
_UPLOAD: Json = {
    "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": _FORM}}},
    "responses": {"201": {"description": "Created", "headers": {"Location": _LOCATION}}},
}
_DOWNLOAD: Json = {"responses": {"200": {"description": "OK", "content": {BYTES: {"schema": _FILE}}}}}


class Attachment(Struct):
    id: str
    document_id: str
    filename: str
    excerpt: str


class AttachmentList(Struct):
    attachments: list[Attachment]


class Attachments:
    def __init__(self, state: State) -> None:
        self._state = state
        self.routes = [
            Route("POST /v2/documents/{document_id}/attachments", self.upload, 201, _UPLOAD),
            Route("GET /v2/documents/{document_id}/attachments", self.list),
            Route("GET /v2/attachments/{attachment_id}", self.download, 200, _DOWNLOAD),
            Route("DELETE /v2/attachments/{attachment_id}", self.delete, 204),
        ]

    async def upload(self, document_id: str, member: Member, request: Request) -> Response:
        """Attach a file to a document. Its id comes only in Location."""
        filename, data = _file_in(request)
        document = self._state.find("document", member, document_id, self._state.parts.may_attach)
        id = f"att-{uuid4().hex}"
        key = self._state.parts.file_key(id, filename, data)
        attachment = Item("attachment", id, document.org, document.user, key, filename, parent=document.id)
        self._state.attach(attachment, data)
        return Response({}, 201, {"location": f"/v2/attachments/{id}"}, content=b"")

    async def list(self, document_id: str, member: Member) -> AttachmentList:
        """List a document's attachments."""
        found = self._state.tables["attachment"].under(
            self._state.find("document", member, document_id, may_read)
        )
        return AttachmentList([self._shown(attachment) for attachment in found])

    async def download(self, id: str, member: Member) -> Response:
        """Download an attachment."""
        key = self._state.find("attachment", member, id, self._state.parts.may_get).text
        if key not in self._state.files:
            raise HttpError(404, "the attachment's file is gone")
        return Response({}, media_type=BYTES, content=self._state.files[key])

    async def delete(self, id: str, member: Member) -> None:
        """Delete an attachment."""
        self._state.delete(self._state.find("attachment", member, id, may_change))

    def _shown(self, item: Item) -> Attachment:
        excerpt = self._state.files.get(item.text, b"")[:EXCERPT_BYTES].decode(errors="replace")
        return Attachment(item.id, item.parent, item.title, excerpt)


def _file_in(request: Request) -> tuple[str, bytes]:
    """The name and bytes of the part named `file`."""
    content_type = request.headers.get(b"content-type", b"")
    if not content_type.startswith(b"multipart/form-data"):
        raise HttpError(415, "send multipart/form-data")
    # Latin-1 gives each byte a character of its own, so the parser changes none.
    text = (b"Content-Type: %b\r\n\r\n%b" % (content_type, request.body)).decode("latin-1")
    try:
        for part in email.message_from_string(text).walk():
            name, filename = part.get_param("name", header="content-disposition"), part.get_filename()
            if name == "file" and filename and isinstance(data := part.get_payload(), str):
                return filename.encode("latin-1").decode(), data.encode("latin-1")
    except (UnicodeError, RecursionError):
        raise HttpError(400, "the file's name is not UTF-8, or the parts nest too deeply") from None
    raise HttpError(422, "the form needs a part named file, with a file name")
