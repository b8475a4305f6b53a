"""A function for each of the library's jobs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, SupportsFloat

from millstream import _native, results
from millstream._job import run
from millstream.options import (
    Axes,
    CacheOptions,
    CompareOptions,
    CompileOptions,
    DisassembleOptions,
    ExecOptions,
    Ids,
    RunOptions,
    SetOptions,
    Settings,
    StrPath,
    TimingOptions,
    TuneOptions,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack


def compile(
    model: StrPath,
    *,
    out: StrPath | None = None,
    calibrate: StrPath | Iterable[StrPath] | None = None,
    calibration_windows: int | None = None,
    assistant_only: bool = False,
    emit: str | None = None,
    **options: Unpack[CompileOptions],
) -> results.Compiled:
    """Writes a model's image to `out`, or only reports what it would hold. For that, a bare `config.json` will do.

    `calibrate` is a file of text to fit the weights to, or several, or `"default"` for the built-in text. That takes far
    longer than rounding them, and loses less. `emit` names a stage of the compiler, such as `graph`, `tiles` or `asm`,
    whose text the result then prints as.
    """
    fit = {"calibrate": calibrate, "calibration_windows": calibration_windows, "assistant_only": assistant_only}
    return results.Compiled(run(_native.compile, model=model, out=out, emit=emit, **fit, **options))


def write_logits(
    model: StrPath, *, ids: Ids | StrPath, out: StrPath, **options: Unpack[RunOptions]
) -> results.WrittenLogits:
    """Writes f32 `logits` to a safetensors file as they are computed, and `mtp_logits` if there is a draft network."""
    return results.WrittenLogits(run(_native.write_logits, model=model, ids=ids, out=out, **options))


def bench(
    model: StrPath,
    *,
    position: int | None = None,
    prefill: int | None = None,
    tokens: int | None = None,
    runs: int | None = None,
    **options: Unpack[RunOptions],
) -> results.Speed:
    """Measures a model on the emulator or a board.

    It times a prompt of `prefill` tokens (by default 512) and `tokens` decode steps (128), each from `position` (0),
    and gives the median of `runs` (3). A length of 0 leaves that phase out.
    """
    work = {"position": position, "prefill": prefill, "tokens": tokens, "runs": runs}
    return results.Speed(run(_native.bench, model=model, **work, **options))


def profile(
    model: StrPath,
    *,
    position: int | None = None,
    prefill: int | None = None,
    speculate: bool = False,
    seed: int | None = None,
    ids: Ids | StrPath | None = None,
    engine: str | None = None,
    memory: str | None = None,
    trace: StrPath | None = None,
    layers: bool = False,
    changes: int | None = None,
    arg: Iterable[int] | None = None,
    input: Iterable[SupportsFloat] | StrPath | None = None,
    matrix: Iterable[tuple[int, str, int, StrPath]] | None = None,
    place_waits: bool = False,
    **options: Unpack[RunOptions],
) -> results.Profile:
    """Counts the cycles of some work on a `machine`, and where they go. A bare `config.json` will do for the model.

    The work is a decode step at `position` (by default 16), a prompt of `prefill` tokens after `position` cached
    ones, or with `speculate` a round of speculation. Experts are routed at random from `seed`, or as a real run of
    `ids` routes them. The `engine` is `cycle` or `analytic`. `trace` gets a timeline for Perfetto, and with `layers`
    the result prints each layer. Up to `changes` (3) changes to the machine are run and listed.

    The model may also be the file of a hand-written program, which starts as it does under `exec`.
    """
    work = {"position": position, "prefill": prefill, "speculate": speculate, "seed": seed}
    timing = {"ids": ids, "engine": engine, "memory": memory, "trace": trace, "layers": layers, "changes": changes}
    launch = {"arg": arg, "input": input, "matrix": matrix, "place_waits": place_waits}
    return results.Profile(run(_native.profile, model=model, **work, **timing, **launch, **options))


def report(
    model: StrPath,
    *,
    out: StrPath | None = None,
    position: int | None = None,
    prefill: int | None = None,
    speculate: bool = False,
    seed: int | None = None,
    engine: str | None = None,
    **options: Unpack[TimingOptions],
) -> results.Report:
    """Times work as `profile` does, and draws it on a page of HTML. A notebook shows that, and `out` keeps it."""
    work = {"position": position, "prefill": prefill, "speculate": speculate, "seed": seed}
    return results.Report(*run(_native.report, model=model, out=out, engine=engine, **work, **options))


def sweep(
    models: StrPath | Iterable[StrPath],
    *,
    out: StrPath,
    vary: Axes | None = None,
    shard: str | None = None,
    position: int | None = None,
    prefill: int | None = None,
    seed: int | None = None,
    engine: str | None = None,
    recheck_cycles: int | None = None,
    **options: Unpack[TimingOptions],
) -> results.SweepReport:
    """Times every combination of some settings on each model, and ranks them against their area.

    `vary` gives values to keys of the machine, or to `precision`, `recurrence`, `chunk`, `context`, `position` or
    `prefill`. The results go to the folder `out`, and a sweep that it holds already is resumed. `shard="I/N"` does
    only every Nth point.
    """
    points = {"vary": vary, "shard": shard, "position": position, "prefill": prefill, "seed": seed}
    timing = {"engine": engine, "recheck_cycles": recheck_cycles}
    return results.SweepReport(*run(_native.sweep, models=models, out=out, **points, **timing, **options))


def compare(
    model: StrPath,
    *,
    set: Settings,
    both: Settings | None = None,
    position: int | None = None,
    prefill: int | None = None,
    speculate: bool = False,
    seed: int | None = None,
    engine: str | None = None,
    **options: Unpack[CompareOptions],
) -> results.Comparison:
    """Times `profile`'s work on A and on B, and checks that the difference can be believed.

    `set` changes B, and `both` changes both arms. They take keys of the machine, `precision`, `recurrence` and `chunk`.
    """
    work = {"position": position, "prefill": prefill, "speculate": speculate, "seed": seed}
    return results.Comparison(run(_native.compare, model=model, set=set, both=both, engine=engine, **work, **options))


def verify(
    model: StrPath,
    *,
    position: int | None = None,
    prefill: int | None = None,
    tokens: int | None = None,
    ids: Ids | StrPath | None = None,
    memory: str | None = None,
    **options: Unpack[RunOptions],
) -> results.Verification:
    """Runs a model on the RTL or a board, and compares it with the emulator byte for byte.

    The emulator alone reads `position` tokens (by default 0). The device then reads a prompt of `prefill` (2), and
    takes `tokens` decode steps (2). `ids` are the tokens to begin with. `memory` is the model of DRAM, as for `profile`.
    """
    work = {"position": position, "prefill": prefill, "tokens": tokens, "ids": ids, "memory": memory}
    return results.Verification(run(_native.verify, model=model, **work, **options))


def eval(
    model: StrPath | Iterable[StrPath],
    *,
    precision: StrPath | Iterable[StrPath] | None = None,
    text: StrPath | Iterable[StrPath] | None = None,
    contract: StrPath | None = None,
    calibrate: StrPath | Iterable[StrPath] | None = None,
    calibration_windows: int | None = None,
    baseline: StrPath | None = None,
    float_baseline: bool = False,
    layer_errors: bool = False,
    per_token: StrPath | None = None,
    positions: int | None = None,
    window: int | None = None,
    from_start: bool = False,
    assistant_only: bool = False,
    seed: int | None = None,
    **options: Unpack[TuneOptions],
) -> results.EvalReport:
    """Measures how far a model's predictions stray from those of its `w16` image, or with `float_baseline` its own.

    Several images of one checkpoint as `model`, or several formats or maps as `precision`, are compared on the same
    tokens. Those may have formats that the device lacks, such as `nvfp4`. `per_token` is a file for each position's
    result, as JSON Lines or `.csv`.

    `text` is a file to score, or several; by default the model generates some. The `contract` to judge by is
    `strict-v1`, `balanced-v1`, `compact-v1` or a file. A model that breaks it on any text still gives a report, whose
    `check` raises.
    """
    files = {"text": text, "contract": contract, "calibrate": calibrate, "baseline": baseline}
    scoring = {"positions": positions, "window": window, "seed": seed, "calibration_windows": calibration_windows}
    where = {"from_start": from_start, "assistant_only": assistant_only}
    sides = {"model": model, "precision": precision, "float_baseline": float_baseline}
    details = {"layer_errors": layer_errors, "per_token": per_token}
    return results.EvalReport(run(_native.eval, **sides, **files, **scoring, **where, **details, **options))


def tune(
    model: StrPath,
    *,
    out: StrPath,
    contract: StrPath | None = None,
    bits: float | None = None,
    ms_per_token: float | None = None,
    front: bool = False,
    margin: float | None = None,
    cache_bits: int | None = None,
    state_bits: int | None = None,
    calibrate: StrPath | Iterable[StrPath] | None = None,
    calibration_windows: int | None = None,
    selection: StrPath | Iterable[StrPath] | None = None,
    held_out: StrPath | Iterable[StrPath] | None = None,
    positions: int | None = None,
    window: int | None = None,
    from_start: bool = False,
    assistant_only: bool = False,
    seed: int | None = None,
    **options: Unpack[TuneOptions],
) -> results.TuneReport:
    """Finds the fastest map that keeps a `contract`, or the best within so many `bits` per weight or `ms_per_token`.

    The calibrated image goes to `out`, with its map and a page beside it. `calibrate`, `selection` and `held_out` each
    name a file of text or several; built-in text stands in for any that is not given. `front` draws quality against size
    and against cycles, and needs no other goal.
    """
    goal = {"contract": contract, "bits": bits, "ms_per_token": ms_per_token, "front": front, "margin": margin}
    widths = {"cache_bits": cache_bits, "state_bits": state_bits}
    texts = {"calibrate": calibrate, "selection": selection, "held_out": held_out}
    scoring = {"positions": positions, "window": window, "seed": seed, "calibration_windows": calibration_windows}
    where = {"from_start": from_start, "assistant_only": assistant_only}
    report = run(_native.tune, model=model, out=out, **goal, **widths, **texts, **scoring, **where, **options)
    return results.TuneReport(report)


def assemble(
    source: _native.Program | StrPath,
    *,
    out: StrPath | None = None,
    place_waits: bool = False,
    **options: Unpack[SetOptions],
) -> results.Listing:
    """Writes a program's file to `out`. With `place_waits`, it adds the waits that it needs to run under `exec`."""
    return results.Listing(*run(_native.assemble, source=source, out=out, place_waits=place_waits, **options))


