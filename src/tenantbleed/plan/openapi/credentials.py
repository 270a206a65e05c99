"""How a caller is known, by the file's security schemes."""

from dataclasses import dataclass, field
from typing import Any

from tenantbleed.plan.checks.syntax import header_name_fault
from tenantbleed.plan.openapi.shapes import table, text
from tenantbleed.plan.variables import as_literal


@dataclass
class Credentials:
    columns: list[str] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)
    params: dict[str, str] = field(default_factory=dict)
    oauth: bool = False
    doubts: list[str] = field(default_factory=list)


def credentials_for(schemes: list[dict[str, Any]]) -> Credentials:
    found = Credentials()
    for scheme in schemes:
        kind, name, place = (text(scheme.get(key)) for key in ("type", "name", "in"))
        key = f"key{len(found.columns) + 1}" if found.columns else "key"
        if kind == "apiKey" and place == "query" and name not in ("", "..."):
            found.params[as_literal(name)] = f"{{{key}}}"
        elif kind == "apiKey" and not header_name_fault(name):
            header, value = ("Cookie", f"{name}={{{key}}}") if place == "cookie" else (name, f"{{{key}}}")
            if place == "cookie" and "Cookie" in found.headers:
                value = f"{found.headers['Cookie']}; {value}"
            elif header.lower() in map(str.lower, found.headers):
                continue
            found.headers[header] = value
        elif "authorization" in map(str.lower, found.headers):
            continue
        elif "basic" in (kind, text(scheme.get("scheme")).lower()):
            found.headers["Authorization"] = f"Basic {{{key}}}"
            found.doubts.append(f"each `{key}` is the base64 of name:password.")
        elif "clientCredentials" in table(scheme.get("flows")) or scheme.get("flow") == "application":
            found.headers["Authorization"], found.oauth = "Bearer {token}", True
            found.columns += ["client_id", "client_secret"]
            continue
        else:
            word = text(scheme.get("scheme")) if kind == "http" else ""
            found.headers["Authorization"] = (
                f"{word.title() if word.isascii() and word.isalnum() else 'Bearer'} {{{key}}}"
            )
        found.columns.append(key)
    return found
