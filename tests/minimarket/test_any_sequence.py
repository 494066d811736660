"""Random sequences of commands, any of which may be killed, against a model of what the dataset should hold.

MINIMARKET_EVERY_STOP runs more of them.
"""

import itertools
import os
import random
import shutil

import pytest

import minimarket
from minimarket.dataset.item import open_item
from minimarket.pipeline.spotter.catalogue import read_manifest
from minimarket.rig.sim.groceries import built_in
from minimarket.rig.sim.world import World
from tests.pipeline.made_up import BLUE, GREEN, RED
from tests.pipeline.spotter.conftest import LEAST, write_backbone
from tests.rig.capture.small import record, small_config
from tests.stopping import killed_at_rename

STAPLE = "80135463"
"""Always there, since an empty dataset cannot be trained on."""
CODES = (RED, GREEN, BLUE)
SEEDS = range(12 if os.environ.get("MINIMARKET_EVERY_STOP") else 2)
STEPS = 30


def capture(dataset, code, seed):
    world = World(small_config(cameras=1, steps=2, levels=(1.0,)), built_in(code), seed)
    return record(world, dataset, code=code, overwrite=True)[0].item


class Lab:
    """A version is the fingerprint of an item's views. No two captures give the same one."""

    def __init__(self, start, folder, options):
        self.folder = shutil.copytree(start, folder)
        self.shop, self.run, self.options = self.folder / "shop", self.folder / "run", options
        self.seeds = itertools.count(1)
        self.items = self.on_disk()
        self.learnt, self.ever = dict(self.items), set(self.items.values())

    def on_disk(self):
        return {item.key: item.fingerprint() for item in minimarket.open_dataset(self.shop) if item.record.complete}

    def removed(self):
        """The ticket, key and version of each finished item in `.removed`."""
        return [
            (
                each.ticket,
                each.item.key,
                open_item(self.shop / ".removed" / each.ticket / each.item.folder).fingerprint(),
            )
            for each in minimarket.removed_items(self.shop)
            if each.item.finished
        ]

    def in_run(self, run=None):
        names = minimarket.load_run(run or self.run).names
        known = {entry.code: entry.source for entry in read_manifest(run or self.run).items}
        assert names.keys() == known.keys()
        return known

    def do(self, command, kill, after):
        """A command has its whole effect or, only if it is killed, none."""
        killed = killed_at_rename(kill, command)
        before, self.items = self.items, self.on_disk()
        assert self.items == after or (killed and self.items == before)

    def capture(self, code, kill):
        seed = next(self.seeds)
        if killed_at_rename(kill, lambda: capture(self.shop, code, seed)):
            now = self.on_disk()
            assert now.keys() >= self.items.keys() and now | {code: None} == self.items | {code: None}
            if code not in now:
                capture(self.shop, code, seed)
        else:
            assert self.on_disk()[code] not in self.ever
        version = self.on_disk()[code]
        assert version == self.items.get(code) or version not in self.ever
        self.items = self.items | {code: version}

    def bring_in(self, code, kill, as_archive):
        seed = next(self.seeds)
        theirs = capture(source := self.folder / f"other lab {seed}", code, seed)
        source = minimarket.export_archive(source, self.folder / f"{seed}.zip") if as_archive else source
        after = self.items | {code: theirs.fingerprint()}
        self.do(lambda: minimarket.import_data(source, self.shop, on_conflict="replace"), kill, after)

    def rename(self, old, new, kill):
        after = {new if code == old else code: version for code, version in self.items.items()}
        self.do(lambda: minimarket.rename_item(self.shop, old, code=new), kill, after)
        if [finding for finding in minimarket.check(self.shop).findings if finding.kind == "misnamed"]:
            minimarket.rename_item(self.shop, old, code=new)  # As `check` says to.

    def remove(self, code, kill):
        after = {other: version for other, version in self.items.items() if other != code}
        self.do(lambda: minimarket.remove_item(self.shop, code), kill, after)

    def restore(self, ticket, code, version, kill):
        self.do(lambda: minimarket.restore_item(self.shop, ticket, swap=True), kill, self.items | {code: version})

    def train(self, kill, overwrite):
        killed = killed_at_rename(
            kill, lambda: minimarket.train(self.shop, self.run, overwrite=overwrite, **self.options)
        )
        before, self.learnt = self.learnt, self.in_run()
        assert self.learnt == self.items or (killed and self.learnt == before)
        if overwrite and not killed:
            assert self.in_run(max((self.folder / ".removed").glob("*/run"))) == before

    def verify(self):
        """The dataset is sound, and every version that it has ever had is in it or can be restored."""
        assert self.on_disk() == self.items
        assert [finding for finding in minimarket.check(self.shop).findings if finding.kind != "two codes"] == []
        self.ever |= set(self.items.values())
        assert self.ever <= {*self.items.values(), *(version for *_, version in self.removed())}

    def do_anything(self, chance):
        def kill(latest):
            """The rename at which the command is killed, if it gets so far."""
            return chance.choice([None, chance.randint(1, latest)])

        here, free = ([code for code in CODES if (code in self.items) == wanted] for wanted in (True, False))
        earlier = [each for each in self.removed() if each[2] in self.ever]
        commands = [
            lambda: self.capture(chance.choice(CODES), kill(16)),
            lambda: self.bring_in(chance.choice(CODES), kill(6), chance.random() < 0.5),
            lambda: self.train(kill(9), chance.random() < 0.3),
        ]
        commands += [lambda: self.rename(chance.choice(here), chance.choice(free), kill(3))] * bool(here and free)
        commands += [lambda: self.remove(chance.choice(here), kill(3))] * bool(here)
        commands += [lambda: self.restore(*chance.choice(earlier), kill(3))] * bool(earlier)
        chance.choice(commands)()
        self.verify()


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    folder = tmp_path_factory.mktemp("start")
    options = {"backbone": write_backbone(tmp_path_factory.mktemp("backbone")), "recipe": LEAST}
    capture(folder / "shop", STAPLE, 0)
    minimarket.train(folder / "shop", folder / "run", **options)
    return folder, options


@pytest.fixture
def lab(start, tmp_path):
    return Lab(start[0], tmp_path / "lab", start[1])


@pytest.mark.parametrize("seed", SEEDS)
def test_the_dataset_and_the_run_agree_and_lose_nothing_whatever_is_done_or_killed(lab, seed):
    chance = random.Random(seed)
    for _ in range(STEPS):
        lab.do_anything(chance)
    lab.train(kill=None, overwrite=False)


@pytest.mark.parametrize("deleted", [False, True])
def test_a_run_forgets_an_item_that_was_given_another_code_and_then_removed(lab, deleted):
    lab.capture(RED, kill=None)
    lab.train(kill=None, overwrite=False)
    lab.rename(RED, GREEN, kill=None)
    lab.remove(GREEN, kill=None)
    if deleted:
        shutil.rmtree(lab.shop / ".removed")
    lab.train(kill=None, overwrite=False)
    assert lab.learnt.keys() == {STAPLE}
