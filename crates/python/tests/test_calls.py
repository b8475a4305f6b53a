"""Each call gives what its command prints."""

import html
import inspect
import pickle
import random
import re
import runpy
from pathlib import Path

import millstream
import numpy as np
import pandas as pd
import pytest
from conftest import DOUBLE, LLAMA, MODELS, QUESTION, ROOT, command, command_json
from millstream import results

CONFIG = LLAMA / "config.json"


def assert_is_sound(result):
    """It has every field that its class declares, and survives pickling."""
    declared = {name for base in type(result).__mro__ for name in inspect.get_annotations(base)}
    assert declared and declared <= set(vars(result))
    copy = pickle.loads(pickle.dumps(result))
    assert (str(copy), copy.to_dict()) == (str(result), result.to_dict())


def assert_as_command(result, name, source, flags):
    assert_is_sound(result)
    assert f"{result}\n" == command(name, source, *flags.split()).stdout
    assert result.to_dict() == command_json(name, source, *flags.split())


def test_profile():
    step = millstream.profile(CONFIG, machine="edge", position=np.int64(100), set={"vector.lanes": 64}, layers=True)
    assert_as_command(step, "profile", CONFIG, "--machine edge --position 100 --set vector.lanes=64 --layers")
    table = pd.DataFrame(step.operators)
    assert table.columns[0] == "name" and "attention.qkv" in set(table["name"])
    assert table["cycles"].sum() == sum(operator.cycles for operator in step.operators) == step.cycles
    with pytest.raises(AttributeError, match="no field `cycle`; it has .*cycles"):
        _ = step.cycle


def test_profile_of_other_work():
    prompt = millstream.profile(CONFIG, prefill=40, chunk=16, engine="Analytic", precision="w4")
    assert_as_command(prompt, "profile", CONFIG, "--prefill 40 --chunk 16 --engine analytic --precision w4")
    continued = millstream.profile(CONFIG, prefill=40, position=4096, chunk=16, engine="analytic", precision="w4")
    assert continued.cycles > prompt.cycles
    experts = MODELS / "qwen3_5_moe"
    Path("ids.json").write_text("[9, 8, 7, 6]")
    routed = millstream.profile(experts, prefill=4, ids=[9, 8, 7, 6], trace=Path("trace"))
    assert Path("trace").stat().st_size > 0
    assert_as_command(routed, "profile", experts, "--prefill 4 --ids ids.json")


def test_export_rtl():
    exported = millstream.export_rtl(out="core", machine="tiny")
    assert Path("core/files.f").is_file() and "rams.csv" in exported.files
    assert_as_command(exported, "rtl", "export", "--machine tiny -o core")


def test_export():
    millstream.compile(LLAMA, precision="w4", out="w4.image")
    exported = millstream.export("w4.image", out=Path("exported"), baseline=LLAMA)
    assert Path("exported/model.safetensors").is_file() and "tokenizer.json" in exported.files
    assert_as_command(exported, "export", "w4.image", "-o exported")


def test_a_report_shows_in_a_frame_of_its_own():
    page = millstream.report(CONFIG, position=30, out="page.html")
    assert page.html == Path("page.html").read_text()
    assert_as_command(page, "report", CONFIG, "--position 30 -o page.html")
    framed = re.fullmatch(r'<iframe [^<>]*sandbox[^<>]* srcdoc="([^<>"]*)"></iframe>', page._repr_html_())
    assert html.unescape(framed[1]) == page.html
    assert millstream.report(CONFIG, position=30).cycles == page.cycles


def test_sweep():
    vary = {"vector.lanes": np.array([32, 64, 33]), "precision+chunk": [("w8", 4), ("w4", 8)]}
    found = millstream.sweep(CONFIG, vary=vary, prefill=8, out="out")
    flags = "--vary vector.lanes=32,64,33 --vary precision+chunk=w8+4,w4+8 --prefill 8 -o out"
    assert_as_command(found, "sweep", CONFIG, flags)
    found.check()
    table, written = pd.DataFrame(found.points), pd.read_csv("out/sweep.csv")
    for column in ["index", "model", "vector.lanes", "precision", "chunk", "cycles", "luts", "reason"]:
        pd.testing.assert_series_equal(table[column].dropna(), written[column].dropna())
    assert list(table["cycles"].isna()) == [False] * 4 + [True] * 2
    assert "<svg" in html.unescape(found._repr_html_())
    with pytest.raises(millstream.Error):
        millstream.sweep([CONFIG], vary="vector.lanes=33,34", out="none").check()


def test_compare():
    narrower = millstream.compare(CONFIG, set={"memory.read_bytes_per_cycle": 32}, both="vector.lanes=64", position=9)
    assert_as_command(
        narrower, "compare", CONFIG, "--set memory.read_bytes_per_cycle=32 --both vector.lanes=64 --position 9"
    )
    narrower.check()
    assert narrower.speedup < 1
    with pytest.raises(millstream.UntrustedError, match="never fired"):
        millstream.compare(CONFIG, set=["recurrence=chunked"]).check()


def test_compile():
    compiled = millstream.compile(LLAMA, out=Path("image"), precision="w5", context=128)
    reply = millstream.load("image").chat(QUESTION, max_tokens=9)
    assert reply == millstream.load(LLAMA, precision="w5", context=128).chat(QUESTION, max_tokens=9)
    assert_as_command(compiled, "compile", LLAMA, "-o image --precision w5 --context 128")


