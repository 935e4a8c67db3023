"""DNABERT-2's encoder. The code published with it no longer runs, so its weights are loaded here.

The modules take the names that the checkpoint gives their weights.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn


def is_dnabert2(config: Mapping[str, Any]) -> bool:
    """Its configuration calls it plain BERT, and only this setting gives it away."""
    return "alibi_starting_size" in config


class DNABert2(nn.Module):
    """BERT with gated feed-forward layers, and a penalty on distance in place of positions."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        width = config["hidden_size"]
        self.n_heads: int = config["num_attention_heads"]
        self.embeddings = _group(
            word_embeddings=nn.Embedding(config["vocab_size"], width),
            token_type_embeddings=nn.Embedding(config["type_vocab_size"], width),
            LayerNorm=nn.LayerNorm(width, config["layer_norm_eps"]),
        )
        layers = (_Layer(config) for _ in range(config["num_hidden_layers"]))
        self.encoder = _group(layer=nn.ModuleList(layers))

    def forward(self, tokens: Tensor) -> Tensor:
        """(tokens,) -> (tokens, width)"""
        tables = self.embeddings
        summed = tables.word_embeddings(tokens) + tables.token_type_embeddings.weight[0]
        states: Tensor = tables.LayerNorm(summed)
        positions = torch.arange(len(tokens))
        bias = -_slopes(self.n_heads)[:, None, None] * (positions[:, None] - positions).abs()
        for layer in self.encoder.layer:
            states = layer(states, bias)
        return states


class _Layer(nn.Module):
    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        width, inner, epsilon = (
            config[key] for key in ("hidden_size", "intermediate_size", "layer_norm_eps")
        )
        self.attention = _group(
            self=_group(Wqkv=nn.Linear(width, 3 * width)),
            output=_group(dense=nn.Linear(width, width), LayerNorm=nn.LayerNorm(width, epsilon)),
        )
        self.mlp = _group(
            gated_layers=nn.Linear(width, 2 * inner, bias=False),
            wo=nn.Linear(inner, width),
            layernorm=nn.LayerNorm(width, epsilon),
        )

    def forward(self, states: Tensor, bias: Tensor) -> Tensor:
        """`states` are (tokens, width), and `bias` is (heads, tokens, tokens)."""
        projected = self.attention.self.Wqkv(states).view(len(states), 3, len(bias), -1)
        queries, keys, values = projected.permute(1, 2, 0, 3)
        heard = nn.functional.scaled_dot_product_attention(queries, keys, values, bias)
        output = self.attention.output
        states = output.LayerNorm(states + output.dense(heard.transpose(0, 1).flatten(1)))
        gate, gated = self.mlp.gated_layers(states).chunk(2, dim=1)
        result: Tensor = self.mlp.layernorm(states + self.mlp.wo(nn.functional.gelu(gate) * gated))
        return result


def _group(**members: nn.Module) -> Any:
    return nn.ModuleDict(members)


def _slopes(n_heads: int) -> Tensor:
    """ALiBi's: a power of two of the heads run down to 2^-8, and the rest fall between those."""
    n_even = 1 << (n_heads.bit_length() - 1)
    steps = torch.cat([torch.arange(n_even) + 1.0, torch.arange(n_heads - n_even) + 0.5])
    return torch.exp2(-8 * steps / n_even)
