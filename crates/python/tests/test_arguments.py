"""Bad arguments get clear errors, and the types say what the calls take."""

import inspect
import re
from pathlib import Path

import millstream
import numpy as np
import pytest
from conftest import LLAMA, QUESTION, command
from millstream import InputError, options

FUNCTIONS = [name for name in millstream.__all__ if inspect.isfunction(getattr(millstream, name))]
METHODS = ["chat", "generate", "stream", "logits", "tokenize"]
# Flags for the terminal, and `eval --device` and `tune --device`, which have one value.
ONLY_FLAGS = {"help", "json", "device", "prompt", "raw", "system"}


def declared_keywords(function):
    *named, rest = inspect.signature(function).parameters.values()
    shared = getattr(options, re.fullmatch(r"Unpack\[(\w+)\]", rest.annotation)[1])
    return {parameter.name for parameter in named} | set(shared.__annotations__)


@pytest.mark.parametrize("name", FUNCTIONS + METHODS)
def test_an_unknown_keyword_is_refused_and_the_known_ones_are_those_of_the_types(name, model):
    function = getattr(model if name in METHODS else millstream, name)
    *named, _ = inspect.signature(function).parameters.values()
    needed = {parameter.name: "x" for parameter in named if parameter.default is parameter.empty}
    if "ids" in needed:
        needed["ids"] = [1]
    with pytest.raises(TypeError, match="unexpected keyword argument 'colour'") as refusal:
        function(**needed, colour=None)
    known = str(refusal.value).split("the arguments are ")[1].split(", ")
    assert {*known, *options.Callbacks.__annotations__} == declared_keywords(function)


@pytest.mark.parametrize(
    ("name", "functions"),
    [(name, [name]) for name in ["compile", "bench", "profile", "report", "sweep", "compare", "verify", "eval", "tune"]]
    + [("exec", ["exec"]), ("asm", ["assemble"]), ("disasm", ["disassemble"]), ("logits", ["write_logits"])]
    + [("chat", ["load", "chat"])],
)
def test_every_flag_is_a_keyword(name, functions):
    flags = re.findall(r"^ +(?:-\w, )?--([\w-]+)", command(name, "--help").stdout, re.MULTILINE)
    owners = [getattr(millstream.Model if function == "chat" else millstream, function) for function in functions]
    keywords = set().union(*map(declared_keywords, owners))
    assert len(flags) > 3
    assert {flag.replace("-", "_") for flag in flags} - keywords <= ONLY_FLAGS


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"position": "16"}, TypeError, "`position` must be an integer, not str"),
        ({"position": 1.5}, TypeError, "`position` must be an integer, not float"),
        ({"position": True}, TypeError, "`position` must be an integer, not bool"),
        ({"position": -1}, InputError, "`position` is -1, but must be from 0"),
        ({"position": 10**40}, InputError, "but must be from 0"),
        ({"speculate": True, "prefill": 2}, InputError, "keep one"),
        ({"position": 100, "context": 50}, millstream.ContextFullError, "50"),
        ({"speculate": "yes"}, TypeError, "`speculate` must be True or False"),
        ({"machine": 5}, TypeError, "`machine` must be a string or a path, not int"),
        ({"machine": "kv261"}, InputError, "the presets are kv260"),
        ({"precision": "w7"}, InputError, "the formats are"),
        ({"device": "gpu"}, InputError, "`device` is 'gpu', but must be one of emulator, rtl"),
        ({"set": {"vector.lanes": None}}, TypeError, "`set['vector.lanes']` must be a string, a path or"),
        ({"set": {"vector.lane": 64}}, InputError, "vector.lane"),
        ({"set": 64}, TypeError, "`set` must be a dict"),
        ({"timeout": 0}, InputError, "a positive number of seconds"),
        ({"waveform_cycles": (5, 5)}, InputError, "two rising numbers"),
        ({"on_note": "quiet"}, TypeError, "`on_note` must be callable"),
        ({"trace": "no/such/folder"}, millstream.Error, "no/such"),
    ],
)
def test_a_bad_option_is_named(keywords, error, message):
    with pytest.raises(error, match=re.escape(message)):
        millstream.profile(LLAMA, **keywords)


@pytest.mark.parametrize(
    ("ids", "error", "message"),
    [
        (5, TypeError, "`ids` must be a string, or a list"),
        (b"ab", TypeError, "not bytes"),
        ({1, 2}, TypeError, "not set"),
        ([1, 2.0], TypeError, "`ids[1]` must be an integer, not float"),
        (np.ones((1, 3), int), TypeError, "`ids[0]` must be an integer, not ndarray"),
        ([1, -1], InputError, "`ids[1]` is -1"),
        ([512], InputError, "512"),
        ([1] * 9000, millstream.ContextFullError, "8192"),
    ],
)
def test_bad_ids_are_refused(model, ids, error, message):
    with pytest.raises(error, match=re.escape(message)):
        model.logits(ids)


@pytest.mark.parametrize(
    ("messages", "keywords", "error", "message"),
    [
        (QUESTION[0], {}, TypeError, "`messages` must be a string, or a list of messages, not dict"),
        ([], {}, InputError, "message"),
        ([{"role": "wizard", "content": "Hi"}], {}, InputError, "wizard"),
        ([{"role": "user", "content": object()}], {}, TypeError, "`messages[0]` must be made of"),
        (QUESTION, {"temperature": -1}, InputError, "temperature"),
        (QUESTION, {"temperature": "hot"}, InputError, "temperature"),
        (QUESTION, {"temperature": float("nan")}, TypeError, "`temperature` must be made of"),
        (QUESTION, {"max_tokens": 1.5}, InputError, "max_tokens"),
        (QUESTION, {"stop": [1]}, TypeError, "`stop[0]` must be a string"),
    ],
)
def test_a_bad_request_is_refused_and_the_model_goes_on(model, messages, keywords, error, message):
    with pytest.raises(error, match=re.escape(message)):
        model.chat(messages, **keywords)
    assert len(model.chat(QUESTION, max_tokens=2).ids) == 2


def test_errors_have_the_type_of_their_kind():
    with pytest.raises(millstream.HubError):
        millstream.load("nobody/nothing")
    with pytest.raises(millstream.FileError, match="cannot read"):
        millstream.exec("missing")
    with pytest.raises(millstream.DeviceError):
        millstream.load(LLAMA, cycle_limit=10).chat(QUESTION)


def test_an_error_carries_no_control_characters():
    Path("config.json").write_text('{"model_type": "a\\u001b[2Jb"}')
    with pytest.raises(InputError) as refusal:
        millstream.profile("config.json")
    assert "[2Jb" in str(refusal.value) and str(refusal.value).isprintable()
