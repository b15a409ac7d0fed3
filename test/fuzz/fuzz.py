"""Sends seeded valid and invalid requests to each operation of a server's /openapi.json.

It runs whatever commands it makes up, so start it only through fuzz_test.go.
SANDHOST_FUZZ_EXAMPLES and SANDHOST_FUZZ_SEED make a longer or another run.
"""

import os
import sys
from collections import Counter

import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from schemathesis import GenerationMode

EXAMPLES = int(os.environ.get("SANDHOST_FUZZ_EXAMPLES", "3"))
SEED = int(os.environ.get("SANDHOST_FUZZ_SEED", "1"))
# A request that is still waiting then is a long poll or a long command, and is left.
PATIENCE = 3

statuses = Counter()
failures = {}


def send(case):
    try:
        response = case.call(timeout=PATIENCE)
    except (requests.ReadTimeout, requests.ConnectionError) as error:
        if "timed out" not in str(error):
            raise
        statuses["waiting"] += 1
        return
    statuses[response.status_code] += 1
    # 503 and 504 are stated answers: a runtime is missing, or a process does not read.
    # So is the 501 of an operation that lists it.
    stated = {"503", "504", *case.operation.definition.raw["responses"]}
    if response.status_code >= 500 and str(response.status_code) not in stated:
        failures[case.operation.label] = f"{case.as_curl_command()[:1000]}\n  {response.text[:500]}"


def exercise(operation, mode):
    @seed(SEED)
    @settings(
        max_examples=EXAMPLES,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(operation.as_strategy(generation_mode=mode))
    def run(case):
        send(case)

    run()


def main():
    schema = schemathesis.openapi.from_url(sys.argv[1] + "/openapi.json")
    schema.validate()
    operations = [result.ok() for result in schema.get_all_operations()]
    for operation in operations:
        exercise(operation, GenerationMode.POSITIVE)
        if operation.body or operation.query:
            exercise(operation, GenerationMode.NEGATIVE)
    print(f"{len(operations)} operations, replies: {dict(statuses)}")
    for label, failure in failures.items():
        print(label, failure)
    assert not failures
    assert len(operations) >= 62
    assert {200, 422} <= set(statuses)


main()
