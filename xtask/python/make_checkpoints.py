#!/usr/bin/env python3
"""Rebuild tests/checkpoints: GGUF and quantized files that their own tools wrote, with what those tools read in them.

    make_checkpoints.py --llama-cpp SOURCE               everything
    make_checkpoints.py --llama-cpp SOURCE gguf text     only these folders
    make_checkpoints.py quantized                        this one needs no llama.cpp

SOURCE is a checkout of llama.cpp, for its converter. llama-quantize, llama-gguf-split and llama-tokenize must be on
the PATH. tests/checkpoints/README.md lists the Python packages.
"""

import argparse
import importlib
import shutil
import sys
from pathlib import Path

FIXTURES = Path(__file__).resolve().parents[2] / "tests" / "checkpoints"
FOLDERS = ["gguf", "types", "text", "quantized"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--llama-cpp", type=Path, metavar="SOURCE")
    parser.add_argument("folders", nargs="*", choices=FOLDERS, metavar="FOLDER")
    arguments = parser.parse_args()
    if arguments.llama_cpp:
        sys.path[1:1] = [str(arguments.llama_cpp), str(arguments.llama_cpp / "gguf-py")]
    for name in arguments.folders or FOLDERS:
        folder = FIXTURES / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        # Each part imports only its own tools.
        importlib.import_module(f"checkpoint_fixtures.{name}_files").write(folder)


if __name__ == "__main__":
    main()
