"""A model small enough to run in a test: a real tokenizer and chat template, with random weights."""

import json
import re

import gguf
import numpy as np

LAYERS, WIDTH, FEED_FORWARD_WIDTH = 2, 32, 64
CONTEXT_TOKENS = 8192
# The tokenizer writes a leading space as Ġ.
PLAIN_WORD = re.compile("Ġ[a-z]+")

SYSTEM_TEXT = "{% if messages[0].role == 'system' %}{{ messages[0].content + '\\n' }}{% endif %}"
TOOLS = (
    "{% if tools %}{{ '<tools>\\n' }}{% for tool in tools %}{{ tool | tojson }}{{ '\\n' }}{% endfor %}"
    "{{ '</tools>\\n' }}{% endif %}"
)
TURNS = (
    "{% for message in messages %}{% if message.role != 'system' %}"
    "{{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)


def chat_template(tools_first):
    """ChatML. Real templates differ in whether the tools stand before or after the system text."""
    head = TOOLS + SYSTEM_TEXT if tools_first else SYSTEM_TEXT + TOOLS
    return "{{ '<|im_start|>system\\n' }}" + head + "{{ '<|im_end|>\\n' }}" + TURNS


def write_model(path, tokenizer_file):
    tokenizer = json.loads(tokenizer_file.read_text(encoding="utf-8"))
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    control = {token["content"] for token in tokenizer["added_tokens"]}

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(CONTEXT_TOKENS)
    writer.add_block_count(LAYERS)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(FEED_FORWARD_WIDTH)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)

    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if it in control else gguf.TokenType.NORMAL for it in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(ids["<|im_start|>"])
    writer.add_eos_token_id(ids["<|im_end|>"])
    writer.add_add_bos_token(False)

    for name, weights in _weights(tokens).items():
        writer.add_tensor(f"{name}.weight", weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _weights(tokens):
    random = np.random.default_rng(0)

    def matrix(rows, columns=WIDTH):
        return random.standard_normal((rows, columns)).astype(np.float16)

    norm = np.ones(WIDTH, np.float32)
    output = matrix(len(tokens))
    # Only plain words can win, since the server refuses to send half a UTF-8 character.
    output[[not PLAIN_WORD.fullmatch(token) for token in tokens]] = 0
    weights = {"token_embd": matrix(len(tokens)), "output_norm": norm, "output": output}
    for layer in range(LAYERS):
        block = {name: matrix(WIDTH) for name in ("attn_q", "attn_k", "attn_v", "attn_output")} | {
            "attn_norm": norm,
            "ffn_norm": norm,
            "ffn_gate": matrix(FEED_FORWARD_WIDTH),
            "ffn_up": matrix(FEED_FORWARD_WIDTH),
            "ffn_down": matrix(WIDTH, FEED_FORWARD_WIDTH),
        }
        weights |= {f"blk.{layer}.{name}": value for name, value in block.items()}
    return weights
