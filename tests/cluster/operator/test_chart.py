import json
import subprocess

import yaml
from harness.operator_process import CHART, shell_job
from harness.paths import REPO
from harness.waiting import wait_until

RELEASE = ("rankwise", CHART, "--namespace=rankwise-system", "--reuse-values")
CRD = "crd/trainingjobs.rankwise.dev"


def template(*values):
    command = ["helm", "template", "rankwise", CHART, "--set=crd.install=false"]
    command += [f"--set={value}" for value in values]
    return subprocess.run(command, capture_output=True, text=True)


def may(space, user, verb, resource, group=""):
    resource, _, subresource = resource.partition("/")
    asked = {"verb": verb, "group": group, "resource": resource, "subresource": subresource}
    review = {"spec": {"user": user, "resourceAttributes": {"namespace": space.name, **asked}}}
    answer = space.api.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
    return json.loads(answer)["status"]["allowed"]


def test_the_chart_has_the_projects_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == (REPO / "VERSION").read_text().strip()


def test_the_schema_refuses_mistakes():
    assert "replicaCount" in template("replicaCount=2").stderr
    assert "pullPolicy" in template("image.pullPolicy=Sometimes").stderr


def test_values_reach_the_objects():
    result = template(
        *("image.repository=example.com/rankwise", "agent.image.tag=old", "replicas=2"),
        *("imagePullSecrets[0].name=own", "agent.imagePullSecrets[0].name=users"),
        *("metrics.serviceMonitor.enabled=true", "podDisruptionBudget.enabled=true"),
        *("watchNamespaces={a,b}", "networkPolicy.enabled=true", "extraArgs={--workers=2}"),
    )
    objects = {item["kind"]: item for item in yaml.safe_load_all(result.stdout) if item}
    pod = objects["Deployment"]["spec"]["template"]
    arguments = pod["spec"]["containers"][0]["args"]
    assert {"--agent-image=example.com/rankwise:old", "--agent-pull-secret=users"} < set(arguments)
    assert {"--namespace=a", "--namespace=b", "--workers=2"} < set(arguments)
    assert subprocess.run(["rankwise-operator", *arguments, "--version"]).returncode == 0
    assert pod["spec"]["imagePullSecrets"] == [{"name": "own"}]
    bindings = [
        i for i in yaml.safe_load_all(result.stdout) if i and i["kind"] == "ClusterRoleBinding"
    ]
    assert [b["roleRef"]["name"].split(".default-")[1] for b in bindings] == [
        "reviews",
        "metrics-reader",
    ]
    assert "ClusterRoleBinding" not in template("watchNamespaces={a,b}").stdout
    [endpoint] = objects["ServiceMonitor"]["spec"]["endpoints"]
    scraper = objects["Secret"]["metadata"]
    assert endpoint["authorization"]["credentials"]["name"] == scraper["name"]
    assert list(scraper["annotations"].values()) == [bindings[1]["subjects"][0]["name"]]
    for kind, selected in (("PodDisruptionBudget", pod), ("ServiceMonitor", objects["Service"])):
        selector = objects[kind]["spec"]["selector"]["matchLabels"]
        assert selector.items() <= selected["metadata"]["labels"].items()


def test_notices_add_only_the_right_to_read_nodes():
    def rendered(*values):
        objects = [item for item in yaml.safe_load_all(template(*values).stdout) if item]
        rules = [rule for item in objects for rule in item.get("rules", [])]
        [pod] = [item["spec"]["template"] for item in objects if item["kind"] == "Deployment"]
        flags = [flag for flag in pod["spec"]["containers"][0]["args"] if "--notice" in flag]
        return [rule["verbs"] for rule in rules if "nodes" in rule.get("resources", [])], flags

    verbs, flags = rendered("notices.conditions.GpuMemWatch=null", "notices.taints.mine=45")
    assert verbs == [["list", "watch"]] and "--notice-taint=mine=45" in flags
    assert not any("GpuMemWatch" in flag for flag in flags)
    assert rendered("watchNamespaces={a}") == rendered("notices.enabled=false") == ([], [])


def test_the_built_in_roles_cover_training_jobs(rig):
    for role in ("view", "edit"):
        rig.space.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}")
    wait_until(lambda: may(rig.space, "edit", "create", "trainingjobs", "rankwise.dev"))
    wait_until(lambda: may(rig.space, "view", "list", "trainingjobs", "rankwise.dev"))
    assert may(rig.space, "edit", "patch", "trainingjobs/scale", "rankwise.dev")
    assert not may(rig.space, "edit", "patch", "trainingjobs/status", "rankwise.dev")
    assert not may(rig.space, "view", "create", "trainingjobs", "rankwise.dev")


def test_a_namespaced_release_is_restricted_and_has_no_rights_elsewhere(plane, rig):
    space, elsewhere = rig.space, rig.space.api.new_namespace()
    plane.kubectl("label", "namespace", space.name, "pod-security.kubernetes.io/enforce=restricted")
    values = f"crd.install=false,rbac.aggregate=false,watchNamespaces={{{space.name}}}"
    plane.run("helm", "install", "team", CHART, f"--namespace={space.name}", f"--set={values}")
    wait_until(lambda: space.list("pods"))

    user = f"system:serviceaccount:{space.name}:team-rankwise-operator"
    assert may(space, user, "create", "pods") and not may(elsewhere, user, "list", "pods")
    for verb, resource in (("get", "secrets"), ("create", "pods/exec"), ("get", "pods/log")):
        assert not may(space, user, verb, resource)


def test_an_upgrade_updates_the_crd_and_an_uninstall_keeps_the_jobs(plane, rig, tmp_path):
    job = rig.space.submit(shell_job("kept", "true"))
    uid = job.get()["metadata"]["uid"]
    newer = tmp_path / "rankwise"
    subprocess.run(["cp", "-r", CHART, newer], check=True)
    crd = newer / "files/rankwise.dev_trainingjobs.yaml"
    crd.write_text(crd.read_text().replace("shortNames: [tj]", "shortNames: [tj, newer]"))

    plane.run("helm", "upgrade", RELEASE[0], newer, *RELEASE[2:])
    assert "newer" in plane.kubectl("get", CRD, "-o=jsonpath={.spec.names.shortNames}").stdout
    values = plane.run("helm", "get", "values", "rankwise", RELEASE[2], "-o=json").stdout
    plane.run("helm", "uninstall", "rankwise", RELEASE[2])
    try:
        assert job.get()["metadata"]["uid"] == uid
        assert not plane.kubectl("get", CRD, "-o=jsonpath={.metadata.deletionTimestamp}").stdout
    finally:
        plane.run("helm", "install", *RELEASE[:3], "--values=-", input=values)
