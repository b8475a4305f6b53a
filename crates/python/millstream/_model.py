"""A language model on a device."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from millstream import _native
from millstream._job import CALLBACKS, Call, Start, run
from millstream.errors import CancelledError
from millstream.options import Generation, Messages, Prompt, PromptOptions, RunOptions, StrPath
from millstream.results import Record

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from typing_extensions import Self, Unpack


class Reply(str):
    """What the model said: a string that also knows how it came about."""

    text: str
    """The same as a plain string, without stop strings and stop tokens."""
    ids: list[int]
    """Every token that was chosen, a closing stop token included."""
    prompt_ids: list[int]
    ending: Literal["stop", "stop_string", "max_tokens", "context_full"]
    reused: int
    """How many of the prompt's tokens an earlier call had computed."""
    speculation: Record | None
    """Its `rounds`, `drafts` and `hits`, if `speculate` was set."""
    prefill_tokens_per_s: float | None
    """On the host's clock, as the next is."""
    decode_tokens_per_s: float | None


def _reply_from(text: str) -> Reply:
    fields = json.loads(text, object_hook=Record)
    reply = Reply(fields["text"])
    vars(reply).update(fields)
    return reply


class Stream:
    """The text of a reply as it comes, in whole characters.

    The model writes on whether or not the pieces are read. Closing the stream or dropping it ends the reply.
    """

    def __init__(self, call: Call) -> None:
        self._call = call
        self._reply: Reply | None = None
        self._has_ended = False

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        piece = self._call.next_piece() if self._is_open() else None
        # Another thread may have closed it meanwhile.
        if not self._is_open():
            raise StopIteration
        if piece is None:
            self._has_ended = True
            self._reply = _reply_from(self._call.job.result())
            raise StopIteration
        return piece

    @property
    def reply(self) -> Reply:
        """The whole reply. It waits for any pieces that have not been read."""
        for _ in self:
            pass
        if self._reply is None:
            raise CancelledError("the stream ended before its reply was whole")
        return self._reply

    def close(self) -> None:
        """Ends the reply, and frees the model for other calls."""
        self._call.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _is_open(self) -> bool:
        return not (self._has_ended or self._call.is_cancelled)


class Model:
    """A language model on a device, from `load`. Any thread may call it, and calls take turns.

    Whatever a prompt shares with the last one and its reply is not computed again, and no result depends on that.
    """

    def __init__(self, model: StrPath, **options: Unpack[RunOptions]) -> None:
        self._model: _native.Model = run(_native.load, model=model, **options)
        self._name = model
        self._callbacks = {name: options.get(name) for name in CALLBACKS}

    @property
    def context(self) -> int:
        """The most tokens in a prompt and its reply."""
        return self._model.context

    @property
    def device(self) -> str:
        """What runs it."""
        return self._model.device

    def chat(self, messages: Messages | str, **generation: Unpack[Generation]) -> Reply:
        """Answers a conversation. A string is one message from the user.

        The keywords are `max_tokens`, `temperature`, `top_k`, `top_p`, `seed`, `stop`, `speculate` and the rest of
        `millstream.options.Generation`.
        """
        return _reply_from(self._call(self._model.chat, generation, messages=messages).finish())

    def generate(self, prompt: Prompt, **generation: Unpack[Generation]) -> Reply:
        """Continues plain text or token ids as they are, or answers a conversation. The keywords are `chat`'s."""
        return _reply_from(self._call(self._model.generate, generation, prompt=prompt).finish())

    def stream(self, prompt: Prompt, **generation: Unpack[Generation]) -> Stream:
        """The same as `generate`, piece by piece."""
        return Stream(self._call(self._model.generate, generation, prompt=prompt))

    def logits(self, ids: Prompt, **options: Unpack[PromptOptions]) -> NDArray[np.float32]:
        """An array `[positions, vocabulary]` for token ids, or any other prompt. Row `t` predicts token `t + 1`."""
        # NumPy is imported only here, so that the `millstream` command starts without it.
        import numpy as np

        data, shape = self._call(self._model.logits, options, ids=ids).finish()
        return np.frombuffer(data, np.float32).reshape(shape)

    def tokenize(self, prompt: Prompt, **options: Unpack[PromptOptions]) -> list[int]:
        """The tokens that the model sees for a prompt."""
        ids: list[int] = self._call(self._model.tokenize, options, prompt=prompt).finish()
        return ids

    def forget(self) -> None:
        """Forgets the last prompt and its reply, so that the next reuses nothing."""
        run(self._model.forget)

    def __repr__(self) -> str:
        return f"<millstream.Model {self._name} on {self.device}, with a context of {self.context}>"

    def _call(self, start: Start, options: Mapping[str, Any], **prompt: object) -> Call:
        return Call(start, {**self._callbacks, **options, **prompt})


def load(model: StrPath, **options: Unpack[RunOptions]) -> Model:
    """Puts a hub name, a checkpoint's folder, a GGUF file or a compiled image on a device. Downloads and images are cached.

    The keywords are `precision`, `machine`, `set`, `context`, `device`, `threads` and the rest of
    `millstream.options.RunOptions`. Its callbacks also hear from the model's calls.
    """
    return Model(model, **options)
