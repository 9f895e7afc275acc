"""lm-polygraph's own calculators, set to do the same work as ours as far as their settings allow.

No setting stops it from keeping every layer's hidden states for all samples, which counts towards its peak memory.
"""

from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from lm_polygraph import stat_calculators as calculators
from lm_polygraph.utils.generation_parameters import GenerationParameters
from lm_polygraph.utils.model import WhiteboxModel
from transformers import AutoModelForSequenceClassification, AutoTokenizer, StoppingCriteriaList, StopStringCriteria

from benchmarks.warm import WORDS, plain_model
from ragunc.config import RunConfig
from ragunc.engine.replies import Generation
from ragunc.engine.requests import Generate
from ragunc.uncertainty.judged import content_length


class _Steered(WhiteboxModel):
    """Its draws land on our samples, so that both sides decode as many tokens and judge the same texts."""

    draws: Iterator[Sequence[Generation]]
    stop: StopStringCriteria

    def generate(self, **arguments: Any) -> Any:
        del arguments["min_new_tokens"]
        if arguments["max_new_tokens"] > 1:
            # Made once: from stop_strings, it would read the whole vocabulary again at every call.
            arguments["stopping_criteria"] = StoppingCriteriaList([self.stop])
        if arguments.get("do_sample"):
            samples, start = next(self.draws), arguments["input_ids"].shape[1]

            def steer(ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
                tokens = [each.token_ids[min(ids.shape[1] - start, len(each.token_ids) - 1)] for each in samples]
                return scores.scatter(1, ids.new_tensor(tokens)[:, None], 1e4)

            arguments["logits_processor"] = steer
        return super().generate(**arguments, pad_token_id=self.tokenizer.eos_token_id)


class Polygraph:
    def __init__(self, config: RunConfig, batch_size: int) -> None:
        module, tokenizer = plain_model(config)
        self.config = config
        self.model = _Steered(module, tokenizer, generation_parameters=GenerationParameters())
        self.model.stop = StopStringCriteria(tokenizer, list(config.generation.stop))
        pairs_at_once = 8 * batch_size
        nli = AutoModelForSequenceClassification.from_pretrained(config.judges.nli, dtype="float32").to(module.device)
        nli.config.label2id = {label.upper(): column for label, column in nli.config.label2id.items()}
        nli_tokenizer = AutoTokenizer.from_pretrained(config.judges.nli)
        judge = SimpleNamespace(
            deberta=nli.eval(), deberta_tokenizer=nli_tokenizer, device=module.device, batch_size=pairs_at_once
        )
        similarity = calculators.CrossEncoderSimilarityMatrixCalculator(pairs_at_once, config.judges.similarity)
        verdict = calculators.PromptCalculator()
        verdict.prompt, verdict.expected = config.ue.p_true_prompt.format(question="{q}", answer="{a}"), " True"
        self._judging = (verdict, calculators.GreedyLMProbsCalculator(), calculators.SemanticMatrixCalculator(judge))
        self._judging += (similarity,)
        first = {"input_texts": [WORDS], "greedy_texts": [WORDS], "greedy_tokens": [[5, 6]]}
        self.judge(first | {"sample_texts": [[WORDS]], "sample_tokens": [[[5, 6]]]})
        self.modules = [module, nli, similarity.crossencoder]

    def generate(self, work: Sequence[tuple[str, Generate]], samples: Sequence[Sequence[Generation]]) -> dict[str, Any]:
        # The bare question, as ours: by default, PTrue and the similarity judge would read the demonstrations too.
        stats: dict[str, Any] = {"input_texts": [question for question, _ in work]}
        prompts, self.model.draws = [request.prompt.text for _, request in work], zip(*samples, strict=True)
        for calculator in (
            calculators.GreedyProbsCalculator(output_attentions=False, n_alternatives=1),
            calculators.EntropyCalculator(),
            calculators.SamplingGenerationCalculator(self.config.ue.samples),
        ):
            stats |= calculator(stats, prompts, self.model, self.config.generation.max_new_tokens)
        self._restore_empty(stats, samples)
        self._drop_endings(stats, samples)
        return stats

    def judge(self, stats: dict[str, Any]) -> dict[str, Any]:
        for calculator in self._judging:
            stats = stats | calculator(stats, stats["input_texts"], self.model)
        return stats

    def _restore_empty(self, stats: dict[str, Any], samples: Sequence[Sequence[Generation]]) -> None:
        """It leaves out a sample that ends at once, so ours stands in, and the others keep their places."""
        for row, own in enumerate(samples):
            for place, sample in enumerate(own):
                if sample.token_ids[0] == self.model.tokenizer.eos_token_id:
                    stats["sample_texts"][row].insert(place, "")
                    stats["sample_tokens"][row].insert(place, list(sample.token_ids))
                    stats["sample_log_likelihoods"][row].insert(place, list(sample.logprobs))

    def _drop_endings(self, stats: dict[str, Any], samples: Sequence[Sequence[Generation]]) -> None:
        """It keeps the stop string in its texts, and the padding that follows it in a greedy answer's tokens."""

        def cut(text: str) -> str:
            return text.partition(self.config.generation.stop[0])[0].strip()

        for row, own in enumerate(samples):
            if self.config.generation.stop[0] in stats["greedy_texts"][row]:
                tokens = stats["greedy_tokens"][row]
                length = len(tokens) - (tokens[-1] == self.model.tokenizer.eos_token_id)
                for key in ("greedy_tokens", "greedy_log_likelihoods", "entropy"):
                    stats[key][row] = stats[key][row][:length]
            stats["greedy_texts"][row] = cut(stats["greedy_texts"][row])
            stats["sample_texts"][row] = [cut(text) for text in stats["sample_texts"][row]]
            for key in ("sample_tokens", "sample_log_likelihoods"):
                stats[key][row] = [each[: content_length(s)] for each, s in zip(stats[key][row], own, strict=True)]
