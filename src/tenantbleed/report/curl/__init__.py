"""A finding's steps for someone who has only curl."""

from tenantbleed.report.curl.commands import curl_commands
from tenantbleed.report.curl.script import curl_script
from tenantbleed.report.curl.shell import Unscriptable

__all__ = ["Unscriptable", "curl_commands", "curl_script"]
