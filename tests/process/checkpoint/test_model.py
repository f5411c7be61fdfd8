"""Random saves, kills, resumes, second writers, readers, copies and damage, beside a trivial model.

The model is the list of all saves that ever counted. CHECKPOINT_SEEDS=N tries more histories.
"""

import collections
import dataclasses
import json
import os
import random
import signal

import pytest
from harness.actors import Actor, Died, Refused
from harness.s3_server import FolderPlace

MANIFEST = "_rankwise/manifest.json"


@dataclasses.dataclass(eq=False)
class Save:
    mark: int
    step: int
    parent: "Save | None"
    pinned: bool
    folder: str = ""
    files: frozenset = frozenset()
    may_be_pruned: bool = False
    is_damaged: bool = False
    is_gone: bool = False
    is_copied: bool = False

    @property
    def loads(self):
        return self.is_copied or not (self.is_damaged or self.is_gone)

    def line(self):
        return [self, *(self.parent.line() if self.parent else [])]

    def summary(self):
        return {"step": self.step, "mark": self.mark}


class History:
    def __init__(self, place, seed):
        self.place, self.random = place, random.Random(seed)
        self.saves, self.others_files = [], {}
        self.reader, self.writer = Actor("cpp"), None
        self.counts = collections.Counter()

    def run(self, length):
        moves = {
            self.save: 12, self.die_in_a_save: 4, self.stop: 2, self.go_back: 1, self.intrude: 1,
            self.copy: 1, self.add_file: 1, self.damage: 1.5,
        }  # fmt: skip
        try:
            for _ in range(length):
                move = self.random.choices(list(moves), list(moves.values()))[0]
                move = move if self.writer else self.start
                print(move.__name__)
                move()
                self.check()
            self.check_that_all_load()
        finally:
            for actor in filter(None, (self.reader, self.writer)):
                actor.kill()

    def latest(self, step=None):
        return next((s for s in reversed(self.saves) if s.loads and step in (None, s.step)), None)

    def start(self):
        self.writer, self.keep = Actor("cpp"), self.random.randint(1, 3)
        self.writer.open(self.place.location, self.keep)
        self.parent, self.has_saved, self.step = None, False, 0
        if self.random.random() < 0.85:
            self.resume(None)

    def resume(self, step):
        self.parent = self.latest(step)
        assert self.writer.resume(step) == (self.parent and self.parent.summary())
        self.step = self.parent.step if self.parent else 0
        self.has_resumed = self.parent is not None

    def go_back(self):
        if steps := [save.step for save in self.saves if save.loads]:
            self.resume(self.random.choice(steps))

    def save(self, die_after=-1):
        step = max(0, self.step + self.random.choice([-3, 0, 1, 1, 1, 1, 2, 10]))
        if self.parent and self.has_resumed and step < self.step:
            with pytest.raises(Refused, match="resumed from step"):
                self.writer.save(step)
            return
        self.counts["tries"] += 1
        save = Save(self.counts["tries"], step, self.parent, pinned=self.random.random() < 0.1)
        try:
            self.writer.save(
                step, save.mark, self.random.choice([64, 100_000]), save.pinned, die_after
            )
        except Died as death:
            assert death.args == (-signal.SIGKILL,)
            self.writer = None
        files, known = self.place.files(), {save.folder for save in self.saves if not save.is_gone}
        folders = {
            name.removesuffix(f"/{MANIFEST}")
            for name in files - set(self.others_files)
            if name.endswith(MANIFEST)
        }
        if not (new := folders - known):
            assert not self.writer
            self.counts["saves that a kill undid"] += 1
            return
        (save.folder,) = new
        save.files = frozenset(name for name in files if name.startswith(f"{save.folder}/"))
        self.saves.append(save)
        self.parent, self.step, self.has_saved, self.has_resumed = save, step, True, False
        unpinned = [ancestor for ancestor in save.line() if not ancestor.pinned]
        for ancestor in unpinned[self.keep :]:
            ancestor.may_be_pruned = True

    def die_in_a_save(self):
        self.save(die_after=self.random.randrange(45))

    def stop(self):
        self.random.choice([self.writer.end, self.writer.kill])()
        self.writer = None

    def intrude(self):
        with Actor("cpp") as second:
            if self.has_saved:
                with pytest.raises(Refused, match="another launch"):
                    second.open(self.place.location)
            else:
                second.open(self.place.location)
                assert second.resume() == (self.latest() and self.latest().summary())

    def whole_saves(self):
        return [save for save in self.saves if not (save.is_gone or save.is_damaged)]

    def copy(self):
        for save in self.random.sample(whole := self.whole_saves(), min(len(whole), 1)):
            folder = f"{20260100 + len(self.others_files)}/{save.step}"
            for name in sorted(save.files):
                self.write_as_other(folder + name.removeprefix(save.folder), self.place.read(name))
            save.is_copied = True

    def add_file(self):
        for save in self.whole_saves()[-1:]:
            self.write_as_other(f"{save.folder}/inner/scores", b"an evaluator's")

    def write_as_other(self, name, content):
        self.place.write(name, content)
        self.others_files[name] = content

    def damage(self):
        if len(whole := self.whole_saves()) < 2:
            return
        save = self.random.choice(whole[-3:])
        name = self.random.choice(sorted(save.files))
        content = self.place.read(name)
        middle = len(content) // 2
        flipped = content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]
        spoilt = self.random.choice([None, bytes(len(content)), content[:middle], flipped])
        if spoilt is None:
            self.place.remove(name)
            save.files -= {name}
        else:
            self.place.write(name, spoilt)
        save.is_damaged = True
        self.counts["damaged"] += 1

    def check(self):
        files = self.place.files()
        assert set(self.others_files) <= files
        for save in self.saves:
            if not save.is_gone and not save.files <= files:
                assert save.may_be_pruned and not save.is_damaged, save
                assert f"{save.folder}/{MANIFEST}" not in files
                assert any(
                    other.step >= save.step and not other.is_gone
                    for other in self.saves
                    if other is not save
                )
                save.is_gone = True
                self.counts["pruned"] += 1
        assert self.reader.find(self.place.location) == (self.latest() and self.latest().summary())

    def check_that_all_load(self):
        for save in self.whole_saves():
            assert self.reader.find(f"{self.place.location}/{save.folder}") == save.summary()
            assert json.loads(self.place.read(f"{save.folder}/{MANIFEST}"))["format"] == 2
        assert all(self.place.read(name) == content for name, content in self.others_files.items())


@pytest.mark.parametrize("seed", range(int(os.environ.get("CHECKPOINT_SEEDS", 3))))
def test_what_must_still_load_does(place, seed):
    history = History(place, seed)
    history.run(length=200 if isinstance(place, FolderPlace) else 100)
    print(history.counts)
    assert history.counts["pruned"] > 0 and history.counts["saves that a kill undid"] > 0
