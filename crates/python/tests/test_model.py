"""Replies, streams and logits."""

import json
import multiprocessing
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import millstream
import numpy as np
import pytest
from conftest import LLAMA, QUESTION, command_json


def tensor(path, name):
    data = Path(path).read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    entry = json.loads(data[8:start])[name]
    first, end = entry["data_offsets"]
    return np.frombuffer(data[start + first : start + end], "<f4").reshape(entry["shape"])


def test_a_reply_is_the_command_lines():
    model = millstream.load(str(LLAMA), precision="w6", machine="edge", device="emulator", context=256)
    reply = model.chat(QUESTION, max_tokens=20, temperature=np.float32(0.75), top_k=40, seed=3)
    flags = "--precision w6 --machine edge --context 256 --max-tokens 20 --temperature 0.75 --top-k 40 --seed 3"
    printed = command_json("chat", LLAMA, "-p", QUESTION[0]["content"], *flags.split())
    assert isinstance(reply, str) and type(reply.text) is str
    assert reply == reply.text == printed["reply"] != ""
    assert reply.ids == printed["reply_ids"]
    assert reply.prompt_ids == printed["prompt_ids"] == model.tokenize(QUESTION)
    assert reply.ending == printed["ending"]
    assert model.chat(QUESTION, max_tokens=20, temperature=0.75, top_k=40, seed=4) != reply
    assert (model.context, model.device) == (256, "emulator")
    assert set(vars(reply)) == set(millstream.Reply.__annotations__)
    assert vars(pickle.loads(pickle.dumps(reply))) == vars(reply)


def test_a_string_is_a_message_to_chat_and_plain_text_to_generate(model):
    text = QUESTION[0]["content"]
    assert model.chat(text, max_tokens=8).ids == model.generate(QUESTION, max_tokens=8).ids
    raw = model.generate(text, max_tokens=8)
    assert raw.prompt_ids == model.tokenize(text) != model.tokenize(QUESTION)
    assert model.generate(np.array(raw.prompt_ids), max_tokens=8).ids == raw.ids


def test_stop_strings_speculation_and_forgetting(model):
    whole = model.chat(QUESTION, max_tokens=30)
    stop = whole[10:14]
    cut = model.chat(QUESTION, max_tokens=30, stop=stop)
    assert (cut, cut.ending) == (whole[: whole.index(stop)], "stop_string")
    assert cut.reused > 0 and cut.speculation is None
    model.forget()
    guessed = model.chat(QUESTION, max_tokens=30, speculate=True)
    assert (guessed, guessed.reused) == (whole, 0)
    assert guessed.speculation.hits <= guessed.speculation.drafts


def test_variables_reach_the_template():
    shutil.copytree(LLAMA, "model")
    config = Path("model/tokenizer_config.json")
    config.write_text(
        json.dumps({**json.loads(config.read_text()), "chat_template": "{{ mood }} {{ messages[0].content }}"})
    )
    model = millstream.load("model")
    assert model.tokenize(QUESTION, chat_template_kwargs={"mood": "Glad"}) == model.tokenize("Glad Tell me a story.")


def test_a_stream_gives_the_reply_in_pieces(model):
    with model.stream(QUESTION, max_tokens=12) as stream:
        pieces = list(stream)
    assert len(pieces) > 5 and all(pieces)
    assert "".join(pieces) == stream.reply == model.chat(QUESTION, max_tokens=12)


def test_a_model_may_be_called_while_its_stream_is_read(model):
    wanted = model.generate("The", max_tokens=3)
    assert {model.generate("The", max_tokens=3) for _ in model.stream(QUESTION, max_tokens=4)} == {wanted}


def test_logits_are_an_array_with_the_bits_of_the_file(model):
    ids = [5, 100, 7, 511]
    logits = model.logits(ids)
    assert (logits.dtype, logits.shape, logits.flags.writeable) == (np.float32, (4, 512), True)
    Path("ids.json").write_text(json.dumps(ids))
    printed = command_json("logits", LLAMA, "--ids", "ids.json", "-o", "out")
    assert logits.tobytes() == tensor("out", "logits").tobytes()
    for given in [ids, Path("ids.json")]:
        Path("out").unlink()
        assert millstream.write_logits(LLAMA, ids=given, out="out").to_dict() == printed
        assert logits.tobytes() == tensor("out", "logits").tobytes()
    for same in [tuple(ids), np.array(ids, np.uint16), np.repeat(ids, 2)[::2], iter(ids)]:
        assert np.array_equal(model.logits(same), logits)
    assert model.generate(ids, max_tokens=1).ids == [logits[-1].argmax()]


def test_threads_take_turns_at_one_model(model):
    def ask(seed):
        return model.generate([seed + 5] * 9, max_tokens=10, temperature=1, seed=seed).ids, model.logits(
            [seed]
        ).tobytes()

    alone = [ask(seed) for seed in range(12)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, range(12))) == alone


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_must_load_its_own_model():
    models = [millstream.load(LLAMA, threads=2)]
    wanted = models[0].chat(QUESTION, max_tokens=4)

    def child():
        with pytest.raises(millstream.DeviceError, match="before a fork"):
            models[0].chat(QUESTION)
        models.clear()
        assert millstream.load(LLAMA, threads=2).chat(QUESTION, max_tokens=4) == wanted

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(120)
    assert process.exitcode == 0
