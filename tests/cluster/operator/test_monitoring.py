"""The chart's alerts and dashboard, in a real Prometheus that scrapes a real operator."""

import contextlib
import json
import os
import subprocess
import urllib.parse
import urllib.request
from pathlib import Path

import yaml
from harness.operator_process import CHART, end_pod, shell_job, start_pod
from harness.waiting import wait_until

PROGRAMS = Path(os.environ["RANKWISE_CACHE"], "debian/usr/bin")
ADDRESS = "127.0.0.1:19090"  # inside the cluster's own network
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def rendered():
    values = "crd.install=false,metrics.alerts.enabled=true,metrics.dashboard.enabled=true"
    text = subprocess.check_output(["helm", "template", CHART, f"--set={values}"])
    objects = {item["kind"]: item for item in yaml.safe_load_all(text) if item}
    assert objects["ConfigMap"]["metadata"]["labels"]["grafana_dashboard"] == "1"
    dashboard = json.loads(objects["ConfigMap"]["data"]["rankwise.json"])
    return objects["PrometheusRule"]["spec"], dashboard


@contextlib.contextmanager
def prometheus(cluster, folder, rules, port):
    (folder / "rules.yaml").write_text(yaml.safe_dump(rules))
    check = [PROGRAMS / "promtool", "check", "rules", "--lint-fatal", folder / "rules.yaml"]
    subprocess.run(check, check=True)
    scrape = {"job_name": "operator", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
    pace = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
    config = {"global": pace, "rule_files": ["rules.yaml"], "scrape_configs": [scrape]}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    flags = [
        "--config.file=config.yaml",
        "--storage.tsdb.path=.",
        f"--web.listen-address={ADDRESS}",
    ]

    def query(expression):
        url = f"http://{ADDRESS}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        with cluster.inside(), contextlib.suppress(OSError), OPENER.open(url) as answer:
            return json.load(answer)["data"]["result"]
        return []

    with subprocess.Popen(cluster.command(PROGRAMS / "prometheus", *flags), cwd=folder) as server:
        try:
            yield query
        finally:
            server.kill()


def running_job(space, name, limit=100, **progress):
    job = space.submit(shell_job(name, "true", restart={"limit": limit}))
    job.await_pods(f"{name}-0-0")
    start_pod(space, f"{name}-0-0")
    job.await_status(phase="Running")
    healthy = {"step": 9, "savedStep": 5, "secondsLeft": 60, "dataWaitPercent": 3}
    status = {"secondsTrained": 100, "progress": healthy | {"metrics": {"loss": "1"}} | progress}
    space.patch("trainingjobs", f"{name}/status", {"status": status})
    return job


def test_each_alert_names_only_its_job_and_each_panel_has_data(plane, rig, tmp_path):
    rules, dashboard = rendered()
    space, operator = rig.space, rig.operator("--http-port=0", "--public-metrics")
    with operator, prometheus(plane, tmp_path, rules, operator.port()) as query:
        running_job(space, "calm", metrics={"loss": "0", "best_loss": "inf"})
        running_job(space, "stalled", stalledSince="2026-01-01T00:00:00Z")
        running_job(space, "unsaved", storageProblem="the bucket is gone")
        running_job(space, "diverged", metrics={"loss": "nan"})
        running_job(space, "failed", limit=0)
        end_pod(space, "failed-0-0", 1)
        running_job(space, "restarting")
        end_pod(space, "restarting-0-0", 1)
        running_job(space, "troubled")
        wait_until(lambda: query('rankwise_job_restarts{training_job="troubled"}'))
        space.patch(
            "trainingjobs", "troubled/status", {"status": {"restarts": 9, "secondsLost": 99}}
        )
        rig.proxy.fail("PATCH", "/calm/status", status=500, times=None)
        space.patch("trainingjobs", "calm", {"spec": {"restart": {"limit": 50}}})

        def alerts():
            found = (series["metric"] for series in query("ALERTS"))
            return {(labels["alertname"], labels.get("training_job")) for labels in found}

        expected = {
            ("RankwiseJobFailed", "failed"),
            ("RankwiseJobGoodputLow", "troubled"),
            ("RankwiseJobLossNotFinite", "diverged"),
            ("RankwiseJobNotSaving", "unsaved"),
            ("RankwiseJobRestartsOften", "troubled"),
            ("RankwiseJobStalled", "stalled"),
            ("RankwiseJobStuckRestarting", "restarting"),
            ("RankwiseOperatorErrors", None),
        }
        wait_until(alerts, expected.__eq__)
        for panel in dashboard["panels"]:
            expression = panel["targets"][0]["expr"]
            assert query(expression.replace("$namespace", ".*").replace("$job", ".*")), expression

        # A pod's address at which nothing listens.
        space.patch("pods", "stalled-0-0/status", {"status": {"podIP": "127.0.0.1"}})
        wait_until(alerts, lambda found: ("RankwiseOperatorCannotReachJobs", None) in found)
        operator.kill()
        wait_until(alerts, lambda found: ("RankwiseOperatorDown", None) in found)
