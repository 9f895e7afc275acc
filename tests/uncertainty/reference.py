"""The same scores by other means: lm-polygraph's own calculators, from its own generation onwards."""

from types import SimpleNamespace

import numpy as np
import torch
from lm_polygraph import estimators as e
from lm_polygraph import stat_calculators as c
from lm_polygraph.utils.model import WhiteboxModel
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from tests.uncertainty.harness import JUDGES, keys

ESTIMATORS = {
    "ccp": e.ClaimConditionedProbability,
    "deg_mat": e.DegMat,
    "eccentricity": e.Eccentricity,
    "eig_val_laplacian": e.EigValLaplacian,
    "lex_similarity": e.LexicalSimilarity,
    "mean_cpmi": e.MeanConditionalPointwiseMutualInformation,
    "mean_pmi": e.MeanPointwiseMutualInformation,
    "num_sem_sets": e.NumSemSets,
    "p_true": e.PTrue,
    "perplexity": e.Perplexity,
    "sar": e.SAR,
    "semantic_entropy": e.SemanticEntropy,
    "sentence_sar": e.SentenceSAR,
}


class Replaying(WhiteboxModel):
    """Writes our samples when it is asked to sample, and never suppresses the end token."""

    samples = ()

    def generate(self, **arguments):
        arguments.pop("min_new_tokens")
        if arguments.get("do_sample"):
            sample = next(self.samples).token_ids
            tokens = iter(sample)
            arguments["logits_processor"] = lambda _, scores: scores.index_fill(1, torch.tensor([next(tokens)]), 1e4)
        return super().generate(**arguments)


def nli_model():
    module = AutoModelForSequenceClassification.from_pretrained(JUDGES.nli).eval()
    module.config.label2id = {label.upper(): column for label, column in module.config.label2id.items()}
    tokenizer = AutoTokenizer.from_pretrained(JUDGES.nli)
    return SimpleNamespace(deberta=module, deberta_tokenizer=tokenizer, device="cpu", batch_size=64)


class Reference:
    def __init__(self, module, tokenizer):
        self.seq2seq = module.config.is_encoder_decoder
        self.model = Replaying(module, tokenizer, model_type="Seq2SeqLM" if self.seq2seq else "CausalLM")
        self.nli = nli_model()
        self.similarity = c.CrossEncoderSimilarityMatrixCalculator(cross_encoder_name=JUDGES.similarity)

    def statistics(self, subject, samples):
        stats = {"input_texts": [subject.question]}

        def run(*calculators):
            for calculator in calculators:
                prompts = [subject.request.prompt.text]
                stats.update(calculator(stats, prompts, self.model, subject.request.max_new_tokens))

        self.model.samples = iter(samples)
        run(
            c.GreedyProbsCalculator(output_attentions=False, output_hidden_states=True),
            c.EntropyCalculator(),
            c.SamplingGenerationCalculator(len(samples)),
        )
        for key in ("greedy_texts", "sample_texts"):
            stats[key] = np.char.strip(stats[key]).tolist()
        verdict = c.PromptCalculator()
        verdict.prompt = keys("p_true")["p_true_prompt"].format(question="{q}", answer="{a}")
        verdict.expected = "True" if self.seq2seq else " True"
        run(
            verdict,
            c.SemanticMatrixCalculator(self.nli),
            c.SemanticClassesCalculator(),
            c.GreedyAlternativesNLICalculator(self.nli),
            self.similarity,
        )
        return stats | {"greedy_lm_log_likelihoods": [self.promptless(stats["greedy_tokens"][0])]}

    @torch.inference_mode()
    def promptless(self, tokens):
        """A plain forward pass, as lm-polygraph's scores each token with the distribution that follows it."""
        module, tokenizer = self.model.model, self.model.tokenizer
        if self.seq2seq:
            logits = module(**tokenizer("", return_tensors="pt"), labels=torch.tensor([tokens])).logits
        else:
            logits = module(torch.tensor([[tokenizer.bos_token_id, *tokens[:-1]]])).logits
        return logits[0].log_softmax(dim=-1)[range(len(tokens)), tokens].tolist()


def scores(stats):
    found = {name: estimator()(stats)[0] for name, estimator in ESTIMATORS.items()}
    # lm-polygraph subtracts the log of the vocabulary's size where Renyi's divergence adds it.
    offset = 2 * np.log(stats["greedy_log_probs"][0].shape[1])
    found |= {"renyi_neg": -(e.RenyiNeg()(stats)[0] + offset), "fisher_rao": -e.FisherRao()(stats)[0]}
    entropies, surprisals = e.TokenEntropy()(stats)[0], e.MaximumTokenProbability()(stats)[0]
    for name in ("max", "mean", "median", "min"):
        found[f"{name}_entropy"] = getattr(np, name)(entropies)
        found[f"{name}_probability"] = getattr(np, name)(-np.exp(-surprisals))
    second, first = np.sort(stats["greedy_log_probs"][0])[:-1, -2:].T
    return found | {"margin": -np.mean(first - second)}
