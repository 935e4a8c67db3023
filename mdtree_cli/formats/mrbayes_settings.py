"""MrBayes' lset and prset options, as our model names and branch priors."""

import re
from collections.abc import Mapping
from typing import NoReturn

from mdtree_cli.errors import InputError
from mdtree_cli.evolution.alignment import DataType
from mdtree_cli.formats.mrbayes_block import Block, in_full

_WORDS = (
    *("fixed", "dirichlet", "beta", "uniform", "exponential", "gammadir", "variable"),
    *("unconstrained", "equal", "empirical", "gamma", "propinv", "invgamma", "informative"),
    *("all", "no", "infinity", "poisson", "equalin", "jones", "wag", "lg"),
)
_DEFAULT_PRIORS = {
    "tratiopr": ("beta", {"1"}),
    "revmatpr": ("dirichlet", {"1"}),
    "statefreqpr": ("dirichlet", {"1"}),
    "shapepr": ("exponential", {"1"}),
    "pinvarpr": ("uniform", {"0", "1"}),
}
_PROTEIN_MODELS = {"poisson": "POISSON", "jones": "JTT", "wag": "WAG", "lg": "LG"}
_USE_MODEL = "change it, or give --model in place of the block's model"


def model_name(options: Mapping[str, str], data_type: DataType) -> str:
    """With MrBayes' defaults for what is unset. Like MrBayes, it skips what does not apply."""
    _require(options, "parsmodel", "no")
    if data_type is DataType.STANDARD:
        _require(options, "symdirihyperpr", "fixed(infinity)")
        coding = _require(options, "coding", "variable", "all")
        return "MK" + _rates(options, "equal", "gamma") + "+ASC" * (coding == "variable")
    _require(options, "covarion", "no")
    matrix = _nucleotides(options) if data_type is DataType.DNA else _protein(options)
    return matrix + _rates(options, "equal", "gamma", "propinv", "invgamma")


def has_own_rate(options: Mapping[str, str]) -> bool:
    word, values = _call(options.get("ratepr", "fixed"))
    if word not in ("fixed", "variable", "dirichlet") or set(values) - {"1"}:
        _refuse(options, "ratepr")
    return word != "fixed"


def check_one_free_tree(block: Block) -> None:
    for division in block.divisions:
        _require(division.options, "topologypr", "uniform", remedy="remove it")
    for name in ("topology", "brlens"):
        if len({division.links.get(name, 0) for division in block.divisions}) > 1:
            raise InputError(f"unlink {name} is not supported: all partitions share one tree")


def branch_prior(block: Block) -> str:
    priors = {_branch_prior(division.options) for division in block.divisions}
    if len(priors) > 1:
        raise InputError("brlenspr differs between partitions, but they must share one tree")
    return priors.pop()


def _branch_prior(options: Mapping[str, str]) -> str:
    kind, _, distribution = options.get("brlenspr", "uncons:gammadir(1,0.1,1,1)").partition(":")
    word, values = _call(distribution)
    if in_full(kind, _WORDS) == "unconstrained":
        if word == "exponential" and len(values) == 1:
            return f"exp:{values[0]}"
        if word == "gammadir" and values == ["1", "0.1", "1", "1"]:
            return "compound"
    _refuse(options, "brlenspr", "remove it, or give --branch-prior for an analysis without it")


def _nucleotides(options: Mapping[str, str]) -> str:
    _require(options, "nucmodel", "4by4")
    n_types = _require(options, "nst", "1", "2", "6")
    name = {"1": "F81", "2": "HKY", "6": "GTR"}[n_types]
    if n_types != "1":
        name += _fixed(options, "tratiopr" if n_types == "2" else "revmatpr")
    return name + _frequencies(options)


def _protein(options: Mapping[str, str]) -> str:
    """A fixed matrix brings its own frequencies, whatever statefreqpr says."""
    word, values = _call(options.get("aamodelpr", "fixed(poisson)"))
    if word == "fixed" and values == ["equalin"]:
        return "POISSON" + _frequencies(options)
    if word != "fixed" or len(values) != 1 or values[0] not in _PROTEIN_MODELS:
        _refuse(options, "aamodelpr")
    return _PROTEIN_MODELS[values[0]]


def _frequencies(options: Mapping[str, str]) -> str:
    is_equal = _call(options.get("statefreqpr", "")) == ("fixed", ["equal"])
    return "+FQ" if is_equal else "+F" + _fixed(options, "statefreqpr")


def _rates(options: Mapping[str, str], *allowed: str) -> str:
    rates = _require(options, "rates", *allowed)
    invariant = "+I" + _fixed(options, "pinvarpr") if "inv" in rates else ""
    if "gamma" not in rates:
        return invariant
    return f"{invariant}+G{options.get('ngammacat', 4)}{_fixed(options, 'shapepr')}"


def _fixed(options: Mapping[str, str], key: str) -> str:
    """Fixed values in braces, or nothing under the default prior."""
    if key not in options:
        return ""
    word, values = _call(options[key])
    if word == "fixed" and values and not set(values) & set(_WORDS):
        return f"{{{','.join(values)}}}"
    if (word, set(values)) != _DEFAULT_PRIORS[key]:
        _refuse(options, key)
    return ""


def _require(options: Mapping[str, str], key: str, *allowed: str, remedy: str = _USE_MODEL) -> str:
    """The option's value, which must be allowed. The first that is allowed is the default."""
    given = _call(options.get(key, allowed[0]))
    for value in allowed:
        if given == _call(value):
            return value
    _refuse(options, key, remedy)


def _refuse(options: Mapping[str, str], key: str, remedy: str = _USE_MODEL) -> NoReturn:
    raise InputError(f"{key}={options[key]} is not supported; {remedy}")


def _call(text: str) -> tuple[str, list[str]]:
    """`exp(10.0)` -> exponential, [10]."""
    word, _, listed = text.rstrip(")").partition("(")
    return in_full(word, _WORDS), [_plain(value) for value in re.findall("[^, ]+", listed)]


def _plain(value: str) -> str:
    try:
        return "infinity" if value.startswith("inf") else repr(float(value)).removesuffix(".0")
    except ValueError:
        return in_full(value, _WORDS)
