"""A run's networks: training them in its folder, and opening them again."""

from collections.abc import Callable
from functools import partial

import numpy as np

from mdtree_cli.deadline import Deadline
from mdtree_cli.evolution.posterior import Posterior
from mdtree_cli.inference.component import AnyComponent
from mdtree_cli.inference.fitted import Fitted
from mdtree_cli.inference.history import History, Round
from mdtree_cli.inference.recipe import Recipe
from mdtree_cli.inference.training import Training
from mdtree_cli.inference.trajectory_balance import TrajectoryBalance
from mdtree_cli.inference.variational import Variational
from mdtree_cli.inference.wake_sleep import WakeSleep
from mdtree_cli.networks.model import LogNormalMDTree, MDTree
from mdtree_cli.networks.phylogfn import PhyloGFN
from mdtree_cli.networks.torch_threads import sharing_threads
from mdtree_cli.runs.folder import Run, RunFolder, Trained


def train_run(
    folder: RunFolder,
    run: Run,
    threads: int,
    deadline: Deadline,
    show_round: Callable[[Round], None],
    posterior: Posterior,
) -> History:
    """Go on from the checkpoint, if there is one, and leave another after each round."""
    training = new_training(run, posterior)
    with sharing_threads(threads):
        if folder.holds_weights:
            stored = folder.read_trained()
            training.restore(stored.arrays, stored.history)
        folder.upgrade_record()
        training.run(deadline, partial(folder.save_checkpoint, run), show_round)
    return training.history


def open_fit(stored: Trained, posterior: Posterior | None = None) -> Fitted:
    """`posterior` is the run's own, on another device or in another precision."""
    training = new_training(stored.run, posterior or stored.run.posterior)
    training.restore(stored.arrays, stored.history)
    return training.fitted()


def new_training(run: Run, posterior: Posterior) -> Training:
    preset = run.record.preset

    def new_component(rng: np.random.Generator) -> AnyComponent:
        if preset.joining and preset.balance:
            network = PhyloGFN(posterior, preset.joining, rng)
            return Recipe(network, TrajectoryBalance(network, preset.balance), preset.training)
        if preset.variational:
            model = LogNormalMDTree(posterior, run.points, preset.model, rng)
            return Recipe(model, Variational(model, preset.variational, rng), preset.training)
        return WakeSleep(MDTree(posterior, run.points, preset.model, rng), preset.training)

    return Training(new_component, preset.training, run.record.seed)
