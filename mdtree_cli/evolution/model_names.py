"""Substitution models by name, as IQ-TREE writes them: GTR+I+G4, or HKY{2}+F{.3,.2,.2,.3}."""

import math
import re
from dataclasses import dataclass, replace
from typing import Literal

from mdtree_cli.errors import InputError
from mdtree_cli.evolution.alignment import DataType

Setting = tuple[float, ...] | Literal["free"] | None
"""Fixed values, or free to be sampled, or None where the model has no such parameter."""

DEFAULT_MODELS = {DataType.DNA: "GTR+G", DataType.PROTEIN: "LG+G", DataType.STANDARD: "MK+ASC"}
MOST_CATEGORIES = 32
_NUCLEOTIDE_MODELS = {
    "JC": (1, False),
    "F81": (1, True),
    "K80": (2, False),
    "HKY": (2, True),
    "SYM": (6, False),
    "GTR": (6, True),
}
"""Each one's number of substitution types, and whether its frequencies can be unequal."""
_PROTEIN_MODELS = ("POISSON", "LG", "WAG", "JTT")
_ALIASES = {"JC69": "JC", "K2P": "K80", "HKY85": "HKY", "REV": "GTR", "JONES": "JTT"}
_OUR_MODELS = (*_NUCLEOTIDE_MODELS, *_PROTEIN_MODELS, "MK")
_OTHER_MODELS = """TN TN93 TNE TRN K81 K81U K3P K3PU TPM2 TPM2U TPM3 TPM3U TIM TIME TIM2 TIM2E TIM3
    TIM3E TVM TVME JC2 GTR2 GTR20 ORDERED BLOSUM62 CPREV DAYHOFF DCMUT FLU HIVB HIVW JTTDCMUT MTART
    MTINV MTMAM MTMET MTREV MTVER MTZOA PMB RTREV VT""".split()  # noqa: SIM905
_KNOWN = f"{', '.join(_NUCLEOTIDE_MODELS)}; Poisson, LG, WAG, JTT; MK"
_TERM = re.compile(r"([A-Z0-9_]++)(?:\{([^{}]*+)\})?")
_PLUS = re.compile(r"(?<![0-9.]E)\+")
_SMALLEST, _LARGEST = 1e-6, 1e6


@dataclass(frozen=True)
class ModelSpec:
    data_type: DataType
    matrix: str = ""
    """A protein model's name."""
    kappa: Setting = None
    exchange: Setting = None
    frequencies: Setting = None
    """None gives equal frequencies, or a protein model's own."""
    n_categories: int = 1
    shape: Setting = None
    invariant: Setting = None
    ascertained: bool = False
    """Whether the likelihood is conditioned on each site's being variable."""

    def __str__(self) -> str:
        name, frequencies = self.matrix or "MK", _term("+F", self.frequencies)
        if self.data_type is DataType.DNA:
            kind = (6 if self.exchange else 2 if self.kappa else 1, self.frequencies is not None)
            name = next(name for name, known in _NUCLEOTIDE_MODELS.items() if known == kind)
            name += _term("", self.exchange or self.kappa)
            frequencies = frequencies.removesuffix("+F")
        gamma = _term("+G" if self.n_categories == 4 else f"+G{self.n_categories}", self.shape)
        return name + frequencies + _term("+I", self.invariant) + gamma + "+ASC" * self.ascertained


def _term(name: str, setting: Setting) -> str:
    if isinstance(setting, tuple):
        return f"{name}{{{','.join(repr(value).removesuffix('.0') for value in setting)}}}"
    return name if setting else ""


def split_models(text: str) -> list[str]:
    """The models of a list, whose commas are those outside braces."""
    return re.split(r",(?![^{}]*+\})", text)


def is_model_name(text: str) -> bool:
    """Whether a label means a model, even one that we lack, and is not just a partition's name."""
    name = text.strip().upper()
    return name in (*_OUR_MODELS, *_ALIASES, *_OTHER_MODELS) or bool(
        re.search(r"\+[FGIRA]|\{", name)
    )


