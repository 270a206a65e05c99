"""Documents in projects, each private to its author and the organisation's admins."""

from itertools import islice
from uuid import uuid4

from msgspec import Struct, structs

from tenantbleed.demo.workspace.directory import Member
from tenantbleed.demo.workspace.items import Item
from tenantbleed.demo.workspace.routing import Route
from tenantbleed.demo.workspace.rules import may_change, may_read
from tenantbleed.demo.workspace.state import State

TRASH_SHOWN = 20


class NewDocument(Struct):
    title: str
    text: str
    metadata: dict[str, str] = {}


class DocumentChange(Struct):
    title: str | None = None
    text: str | None = None
    metadata: dict[str, str] | None = None


class NewTitle(Struct):
    title: str


class DocumentIds(Struct):
    document_ids: list[str]


class Document(Struct):
    id: str
    project_id: str
    title: str
    text: str
    metadata: dict[str, str]
    archived: bool


class Filter(Struct):
    include_trash: bool = False


class DocumentList(Struct):
    documents: list[Document]


def shown(item: Item) -> Document:
    metadata = item.metadata | {"org_id": item.org, "user_id": item.user}
    return Document(item.id, item.parent, item.title, item.text, metadata, item.archived)


class Documents:
    def __init__(self, state: State) -> None:
        self._state = state
        self.routes = [
            Route("POST /v2/projects/{project_id}/documents", self.create, 201),
            Route("GET /v2/projects/{project_id}/documents", self.list),
            Route("GET /v2/documents/{document_id}", self.get),
            Route("PATCH /v2/documents/{document_id}", self.update),
            Route("DELETE /v2/documents/{document_id}", self.delete, 204),
            Route("GET /v2/documents", self.across_projects),
            Route("POST /v2/documents/{document_id}/archive", self.archive, 204),
            Route("PUT /v2/documents/{document_id}/title", self.rename, 204),
            Route("POST /v2/batch-get", self.batch_get),
        ]

    async def create(self, project_id: str, member: Member, body: NewDocument) -> Document:
        """Write a document in any of the organisation's projects."""
        project = self._state.find("project", member, project_id, may_read)
        id = f"doc-{uuid4().hex}"
        document = self._state.parts.owned(
            Item("document", id, member.org, member.user, body.text, body.title, body.metadata, project.id)
        )
        self._state.save("created", document)
        self._state.index.add(document)
        return shown(document)

    async def list(self, project_id: str, member: Member) -> DocumentList:
        """List the project's documents that the caller may read."""
        allowed = self._state.parts.may_list_documents
        documents = self._state.tables["document"].under(
            self._state.find("project", member, project_id, allowed)
        )
        return DocumentList([shown(document) for document in documents if allowed(member, document)])

    async def get(self, id: str, member: Member) -> Document:
        """Get a document."""
        return shown(self._state.find("document", member, id, self._state.parts.may_get))

    async def update(self, id: str, member: Member, body: DocumentChange) -> Document:
        """Change a document. Fields that are left out stay as they are."""
        changes = {name: value for name, value in structs.asdict(body).items() if value is not None}
        old = self._state.find("document", member, id, may_change)
        document = self._state.parts.owned(structs.replace(old, **changes))
        await self._replace(document)
        return shown(document)

    async def delete(self, id: str, member: Member) -> None:
        """Delete a document and its attachments."""
        self._state.delete(self._state.find("document", member, id, may_change))

    async def across_projects(self, member: Member, query: Filter) -> DocumentList:
        """List the documents that the caller may read, and then any that were lately deleted."""
        found = [item for item in self._state.tables["document"].of(member.org) if may_read(member, item)]
        if query.include_trash:
            allowed = self._state.parts.may_see_trashed
            found += islice((item for item in self._state.trash if allowed(member, item)), TRASH_SHOWN)
        return DocumentList([shown(document) for document in found])

    async def archive(self, id: str, member: Member) -> None:
        """Mark a document as archived."""
        old = self._state.find("document", member, id, self._state.parts.may_archive)
        await self._replace(structs.replace(old, archived=True))

    async def rename(self, id: str, member: Member, body: NewTitle) -> None:
        """Change a document's title."""
        old = self._state.find("document", member, id, self._state.parts.may_rename)
        await self._replace(structs.replace(old, title=body.title))

    async def batch_get(self, member: Member, body: DocumentIds) -> DocumentList:
        """Get several documents by their ids."""
        allowed = self._state.parts.may_batch_get
        return DocumentList(
            [shown(self._state.find("document", member, id, allowed)) for id in body.document_ids]
        )

    async def _replace(self, document: Item) -> None:
        self._state.save("updated", document)
        await self._state.index.update(document)
