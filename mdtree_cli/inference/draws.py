"""Trees with their importance weights, from one proposal or from a mixture of several."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mdtree_cli.arrays import Bools, Floats, Ints
from mdtree_cli.evolution.posterior import Posterior, Trees
from mdtree_cli.networks.torch_threads import in_torch_threads
from mdtree_cli.networks.tree_model import TreeModel

BATCH = 8192


@dataclass(frozen=True)
class Draws:
    trees: Trees
    log_topology_mass: Floats
    """The log joint less log q(lengths, parameters | topology): a one-draw estimate of the
    topology's unnormalised posterior."""
    log_q_topology: Floats
    log_joint: Floats

    @property
    def log_weights(self) -> Floats:
        return self.log_topology_mass - self.log_q_topology

    def __len__(self) -> int:
        return len(self.trees)

    def __getitem__(self, which: Ints | Bools | slice) -> "Draws":
        densities = self.log_topology_mass, self.log_q_topology, self.log_joint
        return Draws(self.trees[which], *(values[which] for values in densities))

    @staticmethod
    def join(batches: Sequence["Draws"]) -> "Draws":
        return Draws(
            Trees.join([batch.trees for batch in batches]),
            np.concatenate([batch.log_topology_mass for batch in batches]),
            np.concatenate([batch.log_q_topology for batch in batches]),
            np.concatenate([batch.log_joint for batch in batches]),
        )


@dataclass(frozen=True)
class Mixture:
    """The proposal q: a weighted mixture of components, each of which is a whole model.

    A tree's weight is that of the tree together with a component index k. The target gives k the
    conditional probability that component k drew the tree's topology and parameters. So each
    component covers the others' modes, the weights are exact, and only one component's density
    of the branch lengths is needed.
    """

    components: Sequence[TreeModel]
    log_weights: Floats
    """(components,), normalised."""

    @staticmethod
    def from_component(component: TreeModel) -> "Mixture":
        return Mixture([component], np.zeros(1))

    @property
    def posterior(self) -> Posterior:
        return self.components[0].posterior

    @property
    def main_component(self) -> TreeModel:
        return self.components[int(self.log_weights.argmax())]

    def compute_log_q_topologies(self, parents: Ints) -> Floats:
        log_probs = [component.log_prob_topologies(parents) for component in self.components]
        return np.asarray(np.logaddexp.reduce(log_probs + self.log_weights[:, None]))


def draw(model: TreeModel, n_trees: int, rng: np.random.Generator) -> Draws:
    trees, log_q_topology, log_q_rest = model.draw(n_trees, rng)
    log_joint = model.posterior.log_joint(trees)
    return Draws(trees, log_joint - log_q_rest, log_q_topology, log_joint)


def weigh(mixture: Mixture, trees: Trees, rng: np.random.Generator) -> Draws:
    """The weights of given trees under `mixture`, each with an index drawn from the target."""
    models = mixture.components
    log_probs = in_torch_threads(lambda model: model.log_prob_topologies(trees.parents), models)
    log_q_topology, log_sources, corrections = _combine_components(mixture, trees, log_probs)
    sources = (log_sources + rng.gumbel(size=log_sources.shape)).argmax(axis=0)
    log_joint = mixture.posterior.log_joint(trees)
    masses = log_joint + corrections[sources, np.arange(len(trees))]
    rngs = rng.spawn(len(models))

    def complete(source: int) -> None:
        own = sources == source
        masses[own] -= models[source].log_prob_completions(trees[own], rngs[source])

    in_torch_threads(complete, np.unique(sources).tolist())
    return Draws(trees, masses, log_q_topology, log_joint)


def draw_mixture(mixture: Mixture, n_trees: int, rng: np.random.Generator) -> Draws:
    """Draws from `mixture`, grouped by component."""
    counts = rng.multinomial(n_trees, np.exp(mixture.log_weights))
    rngs = rng.spawn(len(counts))

    def draw_component(source: int) -> Draws:
        draws = draw(mixture.components[source], counts[source], rngs[source])
        log_probs = [
            draws.log_q_topology
            if index == source
            else model.log_prob_topologies(draws.trees.parents)
            for index, model in enumerate(mixture.components)
        ]
        log_q_topology, _, corrections = _combine_components(mixture, draws.trees, log_probs)
        masses = draws.log_topology_mass + corrections[source]
        return replace(draws, log_topology_mass=masses, log_q_topology=log_q_topology)

    return Draws.join(in_torch_threads(draw_component, np.flatnonzero(counts).tolist()))


def draw_in_batches(mixture: Mixture, n_trees: int, rng: np.random.Generator) -> Iterator[Draws]:
    for start in range(0, n_trees, BATCH):
        yield draw_mixture(mixture, min(BATCH, n_trees - start), rng)


def _combine_components(
    mixture: Mixture, trees: Trees, log_prob_topologies: Sequence[Floats]
) -> tuple[Floats, Floats, Floats]:
    """The mixture's terms, from each component's log probability of each tree's topology.

    Returns:
        log q(topology), (trees,). Then two arrays of (components, trees): the unnormalised log
        probability of each index, and the log of each component's density of the parameters over
        the mixture's, given the topology.
    """
    log_topologies = log_prob_topologies + mixture.log_weights[:, None]
    log_parameters = np.zeros_like(log_topologies)
    if len(mixture.components) > 1 and mixture.posterior.n_parameters:
        log_parameters += [x.parameter_flow.log_prob(trees.parameters) for x in mixture.components]
    log_q_topology = np.logaddexp.reduce(log_topologies)
    log_sources = log_topologies + log_parameters
    log_q_parameters = np.logaddexp.reduce(log_sources) - log_q_topology
    return log_q_topology, log_sources, log_parameters - log_q_parameters
