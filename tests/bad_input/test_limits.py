"""Past each limit, input is refused before anything of its size is allocated."""

import gzip
import os
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

from rl4co_like import limits, load_policy
from rl4co_like.data.npz import write_npz
from rl4co_like.envs import JSSPEnv, TSPEnv
from rl4co_like.episodes import EpisodeStore
from rl4co_like.formats import read_instance, read_instances
from rl4co_like.formats.readers.shops import layouts

EXAMPLE = Path(__file__).parents[2] / "data/examples/towns60.tsp"
# Each kind of file by its name: its limit, and the ways to read it.
READERS = {
    "big.tsp": (limits.MAX_TEXT_BYTES, lambda: read_instance("big.tsp"), "solve big.tsp"),
    "big.sol": (limits.MAX_TEXT_BYTES, f"check {EXAMPLE} big.sol"),
    "big.csv": (limits.MAX_TEXT_BYTES, f"solve {EXAMPLE} --best-known big.csv"),
    "big.npz": (limits.MAX_DATASET_BYTES, lambda: TSPEnv.load_data("big.npz"), "eval big.npz --problem tsp"),
    "big.safetensors": (limits.MAX_WEIGHT_BYTES, f"solve {EXAMPLE} --policy big.safetensors"),
    "big.ckpt": (limits.MAX_WEIGHT_BYTES, lambda: load_policy("big.ckpt"), "train ckpt_path=big.ckpt"),
    "big.episodes": (limits.MAX_EPISODE_BYTES, lambda: EpisodeStore.load("big.episodes", TSPEnv())),
}
ARCHIVES = ("big.npz", "big.ckpt", "big.episodes")


def archive_that_lists(name, member, size, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(name, "w", method) as archive:
        archive.writestr(member, b"1234")
        archive.getinfo(member).file_size = size


@pytest.mark.skipif(os.name != "posix", reason="needs sparse files")
@pytest.mark.parametrize("name", READERS)
def test_the_size_of_a_file(name, refused):
    most, *ways = READERS[name]
    Path(name).touch()
    os.truncate(name, most + 1)
    refused(f"{name}: .*the limit of {limits.describe_bytes(most)}", *ways)
    Path(name).unlink()


@pytest.mark.parametrize("name", ARCHIVES)
def test_the_unpacked_size_of_an_archive(name, refused):
    most, *ways = READERS[name]
    archive_that_lists(name, "a", most + 1)
    refused(f"{name}: once unpacked, .*the limit of {limits.describe_bytes(most)}", *ways)
    archive_that_lists(name, "a", 4, zipfile.ZIP_BZIP2)
    refused(f"{name}: .*another method than deflate", *ways)


def test_the_size_of_a_header(refused):
    content = bytes(limits.MAX_HEADER_BYTES + 1)
    for name, member in (("big.ckpt", "archive/data.pkl"), ("big.episodes", "header.json")):
        with zipfile.ZipFile(name, "w") as archive:
            archive.writestr(member, content)
    Path("big.safetensors").write_bytes(len(content).to_bytes(8, "little") + content)
    for name in ("big.ckpt", "big.episodes", "big.safetensors"):
        refused(f"{name}: .*the limit of 16 MiB", *READERS[name][1:])


def test_gzip_is_not_unpacked_past_the_limit(refused):
    Path("big.tsp").write_bytes(gzip.compress(b"0" * 2**20) * 4096)
    tracemalloc.start()
    try:
        refused("big.tsp: .*64 MiB once unpacked", READERS["big.tsp"][1])
        assert tracemalloc.get_traced_memory()[1] < 3 * limits.MAX_TEXT_BYTES
    finally:
        tracemalloc.stop()


MATRIX = "DIMENSION: 10001\nEDGE_WEIGHT_TYPE: EXPLICIT\nEDGE_WEIGHT_FORMAT: FULL_MATRIX\nEDGE_WEIGHT_SECTION"


@pytest.mark.parametrize(
    ("start", "part", "count", "cause"),
    [
        ("", "1\n", limits.MAX_LINES + 1, "limit of 5,000,000 lines"),
        ("x,y\n", "1,1\n", limits.MAX_TABLE_LINES, "at most 1,048,576 lines"),
        ("x,y\n", "1,1\n", limits.MAX_NODES + 1, "1,000,001 rows are more than the limit"),
        ("DIMENSION: 1000001", "", 0, "limit of 1,000,000"),
        (MATRIX, "", 0, "at most 10,000 nodes"),
        ("1 10001 1\n1 1 1 5", "", 0, "10001 machines are above the limit"),
        ("1 5000\n", "1 1 ", 5000, "limit of 20,000,000"),
    ],
)
def test_the_sizes_in_a_text_file(start, part, count, cause, refused):
    Path("big.tsp").write_text(start + part * count)
    refused(f"big.tsp.*{cause}", "solve big.tsp")


def test_the_instances_of_a_file_count_together(monkeypatch, refused):
    Path("big").write_text("1 1 1 " * (limits.MAX_INSTANCES + 1))
    refused("100,001 instances", lambda: read_instances("big", jobs=1))
    monkeypatch.setattr(layouts, "MAX_SHOP_ENTRIES", 8)
    shop = "Nb of jobs\n1 2\nTimes\n3 4\nMachines\n1 2\n"
    Path("big").write_text(shop * 2)
    assert len(read_instances("big")) == 2
    Path("big").write_text(shop * 3)
    refused("big, line 14: operations times machines", lambda: read_instances("big"))


def test_small_shops_are_not_padded_past_the_limit(refused):
    Path("shops").mkdir()
    Path("shops/long").write_text("4000 2\n" + "1 1 0 1\n" * 4000)
    Path("shops/wide").write_text("1 1000\n" + " ".join(f"{999 - machine} 1" for machine in range(1000)))
    Path("shops/many").write_text("Nb of jobs\n1 1\nTimes\n3\nMachines\n1\n" * 200)
    refused("shops: padded .* above the limit", lambda: JSSPEnv.load_data("shops"))


def test_the_nodes_of_a_dataset(refused):
    np.savez("big.npz", locs=np.zeros((1, limits.MAX_NODES + 1, 2), np.int8))
    refused("big.npz: 'locs' .*limit of 1,000,000 nodes", *READERS["big.npz"][1:])


def test_what_could_not_be_read_is_not_written(refused):
    locs = torch.zeros(1).expand(10**8, 100, 2)
    refused("big.npz: the dataset takes 74.51 GiB", lambda: write_npz({"locs": locs}, "big.npz"))
    assert not list(Path().iterdir())


def test_the_sizes_given_to_generate(env, refused):
    line = f"generate {env.name} --out big.npz"
    refused("--size 1000000000000: .*limit of 1,000,000", f"{line} --size {10**12}")
    refused("--count 1000000000 instances .*limit of 8 GiB", f"{line} --size 20 --count {10**9}")
    assert not Path("big.npz").exists()


def test_one_generated_matrix_can_be_too_large(refused):
    refused("an instance takes 37.25 GiB.*512 MiB", "generate atsp --size 100000 --count 1 --out big.npz")


def test_the_manual_states_every_limit():
    manual = (Path(__file__).parents[2] / "docs/stored-formats.md").read_text()
    table = manual.partition("## Limits")[2]
    for name, value in vars(limits).items():
        if name.startswith(("MOST_", "MAX_")) and name[-7:] != "_NUMBER":
            assert (limits.describe_bytes(value) if name.endswith("BYTES") else f"{value:,}") in table, name
