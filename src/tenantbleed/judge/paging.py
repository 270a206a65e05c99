"""Whether a list that lacks a record has shown all that it has."""

from typing import Any

from tenantbleed.model.history import Event
from tenantbleed.plan.abilities import Traits

SHORTEST_PAGE = 10  # records; hardly any service cuts a list off sooner


def may_be_cut_off(op: Traits, event: Event) -> bool:
    """A search puts its best first, and an empty page is a sure end. A `next` that never worked is not."""
    is_read_to_the_end = event.is_later_page or (op.pages and "cursor" not in op.names)
    is_full = event.size >= SHORTEST_PAGE and not is_read_to_the_end
    return op.kind == "list" and not op.by_query and (event.capped or is_full)


def longest_list(documents: list[Any]) -> int:
    """How many records a page has, for a read with no `records`.

    Only the outermost lists count, however deep their envelope is. Any empty one makes it 0.
    """
    values = [value for each in documents for value in (each.values() if isinstance(each, dict) else [each])]
    while values and not any(isinstance(value, list) for value in values):
        values = [value for each in values if isinstance(each, dict) for value in each.values()]
    lengths = [len(value) for value in values if isinstance(value, list)]
    return max(lengths) if lengths and all(lengths) else 0
