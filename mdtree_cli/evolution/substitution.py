"""A partition scheme on an alignment: its free parameters, and the processes that they give."""

import copy
from collections.abc import Collection, Iterator, Sequence

import numpy as np
from scipy.special import gammainc, gammaincinv

from mdtree_cli.arrays import Bools, Floats, Ints
from mdtree_cli.evolution.alignment import Alignment, DataType
from mdtree_cli.evolution.amino_acids import replacement_model
from mdtree_cli.evolution.model_names import ModelSpec
from mdtree_cli.evolution.parameters import Parameter, log_standard_normal
from mdtree_cli.evolution.patterns import Partition, relabel_states
from mdtree_cli.evolution.process import Processes, join_partitions, reversible_process
from mdtree_cli.evolution.scheme import LINKABLE, Scheme, Subset, site_partitions

Values = Sequence[Floats]
"""For each free parameter, (batch, its size). Partition rates are shares of the total rate."""


class SubstitutionModel:
    def __init__(self, scheme: Scheme, alignment: Alignment) -> None:
        self.scheme = scheme
        self.parameters = list(_free_parameters(scheme))
        # In reverse, since q finds a shape given the invariant share easier than the converse.
        sizes = [parameter.n_coordinates for parameter in self.parameters]
        self.owners: Ints = np.arange(len(sizes)).repeat(sizes)[::-1]
        """The parameter that each coordinate belongs to."""
        self.n_coordinates = len(self.owners)
        pieces = [
            (index, piece)
            for index, subset in enumerate(scheme)
            for piece in _kernel_partitions(subset.spec, alignment.states[:, subset.sites])
        ]
        self.partitions = [piece for _, piece in pieces]
        self._subset_of = [index for index, _ in pieces]
        self.rate_parameter = next((x for x in self.parameters if x.kind == "rates"), None)
        """The partitions' own rates, if they have any."""
        is_rate = np.array([parameter.kind == "rates" for parameter in self.parameters], bool)
        self.rate_coordinates = np.flatnonzero(is_rate[self.owners])
        is_variable = np.bitwise_and.reduce(alignment.states) == 0
        self.variable_site_counts = np.array([is_variable[x.sites].sum() for x in scheme])
        """Of each subset."""

    def select_subsets(self, indices: Collection[int]) -> "SubstitutionModel":
        """The same parameters, but only the sites of some subsets of the scheme."""
        kept = [k for k, index in enumerate(self._subset_of) if index in indices]
        selected = copy.copy(self)
        selected.partitions = [self.partitions[k] for k in kept]
        selected._subset_of = [self._subset_of[k] for k in kept]
        return selected

    @property
    def ridges(self) -> Ints:
        """(pairs, 2): the coordinates of an invariant share and a shape that act together."""
        owners = [self.parameters[owner] for owner in self.owners]
        where = {(each.kind, each.partitions): index for index, each in enumerate(owners)}
        pairs = [
            (share, where["shape", partitions])
            for (kind, partitions), share in where.items()
            if kind == "invariant" and ("shape", partitions) in where
        ]
        return np.array(pairs, np.int64).reshape(-1, 2)

    @property
    def ascertained_sites(self) -> Bools:
        """(sites,): those whose likelihood is conditional on their being variable."""
        is_ascertained = np.array([bool(subset.spec.ascertained) for subset in self.scheme])
        return np.asarray(is_ascertained[site_partitions(self.scheme)])

    def values(self, coordinates: Floats) -> Values:
        """From the first `n_coordinates` columns."""
        return [
            parameter.from_coordinates(coordinates[:, np.flatnonzero(self.owners == index)])
            for index, parameter in enumerate(self.parameters)
        ]

    def log_prior(self, values: Values) -> Floats | float:
        """As MrBayes has it, which for partition rates is the density of all but the last."""
        total: Floats | float = 0.0
        for parameter, value in zip(self.parameters, values, strict=True):
            total = total + parameter.log_prior(value)
            if parameter.kind == "rates":
                total = total + np.log(self.get_site_fractions(parameter)[:-1]).sum()
        return total

    def compute_mode_log_prior(self, coordinates: Floats) -> Floats:
        """Up to a constant: the prior density of the coordinates, but of log rates for partitions'.

        Modes are found and compared under this density, in which the partitions are independent.
        """
        total = np.zeros(len(coordinates))
        for index, parameter in enumerate(self.parameters):
            own = coordinates[:, np.flatnonzero(self.owners == index)]
            if parameter.kind == "rates":
                total += np.log(parameter.from_coordinates(own)).sum(axis=1)
            else:
                total += log_standard_normal(own)
        return total

    def columns(self, values: Values) -> dict[str, Floats]:
        """Each free quantity, by MrBayes' name for it."""
        return {
            label: column
            for parameter, value in self._as_reported(values)
            for label, column in zip(parameter.labels(len(self.scheme)), value.T, strict=True)
        }

    def processes(self, values: Values) -> Processes:
        free: list[dict[str, Floats]] = [{} for _ in self.scheme]
        for parameter, value in self._as_reported(values):
            for position, index in enumerate(parameter.partitions):
                is_rate = parameter.kind == "rates"
                free[index][parameter.kind] = value[:, [position]] if is_rate else value
        built: dict[tuple[int, int], Processes] = {}
        keys = [
            (i, part.n_states) for i, part in zip(self._subset_of, self.partitions, strict=True)
        ]
        for index, n_states in dict.fromkeys(keys):
            built[index, n_states] = _process(self.scheme[index].spec, n_states, free[index])
        return join_partitions([built[key] for key in keys])

    def _as_reported(self, values: Values) -> Iterator[tuple[Parameter, Floats]]:
        """With partition rates as multipliers."""
        for parameter, value in zip(self.parameters, values, strict=True):
            is_rates = parameter.kind == "rates"
            yield parameter, value / self.get_site_fractions(parameter) if is_rates else value

    def get_site_fractions(self, parameter: Parameter) -> Floats:
        """The fraction of a parameter's sites that is in each of its partitions."""
        sizes = np.array([len(self.scheme[index].sites) for index in parameter.partitions])
        return np.asarray(sizes / sizes.sum())


