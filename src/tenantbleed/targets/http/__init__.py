"""A plan's operations as HTTP requests, and responses as replies."""

from tenantbleed.targets.http.standalone import Prepared, interpret, prepare
from tenantbleed.targets.http.target import HttpTarget

__all__ = ["HttpTarget", "Prepared", "interpret", "prepare"]