def disassemble(
    source: StrPath, *, program: str | None = None, out: StrPath | None = None, **options: Unpack[DisassembleOptions]
) -> results.Listing:
    """Lists a file that `assemble` wrote, or a model's `program`: `decode`, `prefill`, `verify` or `draft`."""
    return results.Listing(*run(_native.disassemble, source=source, program=program, out=out, **options))


def exec(
    program: _native.Program | StrPath,
    *,
    arg: Iterable[int] | None = None,
    input: Iterable[SupportsFloat] | StrPath | None = None,
    matrix: Iterable[tuple[int, str, int, StrPath]] | None = None,
    place_waits: bool = False,
    show: Iterable[tuple[int, int]] | None = None,
    show_scratchpad: Iterable[tuple[int, int]] | None = None,
    out: StrPath | None = None,
    **options: Unpack[ExecOptions],
) -> results.Executed:
    """Checks a program for races, and runs it. DRAM is writable from address `0x1000000`.

    `arg` fills the registers from `r1`. `input` is numbers or a file, and goes to the start of writable DRAM.
    Each `(address, format, inputs, file)` of `matrix` packs a JSON array of weights there. Afterwards, each
    `(address, count)` of `show` and of `show_scratchpad` reads so many f32, and `out` gets writable DRAM.
    """
    launch = {"arg": arg, "input": input, "matrix": matrix, "place_waits": place_waits}
    views = {"show": show, "show_scratchpad": show_scratchpad, "out": out}
    return results.Executed(run(_native.exec, program=program, **launch, **views, **options))


