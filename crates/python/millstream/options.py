"""The keywords that several calls share. Each means what the command line's flag of that name does."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, SupportsIndex, TypeAlias, TypedDict

StrPath: TypeAlias = str | os.PathLike[str]
Value: TypeAlias = StrPath | bool | int | float
"""What a key is set to."""
Settings: TypeAlias = Mapping[str, Value] | Iterable[str] | str
"""`{"vector.lanes": 64}`, or the same as `"vector.lanes=64"`."""
Axes: TypeAlias = Mapping[str, Value | Iterable[Value | tuple[Value, ...]]] | Iterable[str] | str
"""`{"vector.lanes": [32, 64]}`, or the same as `"vector.lanes=32,64"`. Keys that are joined by `+` take tuples."""
Ids: TypeAlias = Iterable[SupportsIndex]
"""Token ids, in a list or an array."""
Messages: TypeAlias = Iterable[Mapping[str, Any]]
"""A conversation in OpenAI's form, such as `[{"role": "user", "content": "Hello"}]`."""
Prompt: TypeAlias = str | Ids | Messages
"""Plain text, its token ids, or a conversation for the checkpoint's template."""


class Callbacks(TypedDict, total=False):
    """Each is called on the caller's thread, in place of writing to `sys.stderr`. An exception cancels the call."""

    on_note: Callable[[str], object] | None
    """Gets what the user should know, such as a default that was changed to make a model fit."""
    on_progress: Callable[[str, int, int | None], object] | None
    """Gets a task's name, the steps done, and all the steps if they are known. The two are equal when it ends."""


class CacheOptions(Callbacks, total=False):
    cache: StrPath | None
    """The folder for compiled images and other kept work; by default the command line's."""


class MachineOptions(Callbacks, total=False):
    machine: StrPath | None
    """A preset, such as `kv260` (the default), `kv260-fast` or `edge`, or a machine file."""


class SetOptions(MachineOptions, total=False):
    set: Settings | None
    """Changes keys of the machine."""


class TargetOptions(MachineOptions, CacheOptions, total=False):
    context: int | None
    """Positions to make room for; by default 8,192, or as many as the model and the machine allow."""
    recurrence: str | None
    """How prefill computes recurrences: `stepwise` (the default) or `chunked`."""


class PrecisionOptions(TargetOptions, total=False):
    precision: StrPath | None
    """`w16`, `w8` (the default), `w6`, `w5`, `w4`, `t4`, `mxfp4`, `w3`, `t2`, `w2` or a precision map."""


class ThreadOptions(TypedDict, total=False):
    threads: int | None
    """By default, the cores available."""


class ChunkOptions(TypedDict, total=False):
    chunk: int | None
    """The most tokens in a prefill chunk; by default the compiler's choice, up to 2,048."""


class DeviceOptions(ThreadOptions, total=False):
    device: str | None
    """`emulator`, `rtl`, `board` or `board-rtl`. The default is `emulator`, but `rtl` for `verify`."""
    kernels: str | None
    """The emulator's: `avx512`, `avx512bw`, `avx2`, `neon`, `portable` or `scalar`. All give the same bits."""
    stalls: int | None
    """Stalls the RTL's memory at random from this seed."""
    waveform: StrPath | None
    """Dumps every signal of the RTL to this VCD file."""
    waveform_cycles: tuple[int, int] | None
    """The first cycle to dump, and the one after the last; by default `(0, 10000)`."""
    rtl_sources: StrPath | None
    """Builds the core from this edited copy of the folder `rtl`."""
    cycle_limit: int | None
    """Gives up on a program after so many cycles."""
    timeout: float | None
    """Resets a board's core if one program takes more seconds than this; by default 60."""


class DisassembleOptions(PrecisionOptions, SetOptions, total=False):
    """Everything that shapes an image."""


class CompileOptions(DisassembleOptions, ThreadOptions, total=False):
    """For calls that compile a model."""


class TuneOptions(TargetOptions, SetOptions, ThreadOptions, total=False):
    """The same without the precision, which `tune` finds, and of which `eval` takes several."""


class CompareOptions(PrecisionOptions, ThreadOptions, ChunkOptions, total=False):
    """Arm A of a comparison, whose own `set` describes B."""


class TimingOptions(CompareOptions, SetOptions, total=False):
    """For calls that count cycles, and run nothing."""


class RunOptions(TimingOptions, DeviceOptions, total=False):
    """Everything that it takes to run a model."""


class ExecOptions(SetOptions, DeviceOptions, CacheOptions, total=False):
    """Everything that it takes to run a program."""


class PromptOptions(Callbacks, total=False):
    chat_template_kwargs: Mapping[str, Any] | None
    """Variables for the chat template, such as `tools` or `enable_thinking`."""


class Generation(PromptOptions, total=False):
    """How to write a reply. Whatever is not set follows the checkpoint, which is greedy unless it asks for sampling.

    But for the first four, these have the names and the meanings of transformers' `generation_config.json`.
    """

    max_tokens: int | None
    """The most tokens in the reply; by default 1,024."""
    seed: int | None
    """The same seed gives the same reply; by default 0."""
    stop: str | Iterable[str] | None
    """Strings that end the reply, and are left out of it."""
    speculate: bool | None
    """Verifies guessed tokens along with each real one. The reply stays the same."""
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    top_h: float | None
    typical_p: float | None
    epsilon_cutoff: float | None
    eta_cutoff: float | None
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    encoder_repetition_penalty: float | None
    no_repeat_ngram_size: int | None
    encoder_no_repeat_ngram_size: int | None
    bad_words_ids: Sequence[Sequence[int]] | None
    sequence_bias: Sequence[tuple[Sequence[int], float]] | None
    suppress_tokens: Sequence[int] | None
    begin_suppress_tokens: Sequence[int] | None
    min_new_tokens: int | None
    min_length: int | None
    max_length: int | None
    forced_bos_token_id: int | Sequence[int] | None
    forced_eos_token_id: int | Sequence[int] | None
    exponential_decay_length_penalty: tuple[int, float] | None
    eos_token_id: int | Sequence[int] | None
    stop_strings: Sequence[str] | None
