"""The package's `millstream` command behaves as the binary does."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import millstream
from conftest import LLAMA, command, command_line


def test_exit_codes():
    assert command("--version").stdout == f"millstream {millstream.__version__}\n"
    assert command("--help").returncode == 0
    unknown = command("profile", LLAMA, "--colour")
    assert unknown.returncode == 2 and "Usage: millstream profile" in unknown.stderr
    refused = command("profile", LLAMA, "--machine", "kv261")
    assert refused.returncode == 2 and refused.stderr.startswith("error: --machine kv261")
    assert command("compare", LLAMA / "config.json", "--set", "recurrence=chunked").returncode == 3


def test_ctrl_c_ends_it_with_no_traceback():
    flags = ["-p", "Hi", "--max-tokens", 8000, "--min-new-tokens", 8000, "--kernels", "scalar", "--threads", 1]
    # A job in a shell's background would inherit an ignored signal.
    former = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command_line("chat", LLAMA, *flags), stdout=subprocess.PIPE, stderr=subprocess.PIPE) as chat:
        signal.signal(signal.SIGINT, former)
        chat.stdout.read(1)
        chat.send_signal(signal.SIGINT)
        _, stderr = chat.communicate()
    assert chat.returncode == -signal.SIGINT and b"Traceback" not in stderr


def test_a_path_need_not_be_utf_8():
    name = os.fsdecode(b"caf\xe9")
    Path(name).symlink_to(LLAMA)
    assert command("compile", name).stdout == f"{millstream.compile(name)}\n"


def test_it_starts_without_numpy():
    check = "import sys, millstream.__main__; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
