"""Models declare what they can do and methods what they need; a mismatch is refused before any weights load."""

from collections.abc import Collection

from ragunc.errors import Incompatible

_DESCRIPTIONS = {
    "option_scores": "the probabilities of given continuations",
    "token_logprobs": "the log-probabilities of generated tokens",
    "full_vocabulary": "probabilities over the whole vocabulary",
    "hidden_states": "hidden states",
    "causal_attention": "the attention weights of a decoder-only model",
    "layer_states": "the middle layers of a decoder-only model",
}
ENCODER_DECODER = frozenset({"option_scores", "token_logprobs", "full_vocabulary", "hidden_states"})
DECODER_ONLY = frozenset(_DESCRIPTIONS)


def require(method: str, needs: Collection[str], model: str, capabilities: Collection[str]) -> None:
    if lacking := [need for need in needs if need not in capabilities]:
        raise Incompatible(
            f"{method} needs {_DESCRIPTIONS[lacking[0]]}, which {model} can't give: "
            "use a local decoder-only model, such as model=smollm2_135m."
        )
