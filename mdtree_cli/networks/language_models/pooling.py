"""From a sequence of any length to one vector: the mean over its tokens."""

from typing import Any

import torch

from mdtree_cli.arrays import Floats
from mdtree_cli.errors import InputError
from mdtree_cli.evolution.alignment import AMINO_ACIDS, NUCLEOTIDES, DataType
from mdtree_cli.networks.language_models.loading import LanguageModel

_MOST_UNKNOWN = 0.9


def readable_types(model: LanguageModel) -> list[DataType]:
    """What the vocabulary was made for. One that spells any text is taken to read either."""

    def spells(text: str) -> bool:
        decoded: str = model.tokenizer.decode(_tokens(model.tokenizer, text))
        return "".join(decoded.split()).upper() == text

    if not spells(AMINO_ACIDS):
        return [DataType.DNA] if spells(3 * NUCLEOTIDES) else []
    # A, C, G and T are amino acids too, so a protein model would accept DNA without complaint.
    return [DataType.DNA, DataType.PROTEIN] if spells("0123") else [DataType.PROTEIN]


@torch.inference_mode()
def mean_state(model: LanguageModel, sequence: str) -> Floats:
    """Long sequences are read in the fewest windows that fit, all about equally long."""
    tokens = _tokens(model.tokenizer, sequence)
    if not tokens or tokens.count(model.tokenizer.unk_token_id) > _MOST_UNKNOWN * len(tokens):
        raise InputError("the model's tokenizer cannot read its sequence")
    opening, closing = _special_tokens(model.tokenizer)
    n_windows = -(-len(tokens) // (model.limit - len(opening) - len(closing)))
    total = torch.zeros((), dtype=torch.float64)
    for window in torch.tensor(tokens).tensor_split(n_windows):
        states = model.encode(torch.tensor([*opening, *window.tolist(), *closing]))
        total = total + states[len(opening) : len(opening) + len(window)].double().sum(dim=0)
    if not total.isfinite().all():
        raise InputError("the model gave numbers that are not finite")
    return (total / len(tokens)).float().numpy()


def _tokens(tokenizer: Any, text: str, special: bool = False) -> list[int]:
    return list(tokenizer(text, add_special_tokens=special, truncation=False)["input_ids"])


def _special_tokens(tokenizer: Any) -> tuple[list[int], list[int]]:
    """Those that the tokenizer puts before a sequence, and after it."""
    bare, wrapped = (_tokens(tokenizer, 3 * NUCLEOTIDES, special) for special in (False, True))
    start = wrapped.index(bare[0])
    return wrapped[:start], wrapped[start + len(bare) :]
