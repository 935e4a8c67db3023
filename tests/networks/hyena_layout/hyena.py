"""A stand-in for HyenaDNA's own code, with what matters to a loader: classes named in `auto_map`,
no attention mask, a closing token only, and one parameter under two names."""

from typing import ClassVar

import torch
from torch import nn
from transformers import PretrainedConfig, PreTrainedModel, PreTrainedTokenizer
from transformers.modeling_outputs import BaseModelOutputWithNoAttention

print("a model's own code may chatter")
VOCABULARY = ["[CLS]", "[SEP]", "[BOS]", "[MASK]", "[PAD]", "[RESERVED]", "[UNK]", *"ACGTN"]


class Config(PretrainedConfig):
    model_type = "hyenadna"


class Tokenizer(PreTrainedTokenizer):
    model_input_names: ClassVar = ["input_ids"]
    vocab_size = len(VOCABULARY)

    def get_vocab(self):
        return {token: number for number, token in enumerate(VOCABULARY)}

    def _tokenize(self, text):
        return list(text)

    def _convert_token_to_id(self, token):
        return VOCABULARY.index(token if token in VOCABULARY else "[UNK]")

    def _convert_id_to_token(self, number):
        return VOCABULARY[number]

    def build_inputs_with_special_tokens(self, tokens, _=None):
        return [*tokens, self.sep_token_id]


class Wave(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.freq = nn.Parameter(torch.ones(width))

    def forward(self, states):
        return torch.sin(self.freq * states)


class Model(PreTrainedModel):
    config_class = Config
    base_model_prefix = "hyena"
    _keys_to_ignore_on_load_missing: ClassVar = ["freq"]

    def __init__(self, config):
        super().__init__(config)
        wave = Wave(config.d_model)
        self.backbone = nn.Sequential(nn.Embedding(len(VOCABULARY), config.d_model), wave, wave)
        self.post_init()

    def forward(self, input_ids, return_dict=None):
        assert input_ids.shape[1] <= self.config.max_seq_len
        return BaseModelOutputWithNoAttention(self.backbone(input_ids).cumsum(dim=1))
