from harness.launches import is_alive


def checked_by(line, *more):
    return ["--health-check=sh", "--health-check=-c", f"--health-check={line}", *more]


def test_no_rank_starts_until_every_pod_has_passed(launches):
    check = checked_by(
        "sleep 600 & echo $! > left-$NODE_RANK; sleep $NODE_RANK; touch ok-$NODE_RANK"
    )
    script = launches.script("""
        assert os.path.exists("ok-0") and os.path.exists("ok-1")
        assert not os.path.exists(f"/proc/{open(f'left-{RANK}').read().strip()}")
    """)
    for pod in launches.pods(2, *check, script):
        pod.finish()


def test_a_failed_check_is_reported_with_its_output(launches):
    pod = launches.pod(0, 1, *checked_by("echo GPU 3 is hot; exit 4"), "touch", "ran")
    assert "[health check] GPU 3 is hot" in pod.finish(1)
    assert (pod.report()["outcome"], pod.report()["restarts"]) == ("unhealthy", 0)
    assert pod.report()["lastOutput"] == "GPU 3 is hot\nthe health check exited with code 4"
    assert not (launches.folder / "ran").exists()


def test_a_check_that_hangs_has_failed_and_is_killed(launches):
    check = checked_by("echo $$ > pid; exec sleep 600", "--health-check-timeout=1")
    pod = launches.pod(0, 1, *check, "true")
    pod.finish(1)
    assert pod.report()["lastOutput"] == "the health check did not end within 1 s"
    assert not is_alive(int((launches.folder / "pid").read_text()))


def test_a_check_that_cannot_run_is_no_fault_of_the_machine(launches):
    assert "cannot start /no/such" in launches.pod(0, 1, "--health-check=/no/such", "true").finish(
        127
    )


def test_a_cuda_error_calls_for_a_check_on_that_node_alone(launches):
    script = launches.script("""
        if ATTEMPT == 0:
            sys.exit("CUDA error: an illegal memory access") if RANK == 1 else linger()
    """)
    check = checked_by("echo $NODE_RANK >> checks", "--max-restarts=1", "--preload=json")
    for pod in launches.pods(2, *check, script):
        pod.finish()
    assert sorted((launches.folder / "checks").read_text().split()) == ["0", "1", "1"]
