"""Which files `submit --workdir` takes, with git as the oracle, and which folders it refuses."""

import os
import re
import subprocess

import pytest
from harness.plugin import plugin

IGNORE = "*.log\r\n!keep.log\r\n/top\r\nbuild/\r\n!build/never\r\ndocs/**/*.tmp\r\n\\#hash\r\n"
FILES = [
    *("a.py", "a.log", "keep.log", "top", "sub/top", "build/never", "sub/build/x", "#hash"),
    *("docs/a/b/c.tmp", "docs/c.txt", "sub/local.txt", "sub/other.log", "caf\udce9 \n.py"),
]


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    return subprocess.run(
        ["git", "-C", folder, *identity, *arguments], check=True, capture_output=True
    ).stdout


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("x")


def dry_run(folder, code=0, **options):
    flags = ["--image=x", "--workdir", folder, "--dry-run"]
    return plugin("submit", "a", *flags, "--", "python", "a.py", code=code, **options).stderr


def shipped(folder):
    return int(re.search(r"\((\d+) files?,", dry_run(folder))[1])


def test_a_folder_ships_what_git_would_commit_with_a_repository_or_without(tmp_path):
    make(tmp_path, *FILES)
    (tmp_path / ".gitignore").write_text("\ufeff" + IGNORE)
    (tmp_path / "sub/.gitignore").write_text("local.txt\n!other.log\n")
    without = shipped(tmp_path)
    assert not (tmp_path / ".git").exists()
    git(tmp_path, "init")
    git(tmp_path, "add", ".")
    assert without == shipped(tmp_path) == git(tmp_path, "ls-files", "-z").count(0) == 8
    assert shipped(tmp_path / "sub") == 3

    git(tmp_path, "add", "--force", "a.log")
    assert shipped(tmp_path) == 9
    (tmp_path / "a.py").unlink()
    assert shipped(tmp_path) == 8
    (tmp_path / ".rankwiseignore").write_text("sub/\n.rankwiseignore\n")
    assert shipped(tmp_path) == 5


def test_inner_repositories_and_an_ignored_folder_follow_their_own_rules(tmp_path):
    make(tmp_path, "a.py", "inner/b.py", "inner/b.o", "scratch/c.py")
    (tmp_path / ".gitignore").write_text("scratch\n")
    (tmp_path / "inner/.gitignore").write_text("*.o\n")
    for folder in (tmp_path, tmp_path / "inner"):
        git(folder, "init")
    assert shipped(tmp_path) == 4
    git(tmp_path / "inner", "add", ".")
    git(tmp_path / "inner", "commit", "--message=first")
    git(tmp_path, "add", "inner")
    assert shipped(tmp_path) == 4
    assert shipped(tmp_path / "scratch") == 1


def test_a_folder_over_a_limit_is_refused_with_its_largest_files_and_the_way_out(tmp_path):
    make(tmp_path, "a.py", "data/small")
    (tmp_path / "data/weights.bin").write_bytes(os.urandom(11 << 20))
    assert shipped(tmp_path) == 3
    (tmp_path / "data/weights.bin").write_bytes(os.urandom(13 << 20))
    message = dry_run(tmp_path, code=2)
    for part in (
        "12 MiB, compressed",
        "13.0 MiB  data/weights.bin",
        "data/ (2 files)",
        ".gitignore",
    ):
        assert part in message
    os.truncate(tmp_path / "data/weights.bin", 1 << 40)
    assert "128 MiB before compression" in dry_run(tmp_path, code=2)


def test_too_many_files_are_refused(tmp_path):
    make(tmp_path, "0")
    for number in range(1, 50_001):
        os.link(tmp_path / "0", tmp_path / str(number))
    assert "limit of 50000 files" in dry_run(tmp_path, code=2)


def test_what_cannot_be_shipped_is_named(tmp_path):
    assert "no files to ship" in dry_run(tmp_path, code=2)
    assert "not a folder" in dry_run(tmp_path / "missing", code=2)
    (tmp_path / "data").symlink_to("../elsewhere")
    os.mkfifo(tmp_path / "pipe")
    assert "data links to ../elsewhere, which is outside" in dry_run(tmp_path)
    assert "needs git on PATH" in dry_run(tmp_path, code=2, env={"PATH": str(tmp_path)})


@pytest.mark.parametrize(
    "flag",
    ["--volume=data", "--volume=./data:/data", "--volume=a:b", "--secret=KEY=hunter2", "--label=x"],
)
def test_a_malformed_flag_is_explained(flag):
    refused = plugin("submit", "a", "--image=x", flag, "--dry-run", "--", "true", code=2)
    assert f"{flag.partition('=')[0]} takes" in refused.stderr and "hunter2" not in refused.stderr
