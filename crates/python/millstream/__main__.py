"""The `millstream` command, and `python -m millstream`."""

import os
import signal
import sys

from millstream import _native


def main() -> int:
    """Runs the command that the process was given, and gives its exit code."""
    # Python's handler would run only once the command has ended. If the signal came ignored, it stays so.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # If a standard stream came closed, an output file would take its number, and get what is printed.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)
    return _native.command_line(["millstream", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
