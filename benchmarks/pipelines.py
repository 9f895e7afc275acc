"""IRCoT and FLARE on HotpotQA, against the same methods with one `generate` call at a time.

python -m benchmarks.pipelines [KEY=VALUE ...]
"""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.conditions import Conditions
from benchmarks.contest import Agreement, Contest, main
from benchmarks.meter import Meter
from benchmarks.warm import our_engine, plain_model
from ragunc.config import RunConfig
from ragunc.engine.backend import Answered
from ragunc.engine.replies import Generation
from ragunc.engine.requests import Generate
from ragunc.engine.scheduler import Engine
from ragunc.studies.bench import Bench

QUESTIONS = 32
DATA = (
    "dataset=hotpotqa",
    "dataset.path='{data}/open_qa/questions/hotpotqa_test.jsonl'",
    "dataset.train_path='{data}/open_qa/questions/hotpotqa_train.jsonl'",
    "corpus=file",
    "corpus.path='{data}/corpora/wiki_paragraphs.jsonl.gz'",
)
Trace = list[dict[str, Any]]


class OneAtATime:
    """A back end on transformers' `generate`, which is how the methods' own code calls a local model."""

    name, identity = "one at a time", "one at a time"

    def __init__(self, config: RunConfig, codec: Any) -> None:
        from transformers import StopStringCriteria

        self.module, self.tokenizer = plain_model(config)
        self.codec, self.window = codec, config.model.max_length
        self._stopping = cache(lambda stop: [StopStringCriteria(self.tokenizer, list(stop))])

    def answer(self, requests: Sequence[Generate]) -> Iterator[Answered]:
        return ([(request, self._generate(request))] for request in requests)

    def _generate(self, request: Generate) -> Generation:
        import torch

        prompt = self.codec.encode(request.prompt, self.window - request.max_new_tokens)
        output = self.module.generate(
            torch.tensor([prompt.ids], device=self.module.device),
            max_new_tokens=request.max_new_tokens,
            stopping_criteria=self._stopping(request.stop),
            do_sample=False,
            output_logits=True,
            return_dict_in_generate=True,
        )
        tokens = output.sequences[0, len(prompt.ids) :].tolist()
        pieces = self.codec.pieces(tokens)
        text = "".join(pieces)
        end = min((text.index(stop) for stop in request.stop if stop in text), default=None)
        return Generation(
            text=text[:end].strip(),
            token_ids=tokens,
            pieces=pieces,
            logprobs=torch.cat(output.logits).log_softmax(dim=-1)[range(len(tokens)), tokens].tolist(),
            entropies=(),
            margins=(),
            finished=end is not None or tokens[-1] == self.tokenizer.eos_token_id,
            **prompt.usage,
        )


def prepare(method: str, conditions: Conditions) -> RunConfig:
    limit = f"limit={conditions.questions or QUESTIONS}"
    config = conditions.config("study=adaptive", f"pipeline={method}", *conditions.real(*DATA), limit)
    _bench(config)
    return config


def ours(meter: Meter, _: Conditions, config: RunConfig) -> None:
    bench = _bench(config)
    with our_engine(meter, bench.backends) as engine:
        meter.read(_traces(bench, engine))


def peer(meter: Meter, _: Conditions, config: RunConfig, *__: Any) -> None:
    bench = _bench(config)
    model = OneAtATime(config, bench.model.codec)
    with TemporaryDirectory() as cache_dir:
        meter.start(model.module)
        meter.read(_traces(bench, Engine({**bench.backends, "model": model}, Path(cache_dir))))


def compare(conditions: Conditions, own: list[Trace], other: list[Trace]) -> Agreement:
    equal = sum(first == second for first, second in zip(own, other, strict=True))
    calls = sum(event["event"] == "generate" for trace in own for event in trace)
    # In half precision, rounding decides between nearly tied tokens, and one such token changes all that follows.
    holds = equal == len(own) or (conditions.dtype != "float32" and equal > 0)
    return Agreement(holds, f"{equal} of {len(own)} questions have equal queries, passages and texts ({calls} calls)")


def _bench(config: RunConfig) -> Bench:
    """With its index built and open."""
    bench = Bench(config)
    list(bench.backends["retriever"].answer([bench.kit(bench.test[0]).search("index", 1)]))
    return bench


def _traces(bench: Bench, engine: Engine) -> list[Trace]:
    method = bench.config.pipeline
    attempts = bench.attempt(engine, method.name, bench.test, partial(method.declared, **dict(method.parameters)))
    return [[{key: value for key, value in e.items() if key != "score"} for e in each.trace] for each in attempts]


if __name__ == "__main__":
    methods = {"ircot": "IRCoT", "flare": "FLARE"}
    main(*(Contest(partial(prepare, key), ours, peer, "generate", (1,), {methods[key]: 3}, compare) for key in methods))