def test_bench():
    speed = millstream.bench(LLAMA, context=32, threads=1, kernels="portable")
    assert_is_sound(speed)
    assert (speed.prompt_tokens, speed.threads, speed.kernels) == (32, 1, "portable")


def test_verify():
    checked = millstream.verify(LLAMA, machine="tiny", prefill=1, tokens=0, position=2, ids=[4, 5, 6])
    assert_is_sound(checked)
    checked.check()
    assert checked.identical and checked.ids[:3] == [4, 5, 6]
    assert pd.DataFrame(checked.calls)["device_cycles"].sum() == checked.device_cycles > 0


def test_eval():
    scored = millstream.eval(LLAMA, precision="w4", positions=128, window=64, seed=2)
    assert_as_command(scored, "eval", LLAMA, "--precision w4 --positions 128 --window 64 --seed 2")
    assert scored.kl_mean > 0 and scored.verdict == "unjudged"
    scored.check()


def test_eval_takes_lists():
    Path("a.txt").write_text("It was late, and he went home. " * 20)
    Path("b.txt").write_text("Nobody knew why, or would say. " * 20)
    scored = millstream.eval(
        [LLAMA],
        precision=["w4", "nf4"],
        text=["a.txt", Path("b.txt")],
        positions=48,
        window=32,
        float_baseline=True,
        layer_errors=True,
        per_token="tokens.csv",
    )
    flags = "--precision w4 --precision nf4 --text a.txt --text b.txt --positions 48 --window 32"
    assert_as_command(scored, "eval", LLAMA, f"{flags} --float-baseline --layer-errors")
    means = pd.read_csv("tokens.csv").groupby("candidate")["kl"].mean()
    assert all(means[candidate.name] == pytest.approx(candidate.kl_mean) for candidate in scored.candidates)
    with pytest.raises(millstream.InputError, match="`text`"):
        millstream.eval(LLAMA, text=[])


def test_a_broken_contract_is_raised_by_check():
    Path("hard.toml").write_text("kl_mean = 1e-9")
    refused = millstream.eval(LLAMA, contract=Path("hard.toml"))
    assert refused.verdict == "fail"
    with pytest.raises(millstream.CheckFailedError, match="kl_mean"):
        refused.check()
    assert command("eval", LLAMA, "--contract", "hard.toml").returncode == 1


def test_tune():
    words = ["the", "of", "a", "and", "she", "was", "little", "door", "said", "it", "to", "in", "very", "down.", "her"]
    texts = {"calibrate": Path("a.txt"), "selection": Path("b.txt"), "held_out": Path("c.txt")}
    for name, path in texts.items():
        path.write_text(" ".join(random.Random(name).choices(words, k=1000 if name == "calibrate" else 9000)))
    tuned = millstream.tune(LLAMA, bits=6, window=64, calibration_windows=2, out="image", **texts)
    assert_is_sound(tuned)
    tuned.check()
    assert "c.txt" in tuned.text and "b.txt" in tuned.selection.text and len(pd.DataFrame(tuned.trials)) > 0
    assert {"name", "kl_per_megabyte"} <= set(pd.DataFrame(tuned.moves)) and tuned.speedup.measured > 0
    assert millstream.compile("image").bits_per_weight == tuned.bits_per_weight <= 6


def test_a_program_is_assembled_listed_and_run():
    racy = millstream.Program(DOUBLE)
    with pytest.raises(millstream.InputError, match="line 3"):
        millstream.exec(racy)
    assembled = millstream.assemble(racy, place_waits=True, out="program")
    Path("source").write_text(DOUBLE)
    assert_as_command(assembled, "asm", "source", "--place-waits -o program")
    listing = millstream.disassemble("program")
    assert_as_command(listing, "disasm", "program", "")
    assert str(listing.program) == str(assembled.program) != str(racy)

    run = millstream.exec(listing.program, input=np.array([0.1, -np.inf]), show=[(0x1000000, 2)], out="dram")
    assert run.arrays[0].tobytes() == np.float32([0.2, -np.inf]).tobytes() == Path("dram").read_bytes()
    Path("input.json").write_text("[1.5, 2]")
    run = millstream.exec("program", input="input.json", show=[(0x1000000, 2)])
    assert_as_command(run, "exec", "program", "--input input.json --show 0x1000000:2")


def test_a_models_program_is_listed():
    assert_as_command(millstream.disassemble(CONFIG, program="prefill"), "disasm", CONFIG, "--program prefill")


def test_the_cache(monkeypatch):
    millstream.load(LLAMA, cache="kept")
    monkeypatch.setenv("MILLSTREAM_CACHE", "kept")
    listing = millstream.list_cache()
    assert_as_command(listing, "cache", "list", "")
    assert [entry.kind for entry in listing.entries] == ["image"]
    with pytest.raises(millstream.InputError, match="empty"):
        millstream.clear_cache([])
    assert millstream.clear_cache("fits").entries == []
    assert millstream.clear_cache().entries == listing.entries
    assert millstream.list_cache().entries == []


def test_a_record_is_a_dict_with_attributes():
    record = results.Record(name="mlp")
    assert record.name == record["name"] and "name" in dir(record)
    assert not hasattr(record, "cycles")


def test_the_manuals_examples_run(capsys):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    Path("examples.py").write_text("".join(blocks).replace("HuggingFaceTB/SmolLM2-135M-Instruct", str(LLAMA)))
    runpy.run_path("examples.py")
    printed = capsys.readouterr().out
    assert " pass\n" in printed and printed.endswith("[ 3. -8.]\n")
