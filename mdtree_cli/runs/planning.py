"""What a fit is to do: a new run from its options, or a stored run that they must match."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mdtree_cli.errors import InputError
from mdtree_cli.evolution.engine import working_bytes
from mdtree_cli.evolution.scheme import describe_scheme, site_partitions
from mdtree_cli.evolution.substitution import SubstitutionModel
from mdtree_cli.formats.embeddings import read_embeddings
from mdtree_cli.formats.limits import MAX_FITTED_TAXA, MAX_FREE_PARAMETERS, MAX_JOINED_TAXA
from mdtree_cli.formats.source import source_name
from mdtree_cli.inference.seeds import fresh_seed
from mdtree_cli.memory import memory_limit
from mdtree_cli.networks.embedders import DEFAULT_EMBEDDER, embed_alignment, principal_coordinates
from mdtree_cli.runs.folder import Run, RunFolder
from mdtree_cli.runs.inputs import read_input
from mdtree_cli.runs.modelling import (
    ModelOptions,
    branch_prior_option,
    define_posterior,
    revised_scheme,
)
from mdtree_cli.runs.presets import DEFAULT_PRESET, load_preset
from mdtree_cli.runs.record import Input, Partition, Record


@dataclass(frozen=True)
class Request:
    """A fit's options. None stands for the default or, on resuming, for what the run has."""

    alignment: Path
    modelling: ModelOptions
    preset: str | Path | None
    embedder: str | None
    embeddings: Path | None
    seed: int | None
    threads: int
    device: str
    trust_remote_code: bool = False


def plan_run(request: Request, say: Callable[[str], None]) -> Run:
    """Check every input, and write nothing."""
    name = source_name(request.alignment)
    preset = load_preset(DEFAULT_PRESET if request.preset is None else request.preset)
    alignment, sha256 = read_input(request.alignment, say)
    what, most = ("PhyloGFN", MAX_JOINED_TAXA) if preset.joining else ("a fit", MAX_FITTED_TAXA)
    if alignment.n_taxa > most:
        raise InputError(f"{name}: {alignment.n_taxa:,} taxa, but {what} takes {most:,}")
    if preset.joining and (request.embedder not in (None, DEFAULT_EMBEDDER) or request.embeddings):
        raise InputError("--embedder and --embeddings: PhyloGFN reads the alignment itself")
    posterior = define_posterior(alignment, name, request.modelling, say)
    if (count := posterior.model.n_coordinates) > MAX_FREE_PARAMETERS:
        raise InputError(
            f"{name}: the model has {count} free parameters, but a fit takes "
            f"{MAX_FREE_PARAMETERS}; merge partitions, or link their parameters"
        )
    needed, limit = working_bytes(posterior.sites, posterior.guide), memory_limit()
    if needed > limit and request.device != "cuda":
        raise InputError(
            f"{name}: one tree's partial likelihoods need {needed / 1e9:.3g} GB, but there are "
            f"{limit / 1e9:.3g} GB of memory; use fewer sites, taxa or rate categories"
        )
    embedder = DEFAULT_EMBEDDER if request.embedder is None else request.embedder
    if request.embeddings is None:
        vectors = embed_alignment(
            alignment, embedder, request.trust_remote_code, request.threads, say
        )
    else:
        vectors = read_embeddings(request.embeddings, alignment)
    record = Record(
        input=Input(name=name, sha256=sha256, taxa=alignment.taxa, sites=alignment.n_sites),
        partitions=tuple(
            Partition(
                name=subset.name,
                model=str(subset.spec),
                sites=len(subset.sites),
                own_rate=subset.own_rate,
                links=subset.links,
            )
            for subset in posterior.model.scheme
        ),
        branch_prior=str(posterior.branch_prior),
        embedder=embedder if request.embeddings is None else str(request.embeddings),
        preset=preset,
        seed=fresh_seed() if request.seed is None else request.seed,
        threads=request.threads,
        device=request.device,
    )
    return Run(record, posterior, principal_coordinates(vectors))


def check_same_run(
    stored: Run, request: Request, folder: RunFolder, say: Callable[[str], None]
) -> None:
    """Refuse to resume a run with other data, or with an option that differs from its own."""
    require = folder.require_same
    record, posterior, options = stored.record, stored.posterior, request.modelling
    alignment = read_input(request.alignment, say)[0]
    is_same = alignment.taxa == record.input.taxa and alignment.has_data_of(posterior.alignment)
    require(is_same, f"other data ({record.input.name})")
    if options.branch_prior is not None:
        is_same = branch_prior_option(options.branch_prior) == posterior.branch_prior
        require(is_same, f"another --branch-prior ({record.branch_prior})")
    if options.model is not None or options.partitions is not None:
        kept = revised_scheme(posterior.model.scheme, alignment, record.input.name, options)
        asked = SubstitutionModel(kept, alignment)
        scheme = describe_scheme(posterior.model.scheme)
        require(
            _is_same_model(asked, posterior.model), f"another --model or --partitions ({scheme})"
        )
    if request.preset is not None:
        require(load_preset(request.preset) == record.preset, "another --preset")
    embedder = str(request.embedder or request.embeddings or record.embedder)
    require(embedder == record.embedder, f"other embeddings ({record.embedder})")
    require(request.seed in (None, record.seed), f"another --seed ({record.seed})")


def _is_same_model(one: SubstitutionModel, other: SubstitutionModel) -> bool:
    return (
        [subset.spec for subset in one.scheme] == [subset.spec for subset in other.scheme]
        and one.parameters == other.parameters
        and np.array_equal(site_partitions(one.scheme), site_partitions(other.scheme))
    )
