"""Which model an analysis uses: the options, then the files' own settings, then the defaults."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mdtree_cli.errors import InputError
from mdtree_cli.evolution.alignment import Alignment, DataType
from mdtree_cli.evolution.branch_priors import BranchPrior, parse_branch_prior
from mdtree_cli.evolution.model_names import DEFAULT_MODELS, ModelSpec, parse_model, split_models
from mdtree_cli.evolution.posterior import Posterior
from mdtree_cli.evolution.scheme import LINKABLE, Scheme, Subset, site_partitions
from mdtree_cli.evolution.substitution import SubstitutionModel
from mdtree_cli.formats import mrbayes_settings
from mdtree_cli.formats.limits import MAX_PARTITIONS
from mdtree_cli.formats.mrbayes_block import Block, Division, read_block
from mdtree_cli.formats.partitions import Part, choose_partitions
from mdtree_cli.formats.source import blaming
from mdtree_cli.formats.taxa import list_names

_TYPE_NAMES = {
    DataType.DNA: "nucleotides",
    DataType.PROTEIN: "protein",
    DataType.STANDARD: "morphology",
}


@dataclass(frozen=True)
class ModelOptions:
    model: str | None = None
    branch_prior: str | None = None
    partitions: str | Path | None = None


def define_posterior(
    alignment: Alignment,
    source: str,
    options: ModelOptions,
    say: Callable[[str], None],
    equal_rates: bool = False,
) -> Posterior:
    """`source` names the alignment in errors. `equal_rates` gives no partition its own rate."""
    chosen = {} if options.model is None else _models_by_type(options.model, alignment, source)
    with blaming(f"{source}: mrbayes block"):
        block = read_block(alignment)
        mrbayes_settings.check_one_free_tree(block)
    for note in block.notes:
        say(note)
    if options.model is not None and (block.sets_model or block.sets_partition):
        say("--model sets aside the mrbayes block's model and partition rates")
    parts = None
    if options.partitions is not None:
        parts = choose_partitions(options.partitions, alignment)
    with blaming(source):
        if options.model is None and (block.sets_model or block.orders_states):
            scheme = _block_scheme(block, parts, alignment)
        else:
            own_rates = parts is not None or not (chosen and block.sets_partition)
            parts = parts or [division.part for division in block.divisions]
            scheme = _our_scheme(parts, chosen, own_rates, alignment)
        if len(scheme) > MAX_PARTITIONS:
            raise InputError(f"{len(scheme):,} partitions, but the limit is {MAX_PARTITIONS:,}")
        for subset in scheme:
            _check_ascertainment(subset, alignment)
    if equal_rates:
        scheme = tuple(replace(subset, own_rate=False) for subset in scheme)
    prior = _branch_prior(options.branch_prior, block, source)
    return Posterior(alignment, SubstitutionModel(scheme, alignment), prior)


def revised_scheme(
    scheme: Scheme, alignment: Alignment, source: str, options: ModelOptions
) -> Scheme:
    """A run's scheme under the options of a resumed fit. What they leave out stays as it is."""
    chosen = {} if options.model is None else _models_by_type(options.model, alignment, source)
    parts = [Part(subset.name, subset.sites) for subset in scheme]
    if options.partitions is not None:
        parts = choose_partitions(options.partitions, alignment)
    owners = site_partitions(scheme)
    parts = [
        part._replace(model=part.model or str(scheme[owners[part.sites[0]]].spec))
        for part in parts
        if len(part.sites)
    ]
    own_rates = options.partitions is not None or any(subset.own_rate for subset in scheme)
    return _our_scheme(parts, chosen, own_rates, alignment)


def describe(posterior: Posterior) -> list[str]:
    """The model and priors, in lines for the user."""
    scheme = posterior.model.scheme
    lines = [f"model {scheme[0].spec}"]
    if len(scheme) > 1:
        lines = [
            f"partition {number}, {subset.name}: {len(subset.sites)} sites, model {subset.spec}"
            for number, subset in enumerate(scheme, 1)
        ]
    return [*lines, f"priors: {describe_priors(posterior)}"]


def describe_priors(posterior: Posterior) -> str:
    priors = ["topology uniform", f"branch lengths {posterior.branch_prior.describe()}"]
    priors += dict.fromkeys(parameter.describe() for parameter in posterior.model.parameters)
    return "; ".join(priors)


