"""Drives `millstream serve` with the official client: openai_client.py URL EXPECTED.

EXPECTED is a JSON pair of what `millstream chat --json` says to "Holmes" in 24 tokens, with and without the template.
"""

import json
import sys

import openai

MODEL = "owner/tiny"
MESSAGES = [{"role": "user", "content": "Holmes"}]

url, (templated, raw) = sys.argv[1], json.loads(sys.argv[2])
client = openai.OpenAI(base_url=url, api_key="sesame", max_retries=0, _strict_response_validation=True)


def chat(**options):
    return client.chat.completions.create(**{"model": MODEL, "messages": MESSAGES, "max_tokens": 24, **options})


def complete(**options):
    return client.completions.create(**{"model": MODEL, "prompt": "Holmes", "max_tokens": 24, **options})


def check_usage(usage, expected):
    counts = [len(expected["prompt_ids"]), len(expected["reply_ids"])]
    assert [usage.prompt_tokens, usage.completion_tokens, usage.total_tokens] == [*counts, sum(counts)], usage


def refusal(kind, call):
    try:
        call()
    except kind as error:
        return error
    raise AssertionError(f"no {kind.__name__}")


assert [model.id for model in client.models.list()] == [MODEL]
assert client.models.retrieve(MODEL).id == MODEL

answer = chat(temperature=0)
assert (answer.choices[0].message.content, answer.choices[0].finish_reason) == (templated["reply"], "length")
check_usage(answer.usage, templated)

*chunks, last = chat(stream=True, stream_options={"include_usage": True})
assert chunks[0].choices[0].delta.role == "assistant" and len(chunks) > 10
assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == templated["reply"]
assert [chunk.choices[0].finish_reason for chunk in chunks] == [None] * (len(chunks) - 1) + ["length"]
assert len({chunk.id for chunk in chunks}) == 1 and last.choices == []
check_usage(last.usage, templated)

with client.chat.completions.stream(model=MODEL, messages=MESSAGES, max_completion_tokens=24) as stream:
    assert "".join(event.delta for event in stream if event.type == "content.delta") == templated["reply"]

stop = templated["reply"][13:20]
before = templated["reply"].split(stop)[0]
stopped = chat(stop=["never seen", stop]).choices[0]
assert (stopped.message.content, stopped.finish_reason) == (before, "stop")
assert "".join(chunk.choices[0].delta.content or "" for chunk in chat(stop=stop, stream=True)) == before

answer = complete()
assert answer.choices[0].text == raw["reply"]
check_usage(answer.usage, raw)
assert complete(prompt=raw["prompt_ids"]).choices[0].text == raw["reply"]
assert complete(prompt=["It", "Holmes"]).choices[1].text == raw["reply"]


def samples(**options):
    return [choice.message.content for choice in chat(temperature=1, **options).choices]


assert samples(seed=5, n=2) == samples(seed=5) + samples(seed=6)
assert len({*samples(n=2), *samples()}) == 3

# A reply goes back as the client gives it, with every null field.
assert chat(messages=[*MESSAGES, chat().choices[0].message.model_dump(), *MESSAGES], max_tokens=1).choices
later = client.chat.completions.with_raw_response.create(model=MODEL, messages=MESSAGES, max_tokens=24, extra_body={"later": 1})
assert later.headers["X-Ignored-Fields"] == "later" and later.parse().choices[0].message.content == templated["reply"]

assert refusal(openai.BadRequestError, lambda: chat(temperature=-1)).param == "temperature"
assert refusal(openai.BadRequestError, lambda: complete(prompt="a b " * 99, stream=True)).code == "context_length_exceeded"
assert refusal(openai.NotFoundError, lambda: chat(model="other")).code == "model_not_found"
assert refusal(openai.APIStatusError, lambda: complete(prompt="a" * (4 << 20))).status_code == 413
refusal(openai.AuthenticationError, client.with_options(api_key="wrong").models.list)

# The client's own type for a streamed completion allows no null finish_reason, so this one is not strict.
client = openai.OpenAI(base_url=url, api_key="sesame", max_retries=0)
assert "".join(chunk.choices[0].text for chunk in complete(stream=True)) == raw["reply"]
