"""An exception for each kind of failure. Its message names the cause and the remedy."""

from millstream._text import printable


class Error(Exception):
    """Any failure of Millstream's. An unknown keyword or a wrong type is a `TypeError` instead."""

    def __str__(self) -> str:
        return printable(super().__str__())


class InputError(Error, ValueError):
    """A file, an option or a request cannot be used as it is."""


class ContextFullError(InputError):
    """There are more tokens than the context holds."""


class FileError(Error, OSError):
    """The system refused to read or write a file, or a file changed while it was in use."""


class HubError(Error, OSError):
    """The hub could not be reached, or did not give what was asked for."""


class DeviceError(Error):
    """A device could not be started, or stopped at a fault."""


class CheckFailedError(Error):
    """A check ran and failed. The command line exits with 1 for this."""


class UntrustedError(Error):
    """The numbers that came out cannot be right, so there is no verdict. The command line exits with 3 for this."""


class CancelledError(Error):
    """A stream was closed before it had a reply. Ctrl-C raises `KeyboardInterrupt` instead."""


class InternalError(Error):
    """Millstream has a bug."""
