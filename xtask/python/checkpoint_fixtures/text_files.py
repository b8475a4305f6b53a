"""GGUF files with each kind of vocabulary, and the ids that llama-tokenize gives a text under each name of splitting."""

import json
import random
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import sentencepiece
from conversion.gemma import Gemma4Model
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from transformers import GenerationConfig, PreTrainedTokenizerFast

from .converter import convert, run
from .tiny import random_model

SPLITTINGS = """default falcon gpt-2 phi-2 mpt olmo jais gigachat a.x-4.0 mellum exaone4 trillion granite-docling smollm
starcoder refact command-r codeshell exaone minerva-7b qwen2 deepseek-r1-qwen stablelm2 megrez kormo hunyuan solar-open
qwen35 dbrx smaug-bpe chatglm-bpe glm4 llama-bpe llama3 llama-v3 falcon3 falcon-h1 lfm2 midm-2.0 tekken pixtral gpt-4o
llama4 kanana2 minimax-m2 kimi-k2 deepseek-v3 hunyuan-dense joyai-llm deepseek-coder seed-coder"""

#: Builds up to 9222 at least take these two for others. Later sources have them as their models do.
STAND_INS = {"pixtral": "tekken", "glm4": "llama-bpe"}

PLAIN = (
    "The mill's wheel turned; IT'S   1234567 litres/s, or 3.14%.\n\n  camelCaseHTTPServer(x+=`y`)/\r\n\t"
    "we'll see  12 $5...\n?! naïve नमस्ते 水车12转得快abc ですね 🌊 end \n "
)
#: No merges lead to it.
WHOLE_WORD = " millstream"
TEXT = f"<|im_start|>{PLAIN}<think>{WHOLE_WORD}\u00ab<|im_end|> x  "
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
TEMPLATE = (
    "{% for m in messages %}{{ bos_token + m.role + '\n' + m.content + eos_token + '\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ bos_token }}assistant\n{% endif %}"
)


def snippets() -> list[str]:
    """Merges that are learnt from these cross every boundary, so the ids show where a text was split."""
    generator = random.Random(0)
    starts = [generator.randrange(len(PLAIN)) for _ in range(3000)]
    return [PLAIN[start : start + generator.randrange(2, 6)] for start in starts]


def save_model(folder: Path, tokens: int, **sizes: int) -> None:
    model = random_model("llama", vocab_size=tokens, tie_word_embeddings=True, **sizes)
    model.generation_config = GenerationConfig(do_sample=True, temperature=0.6, top_p=0.9, repetition_penalty=1.05)
    model.save_pretrained(folder)


def save_tokenizer(folder: Path, tokenizer: Tokenizer, **roles: str) -> None:
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.add_tokens([AddedToken("<think>", normalized=False)])
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, chat_template=TEMPLATE, **roles).save_pretrained(folder)


def ids(model: Path) -> list[int]:
    return json.loads(run("llama-tokenize", "--model", model, "--stdin", "--ids", "--no-escape", text=TEXT))


def kimi_ids(tokenizer: Tokenizer) -> list[int]:
    """By Kimi's own pattern. llama.cpp only comes near it."""
    upper, lower = (rf"[{case}\p{{Lm}}\p{{Lo}}\p{{M}}&&[^\p{{Han}}]]" for case in [r"\p{Lu}\p{Lt}", r"\p{Ll}"])
    words = [rf"[^\r\n\p{{L}}\p{{N}}]?{upper}{a}{lower}{b}(?i:'s|'t|'re|'ve|'m|'ll|'d)?" for a, b in zip("*+", "+*")]
    others = [r"\p{N}{1,3}", r" ?[^\s\p{L}\p{N}]+[\r\n]*", r"\s*[\r\n]+", r"\s+(?!\S)", r"\s+"]
    split = pre_tokenizers.Split(Regex("|".join([r"[\p{Han}]+", *words, *others])), "isolated")
    own = Tokenizer.from_str(tokenizer.to_str())
    own.pre_tokenizer = pre_tokenizers.Sequence([split, tokenizer.pre_tokenizer])
    return own.encode(TEXT).ids


