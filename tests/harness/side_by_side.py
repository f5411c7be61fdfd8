"""Tests that mostly wait for a cluster, run at the same time.

A module gives a fixture `setting`, a function that returns a context manager. Each
`@side_by_side` function gets what one of those yields. The first such test that runs starts all
that were selected in its module, and each test then waits for its own result.
"""

from concurrent.futures import ThreadPoolExecutor

import pytest

AT_ONCE = 8


def side_by_side(scenario):
    def test(outcomes):
        outcomes[scenario].result()

    test.scenario = scenario
    return test


@pytest.fixture(scope="module")
def outcomes(request, setting):
    def run(scenario):
        with setting() as value:
            scenario(value)

    tests = [item.function for item in request.session.items if item.module is request.module]
    scenarios = [test.scenario for test in tests if hasattr(test, "scenario")]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        yield {scenario: pool.submit(run, scenario) for scenario in scenarios}
        pool.shutdown(cancel_futures=True)
