"""Short ways to build mdtree's own objects."""

import numpy as np
import torch

from mdtree_cli.deadline import Deadline
from mdtree_cli.evolution.alignment import Alignment, DataType
from mdtree_cli.inference.training import Training
from mdtree_cli.inference.wake_sleep import WakeSleep
from mdtree_cli.networks.embedders import embed_alignment, principal_coordinates
from mdtree_cli.networks.model import MDTree
from mdtree_cli.networks.torch_threads import sharing_threads
from mdtree_cli.runs.modelling import ModelOptions, define_posterior
from mdtree_cli.runs.presets import load_preset
from mdtree_cli.trees.insertion import draw_uniform_topologies
from mdtree_cli.trees.topology import canonical, canonical_trees, edge_list
from tests import oracle
from tests.formats.tree_oracle import random_parents

PRESET = load_preset("default")
KERNEL_TASKS = {
    "likelihood": lambda posterior, trees: posterior.log_likelihood(trees),
    "gradients": lambda posterior, trees: posterior.likelihood_gradients(trees),
    "match": lambda posterior, trees: posterior.match(*vars(trees).values()),
    "sweep": lambda posterior, trees: posterior.move(trees, 1, np.random.default_rng(0)),
}


def random_trees(rng, n_taxa, count=1, mean_length=0.1):
    parents = np.stack([random_parents(rng, n_taxa) for _ in range(count)])
    return canonical_trees(edge_list(parents), rng.exponential(mean_length, parents.shape))


def tree_from_prior(rng, n_taxa, mean_length=0.1):
    """A batch of one."""
    parents = draw_uniform_topologies(n_taxa, 1, rng)
    return parents, rng.exponential(mean_length, parents.shape)


def simulated(n_taxa, n_sites, seed=0, mean_length=0.1):
    rng = np.random.default_rng(seed)
    parents, lengths = random_trees(rng, n_taxa, 1, mean_length)
    return oracle.simulate(parents[0], lengths[0], n_sites, rng)


def every_topology(n_taxa):
    return canonical(np.array(oracle.all_topologies(n_taxa), np.int32))[0]


def posterior_of(states, model="JC", branch_prior="exp:10", data_type=DataType.DNA):
    site_types = np.full(states.shape[1], data_type.code, np.uint8)
    alignment = Alignment(oracle.names(len(states)), states.astype(np.uint32), site_types)
    return define_posterior(alignment, "data", ModelOptions(model, branch_prior), print)


def model_of(posterior, seed=0, noise=0.0, **settings):
    """An untrained model, with `noise` added to every weight."""
    points = principal_coordinates(embed_alignment(posterior.alignment, "onehot"))
    rng = np.random.default_rng(seed)
    model = MDTree(posterior, points, PRESET.model.model_copy(update=settings), rng)
    add_noise(model.parameters(), noise, rng)
    return model


def new_training(posterior, seed=1, **changes):
    """`changes` replaces training settings."""
    settings = PRESET.training.model_copy(update=changes)
    return Training(
        lambda rng: WakeSleep(model_of(posterior, rng.integers(2**32)), settings), settings, seed
    )


def run_training(training):
    with sharing_threads(1):
        training.run(Deadline(), lambda *_: None, lambda _: None)
    return training


def train(posterior, seed=1, **changes):
    return run_training(new_training(posterior, seed, **changes))


def add_noise(parameters, size, rng):
    with torch.no_grad():
        for parameter in parameters:
            parameter += torch.tensor(rng.normal(0, size, parameter.shape))
