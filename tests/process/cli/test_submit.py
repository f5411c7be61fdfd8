"""What `submit` makes of words and files, with no cluster."""

import os

import yaml
from harness.plugin import plugin

SUBMIT = ("submit", "job", "--image=x", "--dry-run")


def test_words_reach_the_program_byte_for_byte():
    words = ["pa$$w0rd", "$(NODE_RANK)", "$$(A) $$$", "$HOME", "é"]
    command = ["sh", "-c", 'printf "%s\\n" "$KEY" "$@"', "sh", *words]
    manifest = plugin(*SUBMIT, "--env=KEY=$$$(RANK)", "--", *command).stdout
    lines = plugin("run", "-f", "-", input=manifest).stdout.splitlines()
    assert lines == [f"[rank 0] {word}" for word in ["$$$(RANK)", *words]]
    assert "not UTF-8" in plugin(*SUBMIT, "--", "cat", os.fsdecode(b"caf\xe9"), code=2).stderr


def test_other_code_gets_another_config_map(tmp_path):
    def name_for(code):
        (tmp_path / "train.py").write_text(code)
        manifest = plugin(*SUBMIT, "--script=train.py", cwd=tmp_path).stdout
        return list(yaml.safe_load_all(manifest))[1]["metadata"]["name"]

    assert name_for("print(1)") == name_for("print(1)") != name_for("print(2)")
