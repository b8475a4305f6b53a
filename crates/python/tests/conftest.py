"""Every test runs in an empty folder of its own, and all share one cache."""

import json
import subprocess
import sys
from pathlib import Path

import millstream
import pytest

ROOT = Path(__file__).parents[3]
MODELS = ROOT / "tests/models"
LLAMA = MODELS / "llama"
QUESTION = [{"role": "user", "content": "Tell me a story."}]
DOUBLE = """
load dst=[0] src=dram[0x1000000] rows=1 cols=2
binary.mul dst=[0] a=[0] b=2.0 rows=1 cols=2
store dst=dram[0x1000000] src=[0] rows=1 cols=2
"""


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    # The tests in Rust keep Verilator's builds here.
    builds = ROOT / "target/tmp/rtl"
    builds.mkdir(parents=True, exist_ok=True)
    (folder / "rtl").symlink_to(builds)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MILLSTREAM_CACHE", str(folder))
        patch.setenv("HF_HUB_OFFLINE", "1")
        yield folder


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def model(cache):
    return millstream.load(LLAMA, threads=1)


def command_line(*arguments):
    return [sys.executable, "-m", "millstream", *map(str, arguments)]


def command(*arguments):
    return subprocess.run(command_line(*arguments), capture_output=True, text=True, check=False)


def command_json(*arguments):
    return json.loads(command(*arguments, "--json").stdout)