def parse_model(text: str) -> ModelSpec:
    """Errors give the cause and the remedy, but not where the name came from."""
    terms = [_TERM.fullmatch(term) for term in _PLUS.split("".join(text.upper().split()))]
    parsed = [(term[1], _numbers(term[2])) for term in terms if term]
    if len(parsed) < len(terms):
        raise InputError("is not a model's name; write one such as GTR+G or HKY{2}+I")
    spec = _base_model(*parsed[0])
    letters = [name[0] for name, _ in parsed[1:]]
    if len(set(letters)) < len(letters):
        raise InputError("gives a modifier twice; keep one")
    for name, values in parsed[1:]:
        spec = _modified(spec, name, values)
    if spec.ascertained and spec.invariant:
        raise InputError("+I allows for constant sites and +ASC rules them out; keep one")
    return spec


def _numbers(listed: str | None) -> Setting:
    if listed is None:
        return "free"
    try:
        values = tuple(float(number) for number in re.split("[,/]", listed))
    except ValueError:
        raise InputError(f"{{{listed}}} is not a list of numbers") from None
    if not all(value == 0 or _SMALLEST <= value <= _LARGEST for value in values):
        raise InputError(f"the values in {{{listed}}} must be from {_SMALLEST:g} to {_LARGEST:g}")
    return values


def _positive(values: Setting, what: str, *counts: int) -> Setting:
    if isinstance(values, tuple) and (len(values) not in counts or min(values) == 0):
        raise InputError(f"{what} takes {' or '.join(map(str, counts))} above 0 in its braces")
    return values


def _base_model(name: str, values: Setting) -> ModelSpec:
    name = _ALIASES.get(name, name)
    if name not in _OUR_MODELS:
        raise InputError(f"unknown model {name}; use one of {_KNOWN}")
    n_types, has_frequencies = _NUCLEOTIDE_MODELS.get(name, (1, False))
    if n_types == 1 and values != "free":
        raise InputError(f"{name} has no rates to fix; leave out its braces")
    if name == "MK":
        return ModelSpec(DataType.STANDARD)
    if name in _PROTEIN_MODELS:
        return ModelSpec(DataType.PROTEIN, name)
    exchange = _positive(values, name, 5, 6) if n_types == 6 else None
    return ModelSpec(
        DataType.DNA,
        kappa=_positive(values, name, 1) if n_types == 2 else None,
        exchange=(*exchange, 1.0)[:6] if isinstance(exchange, tuple) else exchange,
        frequencies="free" if has_frequencies else None,
    )


def _modified(spec: ModelSpec, name: str, values: Setting) -> ModelSpec:
    if name in ("F", "FO", "FU", "FC", "FQ", "FE"):
        return replace(spec, frequencies=_frequencies(spec, name, values))
    if gamma := re.fullmatch("G([0-9]{0,9})M?", name):
        n_categories = int(gamma[1] or 4)
        if not 2 <= n_categories <= MOST_CATEGORIES:
            raise InputError(f"+G takes from 2 to {MOST_CATEGORIES} categories")
        return replace(spec, n_categories=n_categories, shape=_positive(values, "+G", 1))
    if name in ("I", "IO", "IU"):
        if isinstance(values, tuple) and (len(values) != 1 or values[0] >= 1):
            raise InputError("+I takes one share, below 1, in its braces")
        return replace(spec, invariant=None if values == (0,) else values)
    if name in ("ASC", "ASC_LEWIS") and values == "free":
        return replace(spec, ascertained=True)
    raise InputError(f"unknown modifier +{name}; use +F, +G, +I or +ASC")


def _frequencies(spec: ModelSpec, name: str, values: Setting) -> Setting:
    n_states, is_equal = spec.data_type.n_states, name in ("FQ", "FE")
    if is_equal and (spec.matrix in ("", "POISSON")):
        return None
    if spec.data_type is DataType.STANDARD:
        raise InputError("MK has equal frequencies; leave out +F")
    values = (1 / n_states,) * n_states if is_equal else _positive(values, "+F", n_states)
    if isinstance(values, tuple) and abs(math.fsum(values) - 1) > 0.02:
        raise InputError(f"the frequencies sum to {math.fsum(values):g}, not 1")
    return values
