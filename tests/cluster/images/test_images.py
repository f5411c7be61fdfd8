"""The Dockerfiles, built with buildah on a debootstrap base and run in a cluster."""

import json
import os
import shutil
import subprocess
import tarfile

import pytest
import yaml
from harness.cluster import Namespace
from harness.paths import REPO

pytestmark = [
    pytest.mark.timeout(3600),
    pytest.mark.skipif(
        not os.environ.get("RANKWISE_TEST_IMAGES"),
        reason="compiles everything again inside images; run: make test-images",
    ),
]
BASE = "localhost/rankwise-test-base"


def buildah(*args):
    return subprocess.check_output(["buildah", *map(str, args)], text=True).strip()


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """Builds a Dockerfile as an image of that name, and returns its archive."""
    for tool in ("buildah", "debootstrap"):
        assert shutil.which(tool), "install buildah and debootstrap from Debian"
    folder = tmp_path_factory.mktemp("images")
    if BASE not in buildah("images"):
        subprocess.run(
            ["debootstrap", "--variant=minbase", "bookworm", folder / "base"], check=True
        )
        container = buildah("from", "scratch")
        buildah("add", container, folder / "base", "/")
        buildah("commit", "--rm", container, BASE)

    def build(dockerfile, name, context=REPO):
        # This machine's certificates and pip settings, for networks that need them.
        trust = ["/etc/ssl/certs/ca-certificates.crt", "/run/ca.crt"]
        flags = ["--isolation=chroot", "--layers", f"--build-arg=BASE={BASE}"]
        flags += [f"--volume={':'.join(trust)}:ro", f"--env=PIP_CERT={trust[1]}"]
        buildah("build", *flags, "--file", REPO / dockerfile, "--tag", name, context)
        archive = folder / f"{name.split('/')[-1].replace(':', '-')}.tar"
        buildah("push", name, f"docker-archive:{archive}:{name}")
        return archive

    return build


@pytest.fixture(scope="module")
def operator_image(build):
    return build("Dockerfile", "testbed.local/rankwise:built")


@pytest.fixture(scope="module")
def namespace(start_cluster, operator_image):
    with start_cluster("images") as cluster:
        cluster.script("cluster", "import", operator_image)
        values = "image.repository=testbed.local/rankwise,image.tag=built"
        cluster.run(
            "helm", "install", "rankwise", REPO / "charts/rankwise", "--wait", "--set", values
        )
        with Namespace.temporary(cluster) as namespace:
            yield namespace


def test_the_operator_image_is_small_and_has_no_shell_or_root(operator_image):
    with tarfile.open(operator_image) as archive:
        [manifest] = json.load(archive.extractfile("manifest.json"))
        config = json.load(archive.extractfile(manifest["Config"]))["config"]
        layers = [tarfile.open(fileobj=archive.extractfile(name)) for name in manifest["Layers"]]  # noqa: SIM115
        files = [member for layer in layers for member in layer if member.isfile()]
    print(f"the image holds {sum(file.size for file in files) / 1e6:.1f} MB")
    assert sum(file.size for file in files) < 40e6
    programs = {os.path.basename(file.name) for file in files if "bin/" in file.name}
    assert programs == {"rankwise", "rankwise-operator"}
    assert config["User"] == "65532:65532"


@pytest.mark.parametrize("example", ["fashion-mnist", "pytorch-resume"])
def test_an_example_image_trains(namespace, build, tmp_path, example):
    job = yaml.safe_load((REPO / "examples" / example / "job.yaml").read_text())
    pod = job["spec"]["template"]["spec"]
    tmp_path.chmod(0o777)
    pod["volumes"] = [{"name": "checkpoints", "hostPath": {"path": str(tmp_path)}}]
    archive = build(f"examples/{example}/Dockerfile", pod["containers"][0]["image"])
    namespace.cluster.script("cluster", "import", archive)

    namespace.apply(job)

    assert namespace.await_end(example, timeout=300)["phase"] == "Succeeded", namespace.logs(
        example
    )
    assert "test accuracy 8" in namespace.logs(example)
