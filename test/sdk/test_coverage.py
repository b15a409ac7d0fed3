"""Fails when the other tests leave out part of the SDK or of the contract."""

import inspect

import pytest
from agent_sandbox import AsyncSandbox, Sandbox

from support import called_methods, called_operations, needs_node, needs_python

pytestmark = [pytest.mark.last, needs_node, needs_python()]

EXECUTORS = ["bash", "code", "file", "jupyter", "nodejs", "shell"]

# The rest of client.sandbox is the lifecycle hooks, which the server does not have.
SANDBOX_INFO = {
    "get_context": "/v1/sandbox",
    "get_nodejs_packages": "/v1/sandbox/packages/nodejs",
    "get_python_packages": "/v1/sandbox/packages/python",
}


def test_every_method_of_the_sdk_succeeded(server, flavour):
    sdk = (Sandbox if flavour == "sync" else AsyncSandbox)(base_url=server.url)
    wanted = {("sandbox", method) for method in SANDBOX_INFO}
    for group in EXECUTORS:
        members = inspect.getmembers(getattr(sdk, group), inspect.ismethod)
        methods = {(group, method) for method, _ in members if not method.startswith("_")}
        assert methods, f"client.{group} has no methods"
        wanted |= methods
    assert wanted - called_methods[flavour] == set()


def test_every_operation_of_the_contract_was_validated(contract, flavour):
    if contract is None:
        pytest.skip("the AIO contract at ../shared/aio/openapi.json, to validate replies")
    wanted = {("GET", path) for path in SANDBOX_INFO.values()}
    for group in EXECUTORS:
        operations = {key for key in contract.operations if key[1].startswith(f"/v1/{group}/")}
        assert operations, f"the contract has nothing under /v1/{group}"
        wanted |= operations
    assert wanted - called_operations[flavour] == set()
