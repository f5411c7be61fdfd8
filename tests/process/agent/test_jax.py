"""JAX's processes under the launcher, with its arrays in snapshots."""

import re

import pytest

jax = pytest.importorskip("jax")
pytest.importorskip("optax")

TRAINS = """
    sys.modules["torch"] = None  # as if it were not installed
    import jax, numpy as np, optax, rankwise
    from jax.sharding import Mesh, NamedSharding, PartitionSpec as P

    jax.config.update("jax_num_cpu_devices", 4 // int(os.environ["WORLD_SIZE"]))
    rankwise.jax.initialize()
    process, mesh = rankwise.ProcessState(), Mesh(jax.devices(), "data")
    rows, whole = NamedSharding(mesh, P("data")), NamedSharding(mesh, P())
    optimizer = optax.adam(0.1)

    def begin():
        weights = {"sharded": jax.numpy.ones((8, 3)), "half": jax.numpy.ones(3, "bfloat16")}
        return weights, optimizer.init(weights), jax.random.key(0)

    def step(state, batch):
        weights, moments, key = state
        key, now = jax.random.split(key)
        def loss(w):
            return ((batch @ w["sharded"] * w["half"] - jax.random.normal(now, 3)) ** 2).mean()
        updates, moments = optimizer.update(jax.grad(loss)(weights), moments)
        return optax.apply_updates(weights, updates), moments, key

    places = jax.tree.map(lambda a: rows if a.ndim == 2 else whole, jax.eval_shape(begin))
    step = jax.jit(step, out_shardings=places, donate_argnums=0)
    data = np.sin(np.arange(48 * 8, dtype="float32")).reshape(48, 8)
    loader = rankwise.DataLoader(data, 8 // process.world_size, shuffle=True, seed=1)
    checkpoints = rankwise.Checkpoints(sys.argv[1], snapshot_every=1)
    checkpoints.track(loader)
    begin = jax.jit(begin, out_shardings=places)
    state = checkpoints.track(begin.eval_shape() if ATTEMPT == 2 else begin(), "state")
    saved = checkpoints.resume()
    for number, batch in enumerate(loader, saved.step + 1 if saved else 1):
        if (number, RANK) == (ATTEMPT + 2, process.world_size - 1) and sys.argv[2:]:
            exec(sys.argv[2:][ATTEMPT])
        state.value = step(state.value, jax.make_array_from_process_local_data(rows, batch))
        process.report(number)
        checkpoints.snapshot(number)
    weights = jax.jit(lambda w: w, out_shardings=whole)(state.value[0]["sharded"])
    process.print("weights", np.asarray(weights).tobytes().hex())
"""
FAULTS = ["os.kill(os.getpid(), 9)", "raise KeyError('a bad batch')", "sys.exit(3)", "", ""]


@pytest.mark.parametrize(
    ("platform", "ranks"), [("cpu", 2), pytest.param("cuda", 1, marks=pytest.mark.gpu)]
)
def test_a_job_restarts_in_place_names_its_first_failure_and_ends_the_same(
    launches, platform, ranks
):
    if platform == "cuda":
        pytest.importorskip("jax_plugins", reason="needs JAX for CUDA")
    print("jax", jax.__version__)
    script = launches.script(TRAINS)

    def run(*arguments):
        flags = [f"--nproc-per-node={ranks}", "--max-restarts=3", "--preload=jax,optax"]
        variables = {"XDG_CACHE_HOME": launches.folder, "JAX_PLATFORMS": platform}
        variables["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        output = launches.run(*flags, script, *arguments, env=variables).finish()
        return output, re.findall(r"weights (\w+)", output)

    output, weights = run("faults", *FAULTS)
    assert re.findall(r"attempt \d failed: (.*?);", output) == [
        f"rank {ranks - 1} on node 0 {end}"
        for end in ("was killed by SIGKILL", "exited with code 1", "exited with code 3")
    ]
    assert output.count("resuming from the snapshot") == 3 and "start cold" not in output
    assert weights == run("whole")[1] != []


def test_shards_are_restored_at_another_size(launches):
    script = launches.script("""
        import jax, numpy as np, rankwise
        from jax.sharding import Mesh, NamedSharding, PartitionSpec as P
        jax.config.update("jax_num_cpu_devices", 2)
        jax.distributed.initialize(
            num_processes=int(os.environ["JAX_NUM_PROCESSES"]),
            process_id=int(os.environ["JAX_PROCESS_ID"]),
        )
        place = NamedSharding(Mesh(jax.devices(), "data"), P(*eval(sys.argv[1])))
        numbers = np.arange(32, dtype="float32").reshape(4, 8)
        checkpoints = rankwise.Checkpoints("checkpoints")
        def array(values):
            return jax.make_array_from_callback((4, 8), place, values.__getitem__)
        state = checkpoints.track([array(0 * numbers)], "state")
        if not checkpoints.resume():
            state.value = [array(numbers)]
            with checkpoints.save(1):
                pass
        assert state.value[0].sharding == place
        assert all((s.data == numbers[s.index]).all() for s in state.value[0].addressable_shards)
    """)
    launches.run("--nproc-per-node=2", script, "['data']").finish()
    assert "resuming from" in launches.run(script, "[None, 'data']").finish()


def test_a_pytree_that_is_not_kept_up_or_does_not_fit_is_an_error(launches):
    script = launches.script("""
        import jax.numpy as jnp, pytest, rankwise
        checkpoints = rankwise.Checkpoints("checkpoints")
        state = checkpoints.track({"a": jnp.zeros(2), "rate": jnp.asarray(0.5)}, "state")
        with pytest.raises(rankwise.ConfigError, match="has not changed"), checkpoints.save(1):
            pass
        state.value["a"] += 1
        with checkpoints.save(1):
            pass
        checkpoints.resume()
        assert state.value["a"].tolist() == [1, 1] and state.value["rate"].weak_type
        state.value = {"a": jnp.zeros(3), "rate": 0.5}
        with pytest.raises(rankwise.ConfigError, match=r"has the shape \\(3,\\), and \\(2,\\)"):
            checkpoints.resume()
    """)
    launches.run(script).finish()
