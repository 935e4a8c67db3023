"""A model and its tokenizer, from the hub or a folder. No weight is ever left at random."""

import json
import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
import transformers
from huggingface_hub import constants as hub_settings
from torch import Tensor
from transformers.utils.hub import cached_file

from mdtree_cli.errors import InputError
from mdtree_cli.formats.taxa import list_names
from mdtree_cli.networks.language_models.catalogue import Source
from mdtree_cli.networks.language_models.dnabert2 import DNABert2, is_dnabert2

_UNUSED_HEADS = ("pooler.", "contact_head.")
_USUAL_LIMIT = 512
_NO_LIMIT = 10**9
"""A tokenizer that has no limit gives one far above this."""
_MAX_HUB_TIMEOUT_SECONDS = 86_400
"""A timeout of over 2^31 milliseconds overflows `poll` when the hub client connects."""


class LanguageModel(NamedTuple):
    tokenizer: Any
    encode: Callable[[Tensor], Tensor]
    """(tokens,) -> (tokens, width). One sequence at a time, as HyenaDNA cannot mask padding."""
    limit: int
    """The most tokens that it takes, special ones included."""
    source: Source
    """With the commit that was loaded."""


def load_model(source: Source, trust_remote_code: bool) -> LanguageModel:
    _check_trust(source.has_own_code, trust_remote_code)
    for name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        setattr(hub_settings, name, min(getattr(hub_settings, name), _MAX_HUB_TIMEOUT_SECONDS))
    config_file = _fetch(source, "config.json")
    if not source.is_folder:  # The cache names the folder after the commit.
        source = source._replace(revision=config_file.parent.name)
    config = json.loads(config_file.read_bytes())
    if is_dnabert2(config):
        return _load_dnabert2(source, config)
    is_stock = config.get("model_type") in transformers.CONFIG_MAPPING
    _check_trust("auto_map" in config and not is_stock, trust_remote_code)

    # Otherwise transformers asks the hub to convert older weights, in a thread that outlives us.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    options: dict[str, Any] = {"revision": source.revision, "trust_remote_code": trust_remote_code}
    tokenizer = transformers.AutoTokenizer.from_pretrained(source.location, **options)
    model, report = transformers.AutoModel.from_pretrained(
        source.location,
        dtype=torch.float32,
        output_loading_info=True,
        ignore_mismatched_sizes=True,  # They are refused below, by name.
        **options,
    )
    unfilled = [*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])]
    _check_none_missing([key for key in unfilled if not key.startswith(_UNUSED_HEADS)])
    encoder = (model.get_encoder() if model.config.is_encoder_decoder else model).eval()

    def encode(tokens: Tensor) -> Tensor:
        states: Tensor = encoder(input_ids=tokens[None], return_dict=True).last_hidden_state
        return states[0]

    return LanguageModel(tokenizer, encode, _limit(model, tokenizer), source)


def _check_trust(has_own_code: bool, trust_remote_code: bool) -> None:
    if has_own_code and not trust_remote_code:
        raise InputError("the model runs its own Python code; to allow it, add --trust-remote-code")


def _load_dnabert2(source: Source, config: dict[str, Any]) -> LanguageModel:
    tokenizer = transformers.PreTrainedTokenizerFast(  # type: ignore[no-untyped-call]
        tokenizer_file=str(_fetch(source, "tokenizer.json")), unk_token="[UNK]"
    )
    try:
        stored = safetensors.torch.load_file(_fetch(source, "model.safetensors"))
    except OSError:  # The published model has only this, and fine-tuned ones often only the other.
        stored = torch.load(_fetch(source, "pytorch_model.bin"), "cpu", weights_only=True)
    model = DNABert2(config)
    weights = {key.removeprefix("bert."): values for key, values in stored.items()}
    _check_none_missing(model.load_state_dict(weights, strict=False).missing_keys)
    return LanguageModel(tokenizer, model.eval(), config["max_position_embeddings"], source)


def _check_none_missing(missing: Collection[str]) -> None:
    if missing:
        raise ValueError(f"its checkpoint lacks fitting weights for {list_names(sorted(missing))}")


def _fetch(source: Source, name: str) -> Path:
    path = cached_file(source.location, name, revision=source.revision)
    if path is None:
        raise FileNotFoundError(f"it has no {name}")
    return Path(path)


def _limit(model: Any, tokenizer: Any) -> int:
    limits = [tokenizer.model_max_length, getattr(model.config, "max_seq_len", None)]
    if positions := getattr(model.config, "max_position_embeddings", None):
        # ESM and RoBERTa count positions from just above the padding token's number.
        padding = getattr(getattr(model, "embeddings", None), "padding_idx", None)
        limits.append(positions if padding is None else positions - padding - 1)
    return min(
        (int(limit) for limit in limits if limit and 0 < limit < _NO_LIMIT), default=_USUAL_LIMIT
    )
