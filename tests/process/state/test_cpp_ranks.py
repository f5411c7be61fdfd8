from harness.paths import BUILD
from harness.ranks import Ranks


def test_the_cpp_api_on_two_nodes(tmp_path):
    env = {"SHARED_FOLDER": tmp_path, "RANKWISE_TOKEN": "secret"}
    with Ranks([BUILD / "tests/state_ranks"], tmp_path, 4, nodes=2, env=env) as ranks:
        outputs = ranks.wait().outputs()
    assert all("[  PASSED  ]" in output for output in outputs)
    assert "printed by rank 0\n" in outputs[0]
    assert not any("printed by" in output for output in outputs[1:])