def _free_parameters(scheme: Scheme) -> Iterator[Parameter]:
    for kind in LINKABLE:
        groups: dict[tuple[object, ...], list[int]] = {}
        for index, subset in enumerate(scheme):
            if getattr(subset.spec, kind) == "free":
                groups.setdefault(_link_key(subset, kind, index), []).append(index)
        for members in groups.values():
            sizes = {"exchange": 6, "frequencies": scheme[members[0]].spec.data_type.n_states}
            yield Parameter(kind, tuple(members), sizes.get(kind, 1))
    own_rates = tuple(index for index, subset in enumerate(scheme) if subset.own_rate)
    if len(own_rates) > 1:
        yield Parameter("rates", own_rates, len(own_rates))


def _link_key(subset: Subset, kind: str, index: int) -> tuple[object, ...]:
    """As in MrBayes, a shape is shared only between equal numbers of categories."""
    if kind not in subset.links:
        return (index,)
    return subset.links[kind], subset.spec.data_type, kind == "shape" and subset.spec.n_categories


def _kernel_partitions(spec: ModelSpec, states: Ints) -> Iterator[Partition]:
    """The sites by their number of states. A character has as many as its highest one needs."""
    counts = np.full(states.shape[1], spec.data_type.n_states)
    if spec.data_type is DataType.STANDARD:
        seen = np.bitwise_or.reduce(np.where(states == spec.data_type.missing, 0, states), axis=0)
        counts = np.maximum(np.frexp(seen)[1], 2)
    is_symmetric = spec.matrix in ("", "POISSON") and not (
        spec.kappa or spec.exchange or spec.frequencies
    )
    n_categories = spec.n_categories + bool(spec.invariant)
    for n_states in np.unique(counts).tolist():
        own = states[:, counts == n_states] & (1 << n_states) - 1
        yield Partition(
            relabel_states(own, n_states) if is_symmetric else own, n_states, n_categories
        )
        if spec.ascertained:
            constant = np.tile(1 << np.arange(n_states, dtype=np.uint32), (len(states), 1))
            yield Partition(constant, n_states, n_categories, ruled_out_at=own.shape[1])


def _process(spec: ModelSpec, n_states: int, free: dict[str, Floats]) -> Processes:
    """Each array has a row for each tree, or one row for them all."""

    def value(kind: str, default: Floats) -> Floats:
        setting = getattr(spec, kind)
        return free[kind] if setting == "free" else np.atleast_2d(setting or default)

    exchange: Floats = np.ones(n_states * (n_states - 1) // 2)
    frequencies: Floats = np.ones(n_states)
    if spec.matrix not in ("", "POISSON"):
        exchange, frequencies = replacement_model(spec.matrix)
    exchange, frequencies = value("exchange", exchange), value("frequencies", frequencies)
    if spec.kappa:
        exchange = value("kappa", exchange) ** np.array([0, 1, 0, 0, 1, 0])
    rates: Floats = np.ones((1, 1))
    if spec.shape:
        rates = _gamma_rates(value("shape", rates), spec.n_categories)
    shares = np.full((1, spec.n_categories), 1 / spec.n_categories)
    if spec.invariant:
        invariant = value("invariant", shares)
        rates = np.pad(rates / (1 - invariant), ((0, 0), (0, 1)))
        shares = np.hstack([shares * (1 - invariant), invariant])
    frequencies = frequencies / frequencies.sum(axis=1, keepdims=True)
    return reversible_process(exchange, frequencies, rates * free.get("rates", 1.0), shares)


def _gamma_rates(shape: Floats, n_categories: int) -> Floats:
    """The mean rate in each equally likely category: (batch, 1) -> (batch, categories)."""
    bounds = gammaincinv(shape, np.arange(1, n_categories) / n_categories)
    return np.asarray(n_categories * np.diff(gammainc(shape + 1, bounds), prepend=0, append=1))
