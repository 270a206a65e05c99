"""Existing accounts, from the plan or from a CSV or JSON file."""

import csv
import io
import re
from pathlib import Path
from typing import Any

from tenantbleed.model.errors import UsageError
from tenantbleed.plan.documents import Bare, Limits, read_document
from tenantbleed.plan.placeholders import WORD
from tenantbleed.plan.problems import Key, Problems
from tenantbleed.plan.schema import Account
from tenantbleed.plan.textfile import read_text

_MAX_BYTES = 8 * 1024 * 1024
_MAX_ACCOUNTS = 10_000
_MAX_TITLE_ROWS = 20
_MAX_LINES = 200_000

# An account's place in its file, for messages, and its cells by column.
Row = tuple[str, dict[str, str]]


def _column_name(heading: str) -> str:
    """`API Key` is the placeholder {api_key}."""
    return re.sub(r"[\s-]+", "_", heading.strip().strip("\ufeff\u200b")).lower()


def read_rows(path: Path) -> list[Row]:
    if path.suffix.lower() in (".json", ".yaml", ".yml", ".toml"):
        return _document_rows(path)
    try:
        return _csv_rows(path)
    except csv.Error as error:
        raise UsageError(f"{path}: {error}. Check the quotes, or save it as CSV again.") from None


def make_accounts(rows: list[Row], key: Key, problems: Problems) -> tuple[Account, ...]:
    """Messages name rows and columns but never cells, which may be secret."""
    if not 0 < len(rows) <= _MAX_ACCOUNTS:
        problems.unread(key, f"holds {len(rows):,} accounts. Give from 1 to {_MAX_ACCOUNTS:,}.")
        return ()
    columns = list(dict.fromkeys(["tenant", "user", *(name for _, cells in rows for name in cells)]))
    for number, name in enumerate(columns, 1):
        if not re.fullmatch(WORD, name):
            problems.add(key, f"column {number} cannot be a placeholder. Name it with letters, digits and _.")
    places: dict[tuple[str, str], str] = {}
    accounts = []
    for place, cells in rows:
        tenant, user = cells.get("tenant", ""), cells.get("user", "")
        if not tenant or not user:
            problems.add(key, f"{place} has no {'user' if tenant else 'tenant'}. Fill it in.")
        elif re.search(r"[\x00-\x1f\x7f]", tenant + user):
            problems.add(key, f"{place} has a control character in an id. Remove it.")
        elif (tenant, user) in places:
            problems.add(key, f"{place} repeats the tenant and user of {places[tenant, user]}. Remove one.")
        places.setdefault((tenant, user), place)
        secrets = {name: cell for name, cell in cells.items() if cell and name not in ("tenant", "user")}
        accounts.append(Account(tenant=tenant, user=user, secrets=secrets, place=Path(place).name))
    return tuple(accounts)


def _document_rows(path: Path) -> list[Row]:
    document = read_document(path, Limits(size=_MAX_BYTES, values=50 * _MAX_ACCOUNTS))
    items: Any = document.get("accounts") if isinstance(document, dict) else document
    if not isinstance(items, list):
        raise UsageError(f'{path}: holds no list of accounts. Write [{{"tenant": "a", "user": "ann"}}].')
    rows = []
    for number, item in enumerate(items, 1):
        place = f"{path} account {number}"
        if not isinstance(item, dict) or any(isinstance(cell, dict | list) for cell in item.values()):
            raise UsageError(f"{place}: is not a flat object. Give `tenant`, `user` and further text.")
        cells = {_column_name(name): cell_text(cell) for name, cell in item.items()}
        if len(cells) < len(item):
            raise UsageError(f"{place}: has the same key twice, in another case. Remove one.")
        rows.append((place, cells))
    return rows


def cell_text(cell: str | Bare) -> str:
    return cell if isinstance(cell, str) else "" if cell.value is None else cell.text


def _csv_rows(path: Path) -> list[Row]:
    text = read_text(path, _MAX_BYTES)
    if text.count("\n") > _MAX_LINES:
        raise UsageError(f"{path}: has more than {_MAX_LINES:,} lines. Remove the blank rows.")
    lines = io.StringIO(text).readlines()
    start, delimiter, header = _find_header(path, lines)
    named = [name for name in header if name]
    if len(set(named)) < len(named):
        raise UsageError(f"{path} line {start}: two columns have the same name. Rename or remove one.")
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: list[Row] = []
    for raw in reader:
        cells = [cell.strip() for cell in raw]
        place = f"{path} line {start + reader.line_num}"
        if not any(cells) or cells == ["```"] or [_column_name(cell) for cell in cells] == header:
            continue
        if any(cell and (n >= len(header) or not header[n]) for n, cell in enumerate(cells)):
            raise UsageError(f"{place}: a value has no column name. Name the column, or quote the value.")
        rows.append((place, {name: cell for name, cell in zip(header, cells, strict=False) if name}))
        if len(rows) > _MAX_ACCOUNTS:
            raise UsageError(f"{path}: holds more than {_MAX_ACCOUNTS:,} accounts. Use fewer.")
    return rows


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The header is the first row that some delimiter splits into cells with `tenant` and `user`."""
    delimiters = ",;\t|"
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip(",;\t \n"))
    for _, (number, line) in zip(range(_MAX_TITLE_ROWS + 1), filled, strict=False):
        if declared := re.match(r'"?sep=([^"\n\w ])', line, re.IGNORECASE):
            delimiters = declared[1] + delimiters
        for delimiter in delimiters:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            header = [_column_name(cell) for cell in cells]
            if "tenant" in header and "user" in header:
                return number, delimiter, header
    raise UsageError(
        f"{path}: no row names the columns `tenant` and `user`. Add a header: tenant,user. "
        "If the service has no tenants, give every account the same one."
    )
