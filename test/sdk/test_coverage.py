"""Fails when the other tests leave out part of the SDK or of the contract."""

import inspect

import pytest
from agent_sandbox import AsyncSandbox, Sandbox

from support import (
    BROWSER_GROUPS,
    GROUPS,
    called_methods,
    called_operations,
    missing_operations,
    needs_node,
    needs_python,
)

pytestmark = [pytest.mark.last, needs_node, needs_python()]


def test_every_method_of_the_sdk_succeeded(server, flavour):
    sdk = (Sandbox if flavour == "sync" else AsyncSandbox)(base_url=server.url)
    wanted = set()
    for group in GROUPS + (BROWSER_GROUPS if flavour == "sync" else []):
        members = inspect.getmembers(getattr(sdk, group), inspect.ismethod)
        methods = {(group, method) for method, _ in members if not method.startswith("_")}
        assert methods, f"client.{group} has no methods"
        wanted |= methods
    assert wanted - called_methods[flavour] == set()


def test_every_operation_of_the_contract_was_validated(contract, flavour):
    if contract is None:
        pytest.skip("the AIO contract at ../shared/aio/openapi.json, to validate replies")
    assert len(contract.operations) == 140
    lacking = ("/v1/display/", "/v1/sandbox/observe/", "/v1/proxy/", "/v1/browser/captcha/")
    missing = {key for key in contract.operations if key[1].startswith(lacking)}
    untried = {
        key
        for key in contract.operations
        if flavour == "async" and key[1].startswith("/v1/browser/")
    }
    assert called_operations[flavour] == set(contract.operations) - missing - untried
    assert missing_operations[flavour] == missing - untried
    assert len(called_operations["sync"]) >= 118
