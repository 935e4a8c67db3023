"""What a fit leaves for sampling and scoring."""

from dataclasses import dataclass

from mdtree_cli.evolution.posterior import Posterior, Trees
from mdtree_cli.inference.chains import KernelSchedule
from mdtree_cli.inference.draws import Mixture


@dataclass(frozen=True)
class Fitted:
    """The frozen proposal, and the states of the chains of all replicates."""

    mixture: Mixture
    chains: Trees
    schedule: KernelSchedule

    @property
    def posterior(self) -> Posterior:
        return self.mixture.posterior