def split_by(name: str) -> Callable[[Any], None]:
    def set_vocabulary(converter: Any) -> None:
        converter.get_vocab_base_pre = lambda _: name
        converter._set_vocab_gpt2()
        # Without the key, the name decides.
        converter.gguf_writer.remove_key("tokenizer.ggml.add_bos_token")

    return set_vocabulary


def write_byte_level(folder: Path, scratch: Path) -> dict[str, list[int]]:
    splitter = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = splitter
    trainer = trainers.BpeTrainer(vocab_size=620, initial_alphabet=splitter.alphabet(), show_progress=False)
    trained.train_from_iterator(snippets(), trainer)
    description = json.loads(trained.to_str())
    description["model"]["vocab"][splitter.pre_tokenize_str(WHOLE_WORD)[0][0]] = trained.get_vocab_size()
    tokenizer = Tokenizer.from_str(json.dumps(description))
    tokenizer.decoder = decoders.ByteLevel()
    save_model(scratch, 640, hidden_size=32, intermediate_size=32, max_position_embeddings=512)
    save_tokenizer(scratch, tokenizer, bos_token="<|im_start|>", eos_token="<|im_end|>")

    exact, whole = scratch / "exact.gguf", folder / "chat-Q8_0.gguf"
    names = defaultdict(list)
    for name in SPLITTINGS.split():
        convert(scratch, exact, split_by(STAND_INS.get(name, name)))
        found = kimi_ids(tokenizer) if name == "kimi-k2" else ids(exact)
        # GLM has no BOS.
        names[tuple(found[1:] if name == "glm4" else found)].append(name)
    convert(scratch, exact, split_by("smollm"))
    run("llama-quantize", exact, whole, "Q8_0")
    run("llama-gguf-split", "--split-max-tensors", "10", "--no-tensor-first-split", whole, folder / "chat-Q8_0")
    return {" ".join(alike): list(found) for found, alike in names.items()}


def write_sentencepiece(folder: Path, scratch: Path) -> list[int]:
    with (scratch / "tokenizer.model").open("wb") as model:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(snippets()),
            model_writer=model,
            model_type="bpe",
            vocab_size=440,
            byte_fallback=True,
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            control_symbols=SPECIAL,
            user_defined_symbols=["<think>"],
            minloglevel=2,
        )
    save_model(scratch, 448, hidden_size=8, num_hidden_layers=1)
    convert(scratch, folder / "sentencepiece.gguf", lambda converter: converter._set_vocab_sentencepiece())
    return ids(folder / "sentencepiece.gguf")


def write_gemma4(folder: Path, scratch: Path) -> list[int]:
    trained = Tokenizer(models.BPE())
    trained.normalizer = normalizers.Replace(" ", "▁")
    lines = [line for snippet in snippets() for line in snippet.split("\n")] + ["\n\n"] * 50
    trained.train_from_iterator(lines, trainers.BpeTrainer(vocab_size=180, show_progress=False))
    description = json.loads(trained.to_str())
    description["model"]["vocab"] |= {f"<0x{byte:02X}>": trained.get_vocab_size() + byte for byte in range(256)}
    description["model"]["byte_fallback"] = True
    tokenizer = Tokenizer.from_str(json.dumps(description))
    tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    save_tokenizer(scratch, tokenizer, bos_token="<|endoftext|>", eos_token="<|im_end|>")
    save_model(scratch, tokenizer.get_vocab_size(), hidden_size=8, num_hidden_layers=1)
    convert(scratch, folder / "gemma4.gguf", Gemma4Model.set_vocab)
    return ids(folder / "gemma4.gguf")


def write(folder: Path) -> None:
    expected: dict[str, Any] = {"text": TEXT}
    for name, make in [
        ("splittings", write_byte_level),
        ("sentencepiece", write_sentencepiece),
        ("gemma4", write_gemma4),
    ]:
        with TemporaryDirectory() as scratch:
            expected[name] = make(folder, Path(scratch))
    (folder / "ids.json").write_text(json.dumps(expected, separators=(",", ":")).replace("],", "],\n") + "\n")
