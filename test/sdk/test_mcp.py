from support import refused


def test_the_sandbox_is_a_server(client):
    assert client.mcp.list_mcp_servers().data == ["sandbox"]


def test_tools_come_with_their_schemas(client):
    tools = {tool.name: tool for tool in client.mcp.list_mcp_tools("sandbox").data.tools}
    assert {"sandbox_execute_code", "sandbox_get_context", "sandbox_get_packages"} <= set(tools)
    bash = tools["sandbox_execute_bash"].input_schema
    assert set(bash["properties"]) == {"cmd", "cwd", "new_session", "timeout", "truncate"}
    assert bash["required"] == ["cmd"]


def test_a_tool_runs(client, folder):
    arguments = {"cmd": "printf %s $PWD", "cwd": str(folder), "new_session": True, "timeout": None}
    ran = client.mcp.execute_mcp_tool("sandbox", "sandbox_execute_bash", request=arguments).data
    assert ran.is_error is False
    assert ran.structured_content["output"] == str(folder)
    assert str(folder) in ran.content[0].text
    client.shell.cleanup_session(ran.structured_content["session_id"])


def test_a_bad_argument_is_an_error_result(client):
    ran = client.mcp.execute_mcp_tool("sandbox", "sandbox_execute_bash", request={}).data
    assert ran.is_error is True
    assert "cmd: is required" in ran.content[0].text


def test_unknown_names_are_refused(client):
    with refused(404, "elsewhere"):
        client.mcp.list_mcp_tools("elsewhere")
    with refused(404, "teleport"):
        client.mcp.execute_mcp_tool("sandbox", "teleport", request={})
