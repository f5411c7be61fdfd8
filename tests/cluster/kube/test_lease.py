import re
import time

from harness.waiting import wait_until

# Far longer than any wait here, so that only a release can explain a hand-over.
LONG = {"duration": 600, "renew_deadline": 300}
SHORT = {"duration": 4, "renew_deadline": 3}


def await_events(client, *expected):
    wait_until(lambda: client.state()["events"], lambda events: events == list(expected))


def test_one_leads_until_it_hands_over(connect, namespace, proxy):
    candidates = [connect(proxy, qps=0.001) for _ in range(3)]
    for i, candidate in enumerate(candidates):
        candidate.campaign(ns=namespace.name, identity=f"c{i}", **LONG)
    for transitions in range(3):
        renewals = len(proxy.matching("PUT"))
        wait_until(lambda: len(proxy.matching("PUT")), lambda count, n=renewals: count > n + 3)
        (leader,) = [c for c in candidates if c.state()["events"] == ["leading"]]
        spec = namespace.get("lease", "leader")["spec"]
        assert spec["holderIdentity"] == f"c{candidates.index(leader)}"
        assert spec["leaseTransitions"] == transitions
        assert re.search(r"\.\d{6}Z$", spec["renewTime"])
        leader.resign()
        await_events(leader, "leading", "released")


def test_a_leader_that_is_cut_off_stops_before_another_starts(connect, namespace, proxy):
    leader, standby = connect(proxy), connect()
    leader.campaign(ns=namespace.name, identity="leader", **SHORT)
    await_events(leader, "leading")
    standby.campaign(ns=namespace.name, identity="standby", **LONG)
    proxy.stall(".*", "leases", times=None)
    await_events(standby, "leading")
    assert leader.state()["events"] == ["leading", "lost"]


def test_expiry_ignores_the_holders_clock(connect, namespace):
    stale = {"holderIdentity": "other", "leaseDurationSeconds": 2}
    lease = {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": "leader"},
    }
    namespace.apply({**lease, "spec": {**stale, "renewTime": "2001-01-01T00:00:00.000000Z"}})
    candidate, started = connect(), time.monotonic()
    candidate.campaign(ns=namespace.name, identity="me", **LONG)
    await_events(candidate, "leading")
    assert time.monotonic() - started >= 2

    namespace.kubectl("patch", "lease", "leader", "-p", '{"spec": {"holderIdentity": "other"}}')
    await_events(candidate, "leading", "lost")
