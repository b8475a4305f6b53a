#!/usr/bin/env python3
"""Run llama.cpp for `cargo xtask`, through its C interface, and print the result as JSON.

LLAMA_CPP_LIB_PATH names the folder of its libraries. The work of `speed` is that of `millstream bench`.
"""

import argparse
import ctypes
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import llama_cpp as llama

BATCH_TOKENS = 512
WARM_UP_TOKENS = 32
FIRST_ID = 100
# ggml's level for errors.
LOG_ERROR = 4


@llama.llama_log_callback
def log_errors(level: int, text: bytes, _: object) -> None:
    if level == LOG_ERROR:
        sys.stderr.buffer.write(text)


@llama.ggml_backend_sched_eval_callback
def stop_after_one_node(_tensor: object, is_asking: bool, _: object) -> bool:
    """Asks to see a graph's first node, and having seen it ends the graph."""
    return is_asking


class Sequence:
    """A context with one sequence. `computes=False` takes tokens without running them."""

    def __init__(self, model: int, room: int, threads: int, flash_attention: bool, computes: bool = True) -> None:
        settings = llama.llama_context_default_params()
        settings.n_ctx = room
        settings.n_batch = settings.n_ubatch = BATCH_TOKENS
        settings.n_threads = settings.n_threads_batch = threads
        settings.flash_attn_type = (
            llama.LLAMA_FLASH_ATTN_TYPE_ENABLED if flash_attention else llama.LLAMA_FLASH_ATTN_TYPE_DISABLED
        )
        if not computes:
            settings.cb_eval = stop_after_one_node
        self.context = llama.llama_init_from_model(model, settings) or sys.exit("llama.cpp could not make a context")
        self.memory = llama.llama_get_memory(self.context)
        self.vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))

    def feed(self, ids: list[int], batch: int = BATCH_TOKENS) -> None:
        for start in range(0, len(ids), batch):
            part = ids[start : start + batch]
            tokens = (llama.llama_token * len(part))(*part)
            if llama.llama_decode(self.context, llama.llama_batch_get_one(tokens, len(part))):
                sys.exit("llama.cpp could not run a batch")
            llama.llama_synchronize(self.context)

    def counted_ids(self, count: int) -> list[int]:
        return [(FIRST_ID + index) % self.vocabulary for index in range(count)]

    def logits(self) -> list[float]:
        return llama.llama_get_logits_ith(self.context, -1)[: self.vocabulary]

    def save(self) -> ctypes.Array:
        state = (ctypes.c_uint8 * llama.llama_state_seq_get_size(self.context, 0))()
        llama.llama_state_seq_get_data(self.context, state, len(state), 0)
        return state

    def restore(self, state: ctypes.Array | None, position: int) -> None:
        llama.llama_memory_clear(self.memory, False)
        if state:
            llama.llama_state_seq_set_data(self.context, state, len(state), 0)
        if llama.llama_memory_seq_pos_max(self.memory, 0) + 1 != position:
            sys.exit(f"llama.cpp could not go to position {position}")


def load(gguf: Path) -> int:
    """The defaults map the file, and repack the weights that have a faster layout."""
    model = llama.llama_model_load_from_file(bytes(gguf), llama.llama_model_default_params())
    return model or sys.exit(f"llama.cpp could not load {gguf}")


def skipped_state(model: int, position: int, threads: int, flash_attention: bool) -> ctypes.Array:
    """A sequence of `position` tokens whose keys and values are zeros."""
    sequence = Sequence(model, position, threads, flash_attention, computes=False)
    sequence.feed(sequence.counted_ids(position))
    state = sequence.save()
    llama.llama_free(sequence.context)
    return state


def speed(gguf: Path, threads: int, flash_attention: bool, position: int, prefill: int, tokens: int, runs: int) -> dict:
    model = load(gguf)
    start = skipped_state(model, position, threads, flash_attention) if position else None
    sequence = Sequence(model, position + max(prefill, tokens), threads, flash_attention)

    def rate(count: int, batch: int) -> float:
        ids = sequence.counted_ids(count)
        sequence.restore(start, position)
        started = time.perf_counter()
        sequence.feed(ids, batch)
        return count / (time.perf_counter() - started)

    rates = {}
    for phase, count, batch, warm_up in [("prefill", prefill, BATCH_TOKENS, WARM_UP_TOKENS), ("decode", tokens, 1, 2)]:
        if count:
            rate(min(count, warm_up), batch)
            rates[f"{phase}_tokens_per_s"] = statistics.median(rate(count, batch) for _ in range(runs))
    return rates


def first_token(gguf: Path, threads: int, flash_attention: bool, ids: list[int]) -> dict:
    """The clock starts once Python and the libraries are loaded, and the context is the least that will do."""
    started = time.perf_counter()
    sequence = Sequence(load(gguf), len(ids), threads, flash_attention)
    sequence.feed(ids)
    return {"seconds": time.perf_counter() - started, "logits": sequence.logits()}


def quantize(gguf: Path, target: Path, kind: str) -> dict:
    """Every matrix gets the type, the head's included, which makes the file smallest and so the fastest."""
    settings = llama.llama_model_quantize_default_params()
    settings.ftype = getattr(llama, f"LLAMA_FTYPE_MOSTLY_{kind}")
    settings.pure = True
    if llama.llama_model_quantize(bytes(gguf), bytes(target), ctypes.byref(settings)):
        sys.exit(f"llama.cpp could not quantize {gguf}")
    return {}


def features() -> dict:
    return {"features": llama.llama_print_system_info().decode()}


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(description=__doc__)
    commands = top.add_subparsers(required=True)

    def command(action: Callable[..., dict]) -> argparse.ArgumentParser:
        own = commands.add_parser(action.__name__.replace("_", "-"))
        own.set_defaults(action=action)
        return own

    def running(action: Callable[..., dict]) -> argparse.ArgumentParser:
        own = command(action)
        own.add_argument("gguf", type=Path)
        own.add_argument("--threads", type=int, required=True)
        own.add_argument("--flash-attention", action="store_true")
        return own

    timing = running(speed)
    for flag in ["--position", "--prefill", "--tokens", "--runs"]:
        timing.add_argument(flag, type=int, required=True)
    running(first_token).add_argument("--ids", type=json.loads, required=True)
    quantizing = command(quantize)
    quantizing.add_argument("gguf", type=Path)
    quantizing.add_argument("target", type=Path)
    quantizing.add_argument("kind")
    command(features)
    return top


if __name__ == "__main__":
    arguments = vars(parser().parse_args())
    llama.llama_log_set(log_errors, None)
    llama.llama_backend_init()
    print(json.dumps(arguments.pop("action")(**arguments)))
