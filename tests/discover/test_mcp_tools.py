import pytest

from tenantbleed.plan.loading import load_plan
from tenantbleed.plan.presets import preset_text
from tests.support.mcp_service import ID, TEXT, TOOLS, McpService, serving, tool

DANGEROUS = [
    tool("delete_all_notes"),
    tool("send_email", ["text"], text=TEXT),
    tool("mark_read", ["id"], id=ID),
    tool("get_and_delete_note", ["id"], id=ID),
    tool("get_report", annotations={"readOnlyHint": False}),
]


@pytest.mark.parametrize("has_handshake", [True, False])
def test_the_tools_that_work_become_a_plan_and_no_other_is_called(cli, tmp_path, has_handshake):
    start, out = tmp_path / "start.toml", tmp_path / "plan.toml"
    start.write_text(preset_text("mcp").partition("# Expressions")[0])
    service = McpService(has_handshake=has_handshake, tools=[*DANGEROUS, *TOOLS])
    with serving(service) as variables:
        done = cli("discover", start, "--out", out, **variables)
    assert done.returncode == 0, done.stdout + done.stderr
    tools = {name: op.tool for name, op in load_plan(out, variables).ops.items()}
    assert tools == {
        "note.write": "remember",
        "note.search": "recall",
        "note.get": "get_note",
        "note.delete": "forget",
    }
    assert set(service.called) == set(tools.values()) and "TOOL send_email" in out.read_text()
    assert not any(service.notebooks.values()) and not service.sessions
    assert all(len(ids) == len(set(ids)) for ids in service.ids.values())
