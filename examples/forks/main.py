"""Load a large dataframe once, and try three analyses in three live forks."""

import json
import os
import sys
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from typing import Any

SERVER = os.environ.get("SANDBOX_BASE_URL", "http://127.0.0.1:8080").rstrip("/")

# This stands for a slow read_csv or query. It writes no file, so only memory has the data.
LOAD = """
import numpy as np, pandas as pd
rows, random = 6_250_000, np.random.default_rng(1)
df = pd.DataFrame({"size": random.normal(80, 20, rows), "age": random.uniform(0, 50, rows)})
df["price"] = 3 * df["size"] - df["age"] + random.normal(0, 10, rows)
df["floor"] = random.integers(0, 10, rows)
print(f"{len(df):,} rows, {df.memory_usage().sum() / 1e6:.0f} MB")
"""

# A model would write these. Each changes df, and prints how much of the price it explains.
ANALYSES = {
    "size": "df = df[['size', 'price']]; print(df.corr().iloc[0, 1] ** 2)",
    "age": "df = df[['age', 'price']]; print(df.corr().iloc[0, 1] ** 2)",
    "floor": "df = df[['floor', 'price']]; print(df.corr().iloc[0, 1] ** 2)",
}


def call(method: str, path: str, body: dict[str, Any]) -> dict[str, Any]:
    """Send a request to Sandhost, and return the data of its reply."""
    request = urllib.request.Request(SERVER + path, json.dumps(body).encode(), method=method)
    request.add_header("Content-Type", "application/json")
    if token := os.environ.get("AUTH_TOKEN"):
        request.add_header("Authorization", f"Bearer {token}")
    try:
        with urllib.request.urlopen(request) as response:
            return json.load(response)["data"] or {}
    except urllib.error.HTTPError as error:
        sys.exit(f"{method} {path}: {error.read().decode()}")
    except urllib.error.URLError as error:
        sys.exit(f"cannot reach {SERVER}: {error.reason}")


def run(sandbox: str, code: str) -> str:
    """Run Python in a sandbox's session, and return what it prints."""
    body = {"language": "python", "session_id": "main", "code": code, "timeout": 300}
    result = call("POST", f"/sandboxes/{sandbox}/v1/code/execute", body)
    if result["status"] != "ok":
        sys.exit(f"the code failed in {sandbox}: {result['outputs']}")
    return str(result["stdout"]).strip()


def try_in_fork(source: str, name: str) -> float:
    """Run one analysis in a copy of the source's kernel, which is deleted afterwards."""
    began = time.monotonic()
    fork = call("POST", f"/v1/sandboxes/{source}/fork", {"memory": True})["id"]
    try:
        score = float(run(fork, ANALYSES[name]))
    finally:
        call("DELETE", f"/v1/sandboxes/{fork}", {})
    print(f"{name} explains {score:.0%} of the price ({time.monotonic() - began:.1f} s)")
    return score


def main() -> None:
    """Load, fork three times, and go on in the source with the best answer."""
    source = call("POST", "/v1/sandboxes", {})["id"]
    try:
        print("loaded", run(source, LOAD))
        with ThreadPoolExecutor() as pool:
            scores = {name: pool.submit(try_in_fork, source, name) for name in ANALYSES}
        print("the best is", max(scores, key=lambda name: scores[name].result()))
        print("the source still has", run(source, "print(', '.join(df.columns))"))
    finally:
        call("DELETE", f"/v1/sandboxes/{source}", {})


if __name__ == "__main__":
    main()
