"""Calling a Python object as if it were a service."""

from tenantbleed.targets.adapter.target import open_adapter

__all__ = ["open_adapter"]
