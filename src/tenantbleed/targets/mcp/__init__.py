"""MCP over streamable HTTP: what the plain requests of an MCP plan cannot say for themselves."""

from tenantbleed.targets.mcp.reply import holds_answer, read_reply
from tenantbleed.targets.mcp.target import McpTarget, is_needless, next_offer

__all__ = ["McpTarget", "holds_answer", "is_needless", "next_offer", "read_reply"]
