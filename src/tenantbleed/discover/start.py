"""The plan that discovery starts from, and the plans that are made of it."""

import copy
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import uvloop

from tenantbleed.discover.tool_list import list_tools
from tenantbleed.model.errors import AccessError, UsageError
from tenantbleed.model.secrets import mask
from tenantbleed.plan.documents import normalised, read_document
from tenantbleed.plan.loading import plan_from
from tenantbleed.plan.openapi.description import Description
from tenantbleed.plan.openapi.requests import Givens, path_text
from tenantbleed.plan.openapi.shapes import plain, table
from tenantbleed.plan.openapi.tools import describe_tools
from tenantbleed.plan.openapi.writing import ResourceTable, document_lines, resource_lines
from tenantbleed.plan.placeholders import names_in
from tenantbleed.plan.schema import Plan
from tenantbleed.plan.variables import as_literal

# These speak of operations, which a trial does not have yet.
_NOT_IN_TRIALS = ("ops", "resources", "thresholds", "known")
_FILES = (
    ("identities", "file"),
    ("auth", "jwt", "key_file"),
    ("load", "out"),
    *(("target", "tls", name) for name in ("ca", "cert", "key")),
)
# A column or a variable with such a name belongs to the caller, and must never be stored in a record.
_PERSONAL = re.compile(r".*(key|token|secret|password|cookie|url)|id|name|email|role")


class Start:
    def __init__(
        self,
        path: Path,
        openapi: Path | None,
        environ: Mapping[str, str] = os.environ,
        max_rate: float | None = None,
    ) -> None:
        self._path, self._environ, self._max_rate = path, environ, max_rate
        self._document = table(read_document(path))
        self._declared = table(self._document.pop("resources", None))
        target = table(self._document.get("target"))
        target.pop("absent", None)
        if openapi is not None:
            target.pop("openapi", None)
        for name in ("resource", "resources"):
            table(self._document.get("load")).pop(name, None)
        self.plan = self.trial_plan({})
        if self.plan.target.adapter:
            raise UsageError(f"{path}: target.adapter has no routes to discover. Give target.url instead.")
        self.openapi: Path | None = None
        if self.plan.target.protocol == "mcp" and not openapi:
            self.api = Description(path, self._described_tools())
            return
        if not (named := openapi or self.plan.target.openapi):
            raise UsageError(f"{path}: names no OpenAPI file. Add target.openapi, or give --openapi FILE.")
        self.openapi = Path(named)
        self.api = Description(self.openapi)
        self._add_base_path(target)

    @property
    def address(self) -> str:
        return mask(self.plan.target.url, self.plan.secrets)

    def givens(self) -> Givens:
        plan = self.plan
        requests = [*(each for level in plan.setup.values() for each in level), *filter(None, [plan.auth])]
        columns = [set(account.secrets) for account in plan.identities.accounts] or [set()]
        names = {name for request in requests for name in request.capture} | set.intersection(*columns)
        return Givens(
            values={plain(name): f"{{{name}}}" for name in names if not _PERSONAL.fullmatch(plain(name))},
            variables=frozenset(
                name
                for name, value in self._environ.items()
                if value and not _PERSONAL.fullmatch(plain(name))
            ),
            headers=frozenset(map(str.lower, plan.target.headers)),
            isolates=plan.target.isolates,
            has_credentials=bool(plan.auth or names_in(plan.target.headers)),
        )

    def trial_plan(self, tables: Mapping[str, ResourceTable]) -> Plan:
        """With these resources and no other operation. Raises UsageError if they make no plan."""
        document = {key: value for key, value in self._document.items() if key not in _NOT_IN_TRIALS}
        if self._max_rate:
            document["load"] = table(document.get("load")) | normalised({"max_rate": self._max_rate})
        resources = {name: {"ops": each.ops} for name, each in tables.items()}
        return plan_from(document | {"resources": normalised(resources)}, self._path, self._environ)

    def whole_plan(
        self, tables: Mapping[str, ResourceTable], out: Path, additions: Mapping[str, Any]
    ) -> list[str]:
        """As lines of TOML. What the first plan promised for a resource of the same name is kept."""
        document = copy.deepcopy(self._document)
        for name, keys in additions.items():
            document[name] = table(document.get(name)) | keys
        here, there = self._path.absolute().parent, out.absolute().parent
        for *tables_above, key in _FILES if here != there else ():
            holder = document
            for name in tables_above:
                holder = table(holder.get(name))
            if isinstance(value := holder.get(key), str) and not value.startswith(("/", "${")):
                holder[key] = os.path.relpath(here / value, there)
        if self.openapi:
            document["target"]["openapi"] = as_literal(os.path.relpath(self.openapi, there), template=False)
        for name, resource in tables.items():
            resource.keys = {
                key: value for key, value in table(self._declared.get(name)).items() if key != "ops"
            }
        return document_lines(document) + resource_lines(tables)

    def check(self, text: str, out: Path) -> Plan:
        """Raises UsageError unless `run` would accept this text at `out`."""
        return plan_from(normalised(tomllib.loads(text)), out, self._environ)

    def _described_tools(self) -> dict[str, Any]:
        plan = self.trial_plan({"a-look": ResourceTable({"list": {"rpc": "tools/list"}})})
        described = describe_tools(uvloop.run(list_tools(plan)))
        if not described["paths"]:
            raise AccessError("the server lists no tools")
        return described

    def _add_base_path(self, target: dict[str, Any]) -> None:
        """The file's routes start after its base path, which a bare address lacks."""
        base, plan = path_text(self.api.base_path()), self.plan
        if not base or not plan.target.url or urlsplit(plan.target.url).path:
            return
        if plan.auth or plan.setup or plan.teardown or self._document.get("ops"):
            self.api.mount("")  # the plan's own requests must stay where they are
        else:
            target["url"] = target["url"].rstrip("/") + base
            self.plan = self.trial_plan({})
