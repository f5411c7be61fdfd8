"""The peer of the cluster benchmarks: torchrun in an Indexed Job named `probe`."""

from harness.host_pods import host_pod_spec

TUNED = "--rdzv-conf=last_call_timeout=1,keep_alive_interval=1,keep_alive_max_attempt=3"
AT_ONCE = {"key": "node.kubernetes.io/unreachable", "effect": "NoExecute", "tolerationSeconds": 0}


def torchrun_job(pods, flags, script, folder, pod=None):
    """With a headless Service that publishes not-ready addresses."""
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=probe-0.probe:29400", "--rdzv-id=probe"]
    command = ["torchrun", *flags, *rendezvous, script, folder]
    # Without this, ranks meet the keys of the failed attempt in the agent's store.
    variables = {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": 1}
    spec = host_pod_spec(command, folder, with_runtime=False, env=variables) | (pod or {})
    template = {"spec": {**spec, "subdomain": "probe", "restartPolicy": "Never"}}
    job = {
        "completionMode": "Indexed",
        "completions": pods,
        "parallelism": pods,
        "template": template,
    }
    service = {
        "clusterIP": "None",
        "publishNotReadyAddresses": True,
        "selector": {"job-name": "probe"},
    }
    return [
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "probe"}, "spec": service},
        {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "probe"}, "spec": job},
    ]
