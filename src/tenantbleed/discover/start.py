"""The plan that discovery starts from, and the plans that are made of it."""

import copy
import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import uvloop

from tenantbleed.discover.tool_list import introspect, list_tools
from tenantbleed.model.errors import AccessError, UsageError
from tenantbleed.model.secrets import mask
from tenantbleed.plan.documents import normalised, read_document
from tenantbleed.plan.loading import plan_from
from tenantbleed.plan.openapi.description import Description, Endpoint
from tenantbleed.plan.openapi.encoding import path_text
from tenantbleed.plan.openapi.recording import add_recordings
from tenantbleed.plan.openapi.shapes import table, text
from tenantbleed.plan.openapi.tools import tool_endpoints
from tenantbleed.plan.problems import Problems
from tenantbleed.plan.protocols.graphql import as_graphql_request
from tenantbleed.plan.protocols.mcp import as_mcp_request
from tenantbleed.plan.schema import Operation, Plan
from tenantbleed.plan.sections import specials
from tenantbleed.plan.values import Reader
from tenantbleed.plan.variables import as_literal, expand

# These speak of operations, which a trial does not have yet.
_NOT_IN_TRIALS = ("ops", "resources", "thresholds", "known")
_FILES = (
    ("identities", "file"),
    ("auth", "jwt", "key_file"),
    ("load", "out"),
    *(("target", "tls", name) for name in ("ca", "cert", "key")),
)


