from harness.toy_job import ToyJob

STEPS_PER_EPOCH = 151


def test_a_job_resized_in_mid_epoch_sees_every_sample_once(namespace, tmp_path):
    job = ToyJob(namespace, tmp_path / "resized", STEPS_PER_EPOCH, nodes=2, processesPerNode=2)
    before = job.await_save()

    namespace.kubectl("scale", "tj/resized", "--replicas=1")

    after = job.await_save(after_run=before.run)
    status, result = job.finish()
    assert (before.world_size, after.world_size, result["world_size"]) == (4, 2, 2)
    assert result["seen"].tolist() == [1] * len(result["seen"])
    assert status.get("restarts", 0) == 0
