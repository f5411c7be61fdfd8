import re

import pytest
from harness.packages import TRAINED, copy_consumer, run


@pytest.mark.timeout(1800)
def test_a_subproject_needs_none_of_the_operators_libraries(repository, cached, tmp_path):
    project = copy_consumer(tmp_path / "project")
    flags, variables = cached
    release = ["-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_CXX_FLAGS_RELEASE=-O2"]
    run("git", "clone", repository, tmp_path / "rankwise")
    out = tmp_path / "rankwise/build"
    source = f"-DRANKWISE_SOURCE={tmp_path / 'rankwise'}"
    run("cmake", "-B", out, "-GNinja", source, *release, *flags, cwd=project, **variables)
    looked_for = re.findall(r"^[\w-]+(?=:\w*PATH=)", (out / "CMakeCache.txt").read_text(), re.M)
    unwanted = "cpprest|curl|yaml|prometheus|openssl|cli11|gloo|gtest|nccl|python"
    assert "nlohmann_json_DIR" in looked_for
    assert [name for name in looked_for if re.search(unwanted, name, re.I)] == []

    run("cmake", "--build", out, cwd=project, **variables)
    assert run(out / "train", "tokens.bin", cwd=project) == TRAINED
    assert not re.search(unwanted, run("ldd", out / "train"), re.I)
    run("cmake", "--install", out, "--prefix", tmp_path / "prefix", cwd=project)
    assert not (tmp_path / "prefix").exists()