class Start:
    def __init__(
        self,
        path: Path,
        openapi: Path | None,
        environ: Mapping[str, str] = os.environ,
        max_rate: float | None = None,
        *,
        recordings: Sequence[Path] = (),
        graphql: str | None = None,
        schema: Path | None = None,
        address: str | None = None,
    ) -> None:
        """`graphql` is the path of a GraphQL endpoint, and `schema` stands in for its introspection.

        With the `address` of an earlier discovery, it serves only to clean up, and reads no routes.
        """
        if schema and not graphql:
            raise UsageError("--schema needs the endpoint too. Add its path, such as --graphql /graphql.")
        self._path, self.environ, self._max_rate = path, environ, max_rate
        self._document = table(read_document(path))
        self.declared = table(self._document.pop("resources", None))
        target = table(self._document.get("target"))
        target.pop("absent", None)
        if openapi is not None:
            target.pop("openapi", None)
        for name in ("resource", "resources"):
            table(self._document.get("load")).pop(name, None)
        self.plan = self.trial_plan({})
        if self.plan.target.adapter:
            raise UsageError(f"{path}: target.adapter has no routes to discover. Give target.url instead.")
        if address is not None:
            self._return_to(target, address)
            return
        named = openapi or self.plan.target.openapi
        self.openapi = Path(named) if named and (openapi or self.plan.target.protocol != "mcp") else None
        self.api = Description(self.openapi)
        if self.openapi:
            self._mount(target, stays=bool(recordings or graphql))
        elif self.plan.target.protocol == "mcp":
            self.api.endpoints = self._tools()
        elif not (recordings or graphql):
            raise UsageError(
                f"{path}: names no OpenAPI file. Add target.openapi, or give --openapi FILE, "
                "--recording FILE or --graphql PATH."
            )
        if recordings:
            add_recordings(self.api, recordings, self.plan.target.url)
        if graphql:
            self._add_fields(target, graphql, schema)
        self._drop_shared_parameters(table(target.get("headers")))

    @property
    def address(self) -> str:
        return mask(self.plan.target.url, self.plan.secrets)

    def operation(self, keys: Mapping[str, Any]) -> Operation:
        """One operation's table, read as a plan's would be. Raises UsageError if no plan could hold it."""
        problems = Problems(self._path)
        reader = Reader(problems, self.environ, specials(self._path.absolute().parent), parents=True)
        op: Operation = reader.struct(Operation, normalised(dict(keys)), ())
        problems.raise_any()
        url = expand(text(table(self._document.get("target")).get("url")), self.environ, template=False)[0]
        return as_graphql_request(
            as_mcp_request(op, self.plan.target, " /" if url.strip().endswith("/") else "")
        )

    def trial_plan(self, tables: Mapping[str, Any]) -> Plan:
        """With these resources' operations and no other operation. Raises UsageError if they make no plan."""
        document = {key: value for key, value in self._document.items() if key not in _NOT_IN_TRIALS}
        if self._max_rate:
            document["load"] = table(document.get("load")) | normalised({"max_rate": self._max_rate})
        resources = {name: {"ops": each} for name, each in tables.items()}
        return plan_from(document | {"resources": normalised(resources)}, self._path, self.environ)

    def document(self, out: Path) -> dict[str, Any]:
        """The first plan without its resources, with its files named as a plan at `out` must name them."""
        document = copy.deepcopy(self._document)
        here, there = self._path.absolute().parent, out.absolute().parent
        for *tables_above, key in _FILES if here != there else ():
            holder = document
            for name in tables_above:
                holder = table(holder.get(name))
            if isinstance(value := holder.get(key), str) and not value.startswith(("/", "${")):
                holder[key] = os.path.relpath(here / value, there)
        if self.openapi:
            document["target"]["openapi"] = as_literal(os.path.relpath(self.openapi, there), template=False)
        return document

    def check(self, written: str, out: Path) -> Plan:
        """Raises UsageError unless `run` would accept this text at `out`."""
        return plan_from(normalised(tomllib.loads(written)), out, self.environ)

    def _tools(self) -> list[Endpoint]:
        plan = self.trial_plan({"tools": {"list": {"rpc": "tools/list"}}})
        if not (tools := tool_endpoints(uvloop.run(list_tools(plan)), self.api.schemas)):
            raise AccessError("the server lists no tools")
        return tools

    def _mount(self, target: dict[str, Any], *, stays: bool) -> None:
        """The file's routes start after its base path, which a bare address lacks."""
        base, own = path_text(self.api.base_path()), urlsplit(self.plan.target.url).path.rstrip("/")
        has_servers = any(each.base is not None for each in self.api.endpoints)
        if base and self.plan.target.url and not (own or stays or has_servers or self._has_requests()):
            self._move(target, target["url"].rstrip("/") + base)
        elif self.plan.target.url:
            self.api.mount(own)

    def _return_to(self, target: dict[str, Any], address: str) -> None:
        """The discovery may have added a base path to target.url, or taken an endpoint's path from it."""
        if address.startswith(f"{self.address}/"):
            self._move(target, target["url"].rstrip("/") + address.removeprefix(self.address))
        elif self.address.startswith(f"{address}/"):
            self._move(target, target["url"].removesuffix(self.address.removeprefix(address)))
        if self.address != address:
            raise UsageError(f"the discovery went to {address}, not to {self.address}: use its plan.")

    def _has_requests(self) -> bool:
        """If so, target.url must stay as it is."""
        return bool(self.plan.auth or self.plan.setup or self.plan.teardown or self._document.get("ops"))

    def _move(self, target: dict[str, Any], url: str) -> None:
        target["url"] = url
        self.plan = self.trial_plan({})

    def _add_fields(self, target: dict[str, Any], path: str, file: Path | None) -> None:
        """The fields take the place of the one route that carries them all."""
        from graphql import get_introspection_query  # slow to import

        from tenantbleed.plan.openapi.graphql_fields import field_endpoints, introspected, read_schema

        if not re.fullmatch(r"/[^\s#{}]*", path):
            raise UsageError("--graphql takes the endpoint's path below target.url, such as /graphql.")
        if (
            path != "/"
            and target.get("url", "").endswith(path)
            and not (self._has_requests() or self.api.endpoints)
        ):
            self._move(target, target["url"].removesuffix(path))
        if file:
            schema = read_schema(file)
        else:
            asking = {"request": f"POST {path}", "graphql": get_introspection_query()}
            reply = uvloop.run(introspect(self.trial_plan({"schema": {"list": asking}})))
            schema = introspected(reply, f"POST {path}")
        # The schema says more of a field than a recording does.
        others = [e for e in self.api.endpoints if e.path.rstrip("/") != path.rstrip("/") and not e.graphql]
        self.api.endpoints = others + field_endpoints(schema, path)

    def _drop_shared_parameters(self, headers: dict[str, Any]) -> None:
        """What target.headers sends with every request is no input of a route."""
        self.api.cookie = next(
            (text(value) for name, value in headers.items() if name.lower() == "cookie"), ""
        )
        cookies = (each.partition("=")[0].strip() for each in self.api.cookie.split(";"))
        sent = {
            *(("header", name.lower()) for name in headers),
            *(("cookie", name.lower()) for name in cookies),
        }

        def without(endpoint: Endpoint) -> Endpoint:
            kept = [each for each in endpoint.parameters if (each.place, each.name.lower()) not in sent]
            return replace(endpoint, parameters=kept)

        self.api.endpoints = list(map(without, self.api.endpoints))
