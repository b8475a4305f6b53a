"""Notes, progress and Ctrl-C."""

import io
import os
import signal
import sys
import threading
from pathlib import Path

import millstream
import pytest
from conftest import LLAMA, QUESTION
from millstream import _stderr

# With these, work on the tiny model lasts far longer than a signal takes to arrive.
SLOW_DEVICE = {"kernels": "scalar", "threads": 1, "chunk": 1}
SLOW_MACHINE = {"memory.read_bytes_per_cycle": 1}
ENDLESS = {"max_tokens": 8000, "min_new_tokens": 8000}
NOTED = {"prefill": 4, "chunk": 5000}

LONG_CALLS = {
    "profile": lambda: millstream.profile(LLAMA, prefill=8000, set=SLOW_MACHINE, trace="out"),
    "report": lambda: millstream.report(LLAMA, prefill=8000, set=SLOW_MACHINE, out="out"),
    "compare": lambda: millstream.compare(LLAMA, prefill=8000, both=SLOW_MACHINE, set="vector.lanes=64"),
    "write_logits": lambda: millstream.write_logits(LLAMA, ids=[7] * 8000, out="out", **SLOW_DEVICE),
    "bench": lambda: millstream.bench(LLAMA, **SLOW_DEVICE),
    "verify": lambda: millstream.verify(LLAMA, machine="tiny", tokens=200),
    "eval": lambda: millstream.eval(LLAMA, positions=1_000_000),
    "tune": lambda: millstream.tune(LLAMA, bits=5, positions=1_000_000, out="out"),
}


@pytest.fixture
def ctrl_c():
    """Another thread sends it, which that can do only if the call has released the GIL."""
    timer = threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT])
    former = signal.signal(signal.SIGINT, signal.default_int_handler)

    def interrupt(call):
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            call()

    yield interrupt
    timer.cancel()
    signal.signal(signal.SIGINT, former)


@pytest.fixture(scope="module")
def slow_model():
    return millstream.load(LLAMA, **SLOW_DEVICE)


@pytest.mark.parametrize("name", LONG_CALLS)
def test_ctrl_c_cancels_and_leaves_no_file(name, ctrl_c, cache):
    ctrl_c(LONG_CALLS[name])
    assert list(Path().iterdir()) == []
    assert list(cache.rglob("*.partial")) == []


def test_ctrl_c_leaves_a_sweep_its_journal_and_no_results(ctrl_c):
    vary = {"vector.lanes": [32, 64]}
    ctrl_c(lambda: millstream.sweep(LLAMA, vary=vary, prefill=8000, set=SLOW_MACHINE, engine="cycle", out="out"))
    assert {path.suffix for path in Path("out").iterdir()} <= {".jsonl", ".lock"}


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.chat(QUESTION, **ENDLESS),
        lambda model: list(model.stream(QUESTION, **ENDLESS)),
        lambda model: model.generate([7] * 8000),
        lambda model: model.logits([7] * 8000),
    ],
)
def test_ctrl_c_leaves_a_model_usable(call, ctrl_c, slow_model, model):
    ctrl_c(lambda: call(slow_model))
    assert slow_model.generate([7, 7], max_tokens=2).ids == model.generate([7, 7], max_tokens=2).ids


def test_ctrl_c_ends_a_wait_for_the_model_and_spares_the_call_that_has_it(ctrl_c, slow_model):
    with slow_model.stream("The", **ENDLESS) as stream:
        next(stream)
        ctrl_c(lambda: slow_model.chat(QUESTION))
        assert all(next(stream) for _ in range(25))
    with pytest.raises(millstream.CancelledError):
        _ = stream.reply
    assert list(stream) == []


@pytest.mark.parametrize("end", [millstream.Stream.close, lambda stream: None])
def test_a_stream_that_is_closed_or_dropped_stops_writing(end, slow_model, model):
    wanted = model.generate("The", max_tokens=25, min_new_tokens=8000)
    stream = slow_model.stream("The", **ENDLESS)
    next(stream)
    end(stream)
    del stream
    # What the stream has computed is reused, and that is not the whole reply.
    assert slow_model.generate(wanted.prompt_ids + wanted.ids, max_tokens=1).reused < 20


def test_notes_reach_stderr_or_a_callback(capsys):
    millstream.profile(LLAMA, **NOTED)
    printed = capsys.readouterr().err
    notes = []
    millstream.profile(LLAMA, **NOTED, on_note=notes.append)
    assert "chunk" in printed and printed.splitlines() == notes
    assert capsys.readouterr() == ("", "")


def test_a_models_callbacks_hear_its_calls_on_the_callers_thread():
    heard = []
    model = millstream.load(LLAMA, on_progress=lambda *step: heard.append((*step, threading.current_thread())))
    heard.clear()
    count = len(model.chat(QUESTION, max_tokens=1).prompt_ids)
    here = threading.current_thread()
    assert heard[0] == ("Reading the prompt", 0, count, here)
    assert heard[-1] == ("Reading the prompt", count, count, here)


def test_a_callbacks_exception_cancels_the_call():
    with pytest.raises(ZeroDivisionError):
        millstream.write_logits(LLAMA, ids=[7] * 8000, out="out", on_progress=lambda *_: 1 / 0, **SLOW_DEVICE)
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    ("is_terminal", "shown"),
    [(False, "Packing: 50%\nDone\\x07\n"), (True, "<Packing: 25%<Packing: 50%<Done\\x07\n")],
)
def test_progress_is_redrawn_on_a_terminal_and_sparse_elsewhere(is_terminal, shown, monkeypatch):
    stderr = io.StringIO()
    stderr.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stderr)
    watcher = _stderr.Stderr()
    for seconds, done in [(0, 0), (1, 1), (6, 2), (7, 4)]:
        monkeypatch.setattr(_stderr, "monotonic", lambda seconds=seconds: seconds)
        watcher.progress("Packing", done, 4)
    watcher.note("Done\a")
    assert stderr.getvalue().replace(_stderr.CLEAR_LINE, "<") == shown


def test_another_thread_may_close_a_stream(slow_model):
    stream = slow_model.stream("The", **ENDLESS)
    closer = threading.Timer(0.1, stream.close)
    closer.start()
    assert len(list(stream)) < 1000
    closer.join()
