import pytest
from harness.kube_driver import TRANSPORTS, ClientError
from harness.waiting import wait_until


def config_map(name, value="1", followed="yes"):
    return {"metadata": {"name": name, "labels": {"followed": followed}}, "data": {"value": value}}


def await_cached(client, *expected):
    return wait_until(client.state, lambda state: sorted(state["cached"]) == list(expected))


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_writes_and_their_preconditions(connect, namespace, transport):
    client, at = connect(transport=transport), {"ns": namespace.name, "name": "a"}
    first = client.create(ns=namespace.name, object=config_map("a"))
    assert "managedFields" not in first["metadata"]
    with pytest.raises(ClientError, match='"a" already exists'):
        client.create(ns=namespace.name, object=config_map("a"))
    assert client.patch(**at, object={"data": {"value": "2"}})["data"] == {"value": "2"}
    with pytest.raises(ClientError, match="has been modified"):
        client.replace(**at, object=first)

    assert client.remove(**at, uid=first["metadata"]["uid"])
    assert client.find(**at) is None
    assert client.remove(**at, uid=first["metadata"]["uid"]) is None
    successor = client.create(ns=namespace.name, object=config_map("a"))
    assert client.remove(**at, uid=first["metadata"]["uid"]) is None
    assert client.get(**at) == successor


def test_a_long_list_comes_in_pages(connect, namespace, proxy):
    direct, names = connect(), [f"m{i:03}" for i in range(510)]
    for name in names:
        direct.create(ns=namespace.name, object=config_map(name, value='"]}[{\\'))
    for transport in TRANSPORTS:
        client = connect(proxy, transport=transport)
        assert client.list(ns=namespace.name, labels="followed in (yes)") == names
    assert len(proxy.matching("GET", "limit=500")) == 4


def test_a_create_whose_answer_is_lost_has_happened(connect, namespace, proxy):
    client = connect(proxy)
    proxy.drop_answer("POST", "configmaps")
    with pytest.raises(ClientError, match="TransportError"):
        client.create(ns=namespace.name, object=config_map("a"))
    assert client.find(ns=namespace.name, name="a")


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_an_informer_survives_refusals_cuts_and_expiry(connect, namespace, proxy, transport):
    direct, client, ns = connect(), connect(proxy, transport=transport), namespace.name
    for made in (config_map("a"), config_map("b"), config_map("foreign", followed="no")):
        direct.create(ns=ns, object=made)
    direct.create(ns=ns, object={**config_map("unprojectable"), "data": {}})
    refusal = proxy.fail("GET", "configmaps", status=403, times=None, message="no rights yet")
    assert not client.inform(namespaces=[ns, "default"], wait=0)
    wait_until(client.state, lambda state: state["error"] == "no rights yet")
    refusal.end()
    await_cached(client, "a=1", "b=1")

    def lists():
        return [request for request in proxy.matching("GET", ns) if request.status == 200]

    wait_until(lambda: proxy.cut_watches(ns))
    direct.patch(ns=ns, name="a", object=config_map("a", "2"))
    await_cached(client, "a=2", "b=1")
    assert len(lists()) == 1

    wait_until(lambda: proxy.silence_watches(ns))
    direct.remove(ns=ns, name="b")
    direct.create(ns=ns, object=config_map("c"))
    proxy.expire_watches(ns)
    state = wait_until(client.state, lambda state: len(state["events"]) == 5)
    assert sorted(state["events"]) == [">a=1", ">b=1", ">c=1", "a=1>a=2", "b=1>"]
    assert (sorted(state["cached"]), len(lists())) == (["a=2", "c=1"], 2)


def test_a_silent_watch_is_given_up_and_own_writes_show_meanwhile(connect, namespace, proxy):
    client, ns = connect(proxy), namespace.name
    stalled = proxy.stall("WATCH", ns)
    assert client.inform(namespaces=[ns], watch_timeout=1)
    client.record_write(object=client.create(ns=ns, object=config_map("a")))
    assert client.state()["cached"] == ["a=1"]
    assert wait_until(lambda: client.state()["events"]) == [">a=1"]
    assert stalled.hits == 1 and len(proxy.matching("GET", ns)) == 1
