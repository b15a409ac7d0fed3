"""What the tests share: the SDK behind one calling style, and the contract."""

import inspect
import json
import re
import shutil
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import pytest
from agent_sandbox.core.api_error import ApiError
from jsonschema import Draft202012Validator

ROOT = Path(__file__).resolve().parents[2]

# The parts of the SDK that Sandhost serves. The browser's are tried with the sync client alone.
GROUPS = [
    "auth",
    "bash",
    "code",
    "file",
    "jupyter",
    "mcp",
    "nodejs",
    "sandbox",
    "shell",
    "skills",
    "util",
]
BROWSER_GROUPS = [
    "browser",
    *(f"browser_{part}" for part in ["cookies", "network", "page", "state", "tabs"]),
]
# Those that answer 501.
MISSING_GROUPS = ["browser_captcha", "display", "proxy"]

# Bounds every wait, in seconds. It only keeps a broken test from hanging.
PATIENCE = 120

# By flavour of client, the ("group", "method") pairs that returned success, and
# the ("METHOD", "/path/{template}") pairs that succeeded, or were answered with 501.
called_methods = defaultdict(set)
called_operations = defaultdict(set)
missing_operations = defaultdict(set)


def has_python(version=""):
    return any(ROOT.glob(f".tools/data/python/3*/bin/python{version}"))


def has_node():
    return shutil.which("node") is not None


def needs_python(version=""):
    reason = f'Python {version or 3} with ipykernel, which "make test" sets up if it is installed'
    return pytest.mark.skipif(not has_python(version), reason=reason)


needs_node = pytest.mark.skipif(not has_node(), reason="node on PATH")


def eventually(fetch, holds):
    """Return the first result of fetch() that holds() accepts."""
    deadline = time.monotonic() + PATIENCE
    while not holds(value := fetch()):
        assert time.monotonic() < deadline, f"gave up waiting, at {value!r}"
        time.sleep(0.05)
    return value


@contextmanager
def refused(status, text=""):
    """Expect the SDK to raise for a reply of that status, which mentions the text."""
    with pytest.raises(ApiError) as raised:
        yield
    assert raised.value.status_code == status
    assert text in str(raised.value.body)


async def collect(chunks):
    return [chunk async for chunk in chunks]


class Group:
    """One of a client's groups, such as client.shell, with every call run to its end.

    This lets one test body drive both Sandbox and AsyncSandbox.
    """

    def __init__(self, name, client, loop):
        self._name, self._group, self._loop = name, getattr(client, name), loop

    def __getattr__(self, method):
        def call(*args, **kwargs):
            reply = getattr(self._group, method)(*args, **kwargs)
            streamed = inspect.isgenerator(reply) or inspect.isasyncgen(reply)
            awaited = inspect.iscoroutine(reply) or inspect.isasyncgen(reply)
            assert awaited == (self._loop is not None)
            if self._loop:
                reply = self._loop.run_until_complete(collect(reply) if streamed else reply)
            if streamed:
                reply = b"".join(reply)
            elif self._name != "auth" and method != "get_proxy_pac":  # which have no envelope
                # The contract gives some replies no type, and the SDK leaves those as they came.
                assert reply["success"] if isinstance(reply, dict) else reply.success, reply
            called_methods["async" if self._loop else "sync"].add((self._name, method))
            return reply

        return call


class Document:
    """An OpenAPI document, against which replies are validated."""

    def __init__(self, document):
        self.document = document
        self.operations = {
            (method.upper(), path): operation
            for path, methods in self.document["paths"].items()
            for method, operation in methods.items()
        }

    def find(self, request):
        """Return the key of a request's operation. A literal path beats a template."""
        for method, path in sorted(self.operations, key=lambda key: key[1].count("{")):
            pattern = re.sub(r"\{\w+\}", "[^/]+", path)
            if method == request.method and re.fullmatch(pattern, request.url.path):
                return method, path
        raise AssertionError(f"the document has no {request.method} {request.url.path}")

    def validate(self, response, otherwise):
        """Check a reply. The schema `otherwise` is for a status that is not listed."""
        replies = self.operations[self.find(response.request)]["responses"]
        schema = otherwise
        if reply := replies.get(str(response.status_code)):
            kind = response.headers["content-type"].partition(";")[0]
            assert kind in reply["content"]
            assert all(name in response.headers for name in reply.get("headers", {}))
            if kind != "application/json":
                return
            schema = reply["content"][kind]["schema"]
        validator = Draft202012Validator({**schema, "components": self.document["components"]})
        validator.validate(response.json())


class Description(Document):
    """The server's own /openapi.json."""

    def check(self, response):
        envelope = {
            "$ref": "#/components/schemas/Envelope",
            "properties": {"success": {"const": False}},
        }
        self.validate(response, envelope)


class Contract(Document):
    """AIO's document. It also notes which operations have been answered."""

    PATH = ROOT.parent / "shared" / "aio" / "openapi-full.json"

    def __init__(self):
        super().__init__(json.loads(self.PATH.read_text(encoding="utf-8")))
        # Sandhost's languages are open to whatever plugins declare.
        del self.document["components"]["schemas"]["Language"]["enum"]

    def check(self, flavour, response):
        key = self.find(response.request)
        if "content-disposition" in response.headers:  # which the contract calls JSON
            assert response.headers["content-type"] == "application/octet-stream"
        else:
            # The contract leaves out 401, 404 and the like, which have the usual envelope.
            envelope = {"$ref": "#/components/schemas/Response", "required": ["success", "message"]}
            self.validate(response, envelope)
        failed = (
            response.headers["content-type"] == "application/json"
            and response.json().get("success") is False
        )
        if response.status_code == 200 and not failed:
            called_operations[flavour].add(key)
        elif response.status_code == 501:
            missing_operations[flavour].add(key)
