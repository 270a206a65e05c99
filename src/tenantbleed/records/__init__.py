"""Whose a record is, and so which changes may be sent. Nothing here does I/O."""
