"""What calls return. Each result prints as its command does, and its attributes are the fields of that command's JSON.

The classes declare the fields that most programs want. Tables are lists of records, which `pandas.DataFrame` takes.
"""

from __future__ import annotations

import copy
import html
import json
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from millstream._native import Program
from millstream.errors import Error

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Verdict = Literal["pass", "fail", "unjudged"]


class Record(dict[str, Any]):
    """A dict whose keys are also attributes."""

    def __getattr__(self, name: str) -> Any:
        if name in self:
            return self[name]
        raise AttributeError(f"there is no field `{name}`; the fields are {', '.join(self)}")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]


class _Outcome(TypedDict):
    text: str
    json: str
    failure: Error | None


class Result:
    """The base of all results. They are plain data, and can be pickled."""

    def __init__(self, outcome: _Outcome) -> None:
        self._outcome = outcome
        vars(self).update(json.loads(outcome["json"], object_hook=Record))

    def to_dict(self) -> dict[str, Any]:
        """What the command prints with `--json`."""
        fields: dict[str, Any] = json.loads(self._outcome["json"])
        return fields

    def __repr__(self) -> str:
        return self._outcome["text"]

    def __getattr__(self, name: str) -> Any:
        fields = ", ".join(field for field in vars(self) if not field.startswith("_"))
        raise AttributeError(f"this {type(self).__name__} has no field `{name}`; it has {fields}")


class Checked(Result):
    """A result that comes back even if it is bad news."""

    def check(self) -> None:
        """Raises the error for which the command would not exit with 0, if there is one."""
        if (failure := self._outcome["failure"]) is not None:
            raise copy.copy(failure)


class Page(Result):
    """A result with pictures, which a notebook shows."""

    html: str
    """The whole page, which has no script and fetches nothing."""

    def __init__(self, outcome: _Outcome, page: str) -> None:
        super().__init__(outcome)
        self.html = page

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        style = "width: 100%; height: 80vh; min-height: 600px; border: 0"
        return f'<iframe title="Millstream report" sandbox style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'


class Compiled(Result):
    """What an image holds.

    If `mxfp4` matrices were written, it also has `mxfp4_rounded_rows`: how many rows differ from the checkpoint's.
    """

    precision: str
    weights: int
    weight_bytes: int
    bits_per_weight: float
    instructions: int
    """The length of the decode program."""
    context: int
    dram_bytes: int


class Speed(Result):
    """Speeds on the host's clock."""

    prefill_tokens_per_s: float | None
    decode_tokens_per_s: float | None


class WrittenLogits(Result):
    """A file of logits."""

    positions: int
    vocabulary: int
    path: str


class Exported(Result):
    """A checkpoint that has been written."""

    folder: str
    files: list[str]
    bytes: int


class ExportedRtl(Result):
    """A machine's RTL that has been written."""

    folder: str
    top: str
    files: list[str]
    bytes: int
    calls: int
    """The programs that the testbench runs."""
    compared_bytes: int
    """What it compares after each: all of writable DRAM."""


class Profile(Result):
    """Where the cycles of some work go."""

    cycles: int
    """From an idle machine to an idle machine."""
    floor_cycles: int
    """The fewest in which the memory could move the bytes that the model must move."""
    compute_floor_cycles: int
    """The fewest in which the multipliers could make its products."""
    bound: str
    """The resource whose doubling gains the most: `memory`, `matrix`, `vector`, `sequencer` or `latency`."""
    changes: list[Record]
    """Those that gain the most, each with its `settings` and `speedup`."""
    seconds: float
    """At `clock_mhz`, as `tokens_per_s` is."""
    tokens_per_s: float
    clock_mhz: int
    flops: int
    dram_read_bytes: int
    dram_write_bytes: int
    operators: list[Record]
    """The costliest first, each with its `name`, `cycles`, `flops` and `dram_bytes`. The cycles add up to the whole."""
    layers: list[Record]
    units: list[Record]
    area: Record


class Report(Page, Profile):
    """A profile, and a page that draws it."""


class SweepReport(Page, Checked):
    """What all shards of a sweep have found so far. `check` fails if some model works at no point."""

    complete: bool
    points: list[Record]
    """A flat row for each point, with a column for each key that is varied and for each measure of area."""
    scenarios: list[Record]
    """The fronts of the points that do the same work."""

    def __init__(self, outcome: _Outcome, page: str) -> None:
        super().__init__(outcome, page)
        self.points = [_flattened(point) for point in self.points]


def _flattened(point: Record) -> Record:
    settings = point.pop("settings")
    area = point.pop("area") or {}
    # A point that cannot work has no figures, but it keeps the values that it was given.
    figures = {name: value for name, value in point.items() if value is not None or name not in settings}
    return Record({"index": point["index"], "model": point["model"], **settings, **figures, **area})


class Comparison(Checked):
    """What some settings changed. `check` fails if an arm's logits are wrong, or the measurement is in doubt."""

    speedup: float
    """A's time over B's. It means nothing unless `check` passes."""
    a: Record
    b: Record
    evidence: list[Record]
    """The counters that differ."""
    doubts: list[str]


class Verification(Checked):
    """A device beside the emulator and the cycle simulator. `check` fails unless the bytes were identical."""

    identical: bool
    device_cycles: int
    predicted_cycles: int
    calls: list[Record]
    operators: list[Record]
    ids: list[int]


class EvalReport(Checked):
    """A model's figures on its texts. `check` fails if the contract that was asked for refuses the model."""

    kl_mean: float
    """The mean KL divergence from the baseline, in nats. This and the other figures are the first candidate's."""
    top1_agreement: float
    bits_per_weight: float
    positions: int
    verdict: Verdict
    contracts: list[Record]
    kl_by_position: list[Record]
    sources: list[Record]
    """The figures and verdicts of each text by itself."""
    intervals: Record
    runs_on_device: bool
    tensors: list[Record]
    worst: list[Record]
    layers: list[Record]
    candidates: list[Record]
    """All these fields for each candidate, with its `name`."""
    differences: list[Record]


class TuneReport(Checked):
    """Everything that a search measured. `check` fails if nothing was written.

    If it chose a map, it also has an `EvalReport`'s fields for the held-out text, and the map's `ledger`.
    """

    verdict: Verdict
    trials: list[Record]
    moves: list[Record]
    pairs: list[Record]
    depth: list[Record]


class Listing(Result):
    """A program that has been assembled or disassembled. It prints as assembly, unless it was written to a file."""

    instructions: int
    program: Program

    def __init__(self, outcome: _Outcome, program: Program) -> None:
        super().__init__(outcome)
        self.program = program


class Executed(Result):
    """A program has run to its end."""

    instructions: int
    shown: list[Record]
    scratchpad: list[Record]
    cycles: int | None

    @property
    def arrays(self) -> list[NDArray[np.float32]]:
        """What `show` asked for, bit for bit."""
        import numpy as np

        return [np.array(shown.bits, np.uint32).view(np.float32) for shown in self.shown]


class CacheListing(Result):
    """Entries of the cache, the largest first."""

    folder: str
    bytes: int
    entries: list[Record]
