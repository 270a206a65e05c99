"""The order in which one episode's writes were given their ids."""

from tenantbleed.records.ids import IdSpace, boundary_between
from tenantbleed.records.record import Record


class Writes:
    """Passes the order of one episode's writes of one resource on to its id space."""

    def __init__(self, ids: IdSpace) -> None:
        self._ids = ids
        self._latest: Record | None = None
        self._writer = self._writer_before = ("", "")

    def add(self, record: Record, writer: tuple[str, str], began: float) -> None:
        latest, self._latest = self._latest, record
        # Writes that overlap may be numbered either way, and a counter may go back to a freed id.
        if latest is None or latest is record or latest.written_at > began or not latest.is_new:
            self._writer_before = ("", "")
        elif boundary := boundary_between(self._writer, writer):
            self._ids.learn_order(boundary, latest.id, record.id, turns_back=writer == self._writer_before)
            self._writer_before = self._writer
        self._writer = writer
