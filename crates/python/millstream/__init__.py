"""An open NPU stack for language models: a compiler, a bit-exact emulator and a cycle simulator.

    model = millstream.load("HuggingFaceTB/SmolLM2-135M-Instruct", precision="w8")
    print(model.chat([{"role": "user", "content": "What is the capital of France?"}]))

    step = millstream.profile("HuggingFaceTB/SmolLM2-135M-Instruct", machine="kv260", position=1024)
    print(step.cycles, step.operators[0].name)

Keywords are named as the command line's flags are, and `None` leaves one to its default. The `model` of any call is a
hub name, a checkpoint's folder, a GGUF file or a compiled image. Calls release the GIL, and Ctrl-C cancels them.
"""

from millstream._calls import (
    assemble,
    bench,
    clear_cache,
    compare,
    compile,
    disassemble,
    eval,
    exec,
    export,
    export_rtl,
    list_cache,
    profile,
    report,
    sweep,
    tune,
    verify,
    write_logits,
)
from millstream._model import Model, Reply, Stream, load
from millstream._native import VERSION, Program
from millstream.errors import (
    CancelledError,
    CheckFailedError,
    ContextFullError,
    DeviceError,
    Error,
    FileError,
    HubError,
    InputError,
    InternalError,
    UntrustedError,
)

__version__ = VERSION

__all__ = [
    "CancelledError",
    "CheckFailedError",
    "ContextFullError",
    "DeviceError",
    "Error",
    "FileError",
    "HubError",
    "InputError",
    "InternalError",
    "Model",
    "Program",
    "Reply",
    "Stream",
    "UntrustedError",
    "assemble",
    "bench",
    "clear_cache",
    "compare",
    "compile",
    "disassemble",
    "eval",
    "exec",
    "export",
    "export_rtl",
    "list_cache",
    "load",
    "profile",
    "report",
    "sweep",
    "tune",
    "verify",
    "write_logits",
]