def export(
    image: StrPath, *, out: StrPath, baseline: StrPath | None = None, **options: Unpack[CacheOptions]
) -> results.Exported:
    """Writes the weights that an image holds, dequantized to f32, as a checkpoint that transformers loads.

    The folder `out` must be new or empty, or hold only an earlier export. `baseline` is the image's checkpoint, if that
    has moved or the image was compiled elsewhere.
    """
    return results.Exported(run(_native.export, image=image, out=out, baseline=baseline, **options))


def export_rtl(model: StrPath | None = None, *, out: StrPath, **options: Unpack[CompileOptions]) -> results.ExportedRtl:
    """Writes one machine's SystemVerilog to the folder `out`, with an AXI4 top and a self-checking testbench.

    The testbench's vectors are a short prompt and a decode step of `model`, or else a built-in program.
    """
    return results.ExportedRtl(run(_native.export_rtl, model=model, out=out, **options))


def list_cache(**options: Unpack[CacheOptions]) -> results.CacheListing:
    """Lists compiled images and other kept work."""
    return results.CacheListing(run(_native.list_cache, **options))


def clear_cache(entries: str | Iterable[str] | None = None, **options: Unpack[CacheOptions]) -> results.CacheListing:
    """Removes the entries with these ids or kinds, or by default all, and lists what has gone. Any in use stays."""
    return results.CacheListing(run(_native.clear_cache, entries=entries, **options))
