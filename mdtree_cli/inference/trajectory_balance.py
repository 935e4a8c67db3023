"""PhyloGFN's training: make P_F / P_B proportional to the reward, on trajectories from anywhere."""

import numpy as np
from torch import nn

from mdtree_cli.arrays import Arrays, Floats, Ints, group_of, nested
from mdtree_cli.inference.recipe import Moment, Stepper
from mdtree_cli.inference.settings import BalanceSettings
from mdtree_cli.networks.layers import as_tensor
from mdtree_cli.networks.phylogfn import PhyloGFN
from mdtree_cli.trees.joining import Trajectories, taken_apart
from mdtree_cli.trees.keys import first_of_each_topology


class BestTrees:
    """The best tree seen of each of the best topologies."""

    def __init__(self, n_edges: int) -> None:
        self.parents: Ints = np.empty((0, n_edges), np.int32)
        self.lengths: Floats = np.empty((0, n_edges))
        self.heights: Floats = np.empty(0)

    def offer(self, parents: Ints, lengths: Floats, heights: Floats, capacity: int) -> None:
        parents, lengths = np.vstack([self.parents, parents]), np.vstack([self.lengths, lengths])
        heights = np.append(self.heights, heights)
        ranked = np.argsort(-heights, kind="stable")
        kept = ranked[first_of_each_topology(parents[ranked])[0][:capacity]]
        self.parents, self.lengths, self.heights = parents[kept], lengths[kept], heights[kept]


class TrajectoryBalance(Stepper):
    def __init__(self, model: PhyloGFN, settings: BalanceSettings) -> None:
        super().__init__(settings, {"policy": nn.ModuleList([model.features, model.policy])})
        self._model, self._settings = model, settings
        self._best = BestTrees(2 * model.posterior.n_taxa - 3)

    def step(self, moment: Moment, rng: np.random.Generator) -> None:
        model, settings, best = self._model, self._settings, self._best
        epsilon = settings.epsilon * (1 - moment.annealed)
        batches = [model.roll_out(settings.samples, epsilon, rng)[0]]
        if len(best.heights) and settings.replayed:
            # Log-uniform in rank, so that a buffer too large for the posterior does no harm.
            ranks = ((len(best.heights) + 1) ** rng.random(settings.replayed)).astype(int) - 1
            batches.append(taken_apart(best.parents[ranks], best.lengths[ranks], rng))
        trajectories = Trajectories.join(batches)
        parents, lengths = trajectories.trees()
        trees, log_q_rest = model.with_parameters(parents, lengths, rng)
        log_likelihoods = model.posterior.log_likelihood(trees)
        untempered = model.posterior.log_joint_prior(trees) - log_q_rest
        # As a density of the log lengths, or the best would be those with a branch near zero.
        heights = log_likelihoods + untempered + np.log(lengths).sum(axis=1)
        best.offer(parents, lengths, heights, settings.buffer)

        heat = settings.first_heat ** (1 - moment.annealed)
        targets = heat * log_likelihoods + untempered + trajectories.log_prob_backward()
        log_forward = model.log_prob_forward(trajectories)
        imbalance = log_forward - as_tensor(targets - targets.mean(), log_forward)
        # log Z is set to the value that makes this batch's loss least.
        self._optimisers["policy"].descend(imbalance.var(), moment.rate())

    def export(self) -> Arrays:
        return super().export() | nested({"best": vars(self._best)})

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays)
        vars(self._best).update(group_of(arrays, "best"))
