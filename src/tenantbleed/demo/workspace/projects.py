"""Projects, which everyone in an organisation sees, and their maker or an admin changes."""

from uuid import uuid4

from msgspec import Struct, structs

from tenantbleed.demo.bounded import Expiring
from tenantbleed.demo.web import Request
from tenantbleed.demo.workspace.directory import Member
from tenantbleed.demo.workspace.items import Item
from tenantbleed.demo.workspace.routing import Route
from tenantbleed.demo.workspace.rules import may_change
from tenantbleed.demo.workspace.state import State

_IDEMPOTENCY_KEY = {"name": "Idempotency-Key", "in": "header", "schema": {"type": "string", "format": "uuid"}}


class NewProject(Struct):
    name: str
    description: str = ""


class ProjectChange(Struct):
    name: str | None = None
    description: str | None = None


class Project(Struct):
    id: str
    name: str
    description: str
    created_by: str


class ProjectList(Struct):
    projects: list[Project]


def _shown(item: Item) -> Project:
    return Project(item.id, item.title, item.text, item.user)


class Projects:
    def __init__(self, state: State) -> None:
        self._state = state
        self._replies: Expiring[Project] = Expiring(size=4096, seconds=60)
        self.routes = [
            Route("POST /v2/projects", self.create, 201, {"parameters": [_IDEMPOTENCY_KEY]}),
            Route("GET /v2/projects", self.list),
            Route("GET /v2/projects/{project_id}", self.get),
            Route("PATCH /v2/projects/{project_id}", self.update),
            Route("DELETE /v2/projects/{project_id}", self.delete, 204),
        ]

    async def create(self, member: Member, request: Request, body: NewProject) -> Project:
        """Make a project. A repeated Idempotency-Key gets the first reply again."""
        key = request.header(b"idempotency-key")
        scoped_key = (self._state.parts.idempotency_scope(member), key)
        if key and (earlier := self._replies.get(scoped_key)):
            return earlier
        id = f"prj-{uuid4().hex}"
        project = Item("project", id, member.org, member.user, body.description, body.name)
        self._state.save("created", project)
        if key:
            self._replies.put(scoped_key, _shown(project))
        return _shown(project)

    async def list(self, member: Member) -> ProjectList:
        """List the organisation's projects."""
        return ProjectList([_shown(item) for item in self._state.tables["project"].of(member.org)])

    async def get(self, id: str, member: Member) -> Project:
        """Get a project."""
        return _shown(self._state.find("project", member, id, self._state.parts.may_get))

    async def update(self, id: str, member: Member, body: ProjectChange) -> Project:
        """Change a project."""
        old = self._state.find("project", member, id, may_change)
        project = structs.replace(
            old,
            title=old.title if body.name is None else body.name,
            text=old.text if body.description is None else body.description,
        )
        self._state.save("updated", project)
        return _shown(project)

    async def delete(self, id: str, member: Member) -> None:
        """Delete a project, with everyone's documents in it."""
        self._state.delete(self._state.find("project", member, id, may_change))