def check_spelling(options: ModelOptions) -> None:
    """Refuse a model or a prior that would be wrong for any data."""
    if options.model is not None:
        _model_option(options.model)
    if options.branch_prior is not None:
        branch_prior_option(options.branch_prior)


def branch_prior_option(text: str) -> BranchPrior:
    with blaming(f"--branch-prior {text!r}"):
        return parse_branch_prior(text)


def _branch_prior(option: str | None, block: Block, source: str) -> BranchPrior:
    if option is not None:
        return branch_prior_option(option)
    with blaming(f"{source}: mrbayes block"):
        return parse_branch_prior(mrbayes_settings.branch_prior(block))


def _models_by_type(text: str, alignment: Alignment, source: str) -> dict[DataType, ModelSpec]:
    chosen = _model_option(text)
    with blaming(f"--model {text!r}"):
        for spec in chosen.values():
            if spec.data_type not in alignment.data_types:
                raise _wrong_type(spec, min(alignment.data_types), source)
    return chosen


def _model_option(text: str) -> dict[DataType, ModelSpec]:
    with blaming(f"--model {text!r}"):
        specs = [parse_model(name) for name in split_models(text)]
        chosen = {spec.data_type: spec for spec in specs}
        if len(chosen) < len(specs):
            raise InputError("give one model for each type of data, or use a partition file")
    return chosen


def _wrong_type(spec: ModelSpec, found: DataType, holder: str) -> InputError:
    return InputError(
        f"{spec} is for {_TYPE_NAMES[spec.data_type]}, but {holder} holds {_TYPE_NAMES[found]}; "
        f"use a model such as {DEFAULT_MODELS[found]}"
    )


def _our_scheme(
    parts: list[Part], chosen: dict[DataType, ModelSpec], own_rates: bool, alignment: Alignment
) -> Scheme:
    """Each partition has parameters of its own."""
    scheme = []
    for part in parts:
        if len(part.sites):
            data_type = _data_type(part, alignment)
            with blaming(f"the model of partition {part.name}"):
                spec = chosen.get(data_type) or parse_model(part.model or DEFAULT_MODELS[data_type])
                if spec.data_type is not data_type:
                    raise _wrong_type(spec, data_type, "the partition")
            scheme.append(Subset(part.name, part.sites, spec, own_rates))
    return tuple(scheme)


def _block_scheme(block: Block, parts: list[Part] | None, alignment: Alignment) -> Scheme:
    if parts is not None:
        raise InputError(
            "its mrbayes block sets a model for its own partitions; "
            "with --partitions, give --model too, or use 'set partition' in the block"
        )
    with blaming("mrbayes block"):
        if block.orders_states:
            raise InputError("ctype ordered is not supported; remove it, or give --model")
        if "restriction" in alignment.declared_types.lower():
            raise InputError(
                "MrBayes' model of restriction sites is not supported; give --model MK"
            )
        return tuple(_subset(each, alignment) for each in block.divisions if len(each.part.sites))


def _subset(division: Division, alignment: Alignment) -> Subset:
    part, options = division.part, division.options
    spec = parse_model(mrbayes_settings.model_name(options, _data_type(part, alignment)))
    links = {kind: division.links[kind] for kind in LINKABLE}
    return Subset(part.name, part.sites, spec, mrbayes_settings.has_own_rate(options), links)


def _data_type(part: Part, alignment: Alignment) -> DataType:
    first, *others = (
        list(DataType)[int(code)] for code in np.unique(alignment.site_types[part.sites])
    )
    if others:
        raise InputError(
            f"partition {part.name} mixes {_TYPE_NAMES[first]} and {_TYPE_NAMES[others[0]]}; "
            "give each type its own"
        )
    return first


def _check_ascertainment(subset: Subset, alignment: Alignment) -> None:
    """A site is constant if one state fits all of its cells."""
    if subset.spec.ascertained:
        common = np.bitwise_and.reduce(alignment.states[:, subset.sites], axis=0)
        if len(constant := alignment.site_numbers[subset.sites[common != 0]]):
            raise InputError(
                f"{subset.spec} rules out constant sites, but there are {len(constant)} "
                f"({list_names(list(map(str, constant)))}); exclude them, or use "
                f"--model {replace(subset.spec, ascertained=False)}"
            )
