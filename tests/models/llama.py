"""SmolLM2 under a real llama-server. conda-forge's llama.cpp has no converter, so the GGUF file is written here."""

import json
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

import gguf
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from tests.servers import free_port, program, serving

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def write_gguf(path):
    config, tokenizer, settings = (
        json.loads(Path(hf_hub_download(SMOL, f"{name}.json")).read_text(encoding="utf-8"))
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    vocabulary, added = tokenizer["model"]["vocab"], {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in added else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(settings["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, weight in load_file(hf_hub_download(SMOL, "model.safetensors")).items():
        # transformers rotates the two halves of a head against each other, llama.cpp its neighbouring pairs.
        if heads := rotated.get(name.split(".")[-2]):
            weight = weight.reshape(heads, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)
        stored = weight.to(torch.float16 if weight.ndim == 2 else torch.float32)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), stored.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def llama_server(folder, window, slots=2):
    """The base URL of a server whose model is named smol, and reads `window` tokens."""
    server, port, weights = program("llama-server"), free_port(), folder / "smol.gguf"
    write_gguf(weights)
    command = [server, "-m", weights, "--alias", "smol", "--host", "127.0.0.1", "--port", port, "--no-warmup"]
    command += ["--threads", 1, "--ctx-size", window * slots, "--parallel", slots]
    url = f"http://127.0.0.1:{port}"
    try:
        with serving(command, folder / "llama.log", lambda: urlopen(f"{url}/health", timeout=10).status == 200):
            yield f"{url}/v1"
    finally:
        weights.unlink()
