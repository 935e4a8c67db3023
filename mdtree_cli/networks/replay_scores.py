"""log q of replayed topologies, as a function of the builder's weights."""

import numpy as np
from torch import Tensor

from mdtree_cli.networks.builder import Builder, Taxa
from mdtree_cli.networks.layers import GroupSum
from mdtree_cli.networks.masking import Replay


class ReplayScores:
    def __init__(self, builder: Builder, made: Replay) -> None:
        self._builder, device = builder, builder.times.device
        table, n_rows = made.decisions, len(made.decisions.row_level)
        self._rows = builder.prepare(table)
        self._sum_options = GroupSum(table.option_rows, table.offsets, n_rows, device)
        by_tree = np.argsort(made.choice_tree, kind="stable")
        starts = np.append(0, np.bincount(made.choice_tree).cumsum())
        self._sum_choices = GroupSum(made.choice_row[by_tree], starts, n_rows, device)
        self.sum_decisions = GroupSum(
            made.choice_decision[by_tree], starts, len(table.offsets) - 1, device
        )
        """Over each tree's decisions."""

    def __call__(self, taxa: Taxa, offsets: Tensor | float = 0.0) -> tuple[Tensor, Tensor]:
        """Columns of each decision's log normaliser, and of each tree's log q.

        `offsets` raise each row's logit in the normalisers alone.
        """
        logits = self._builder.logits(taxa, self._rows)[:, None]
        log_totals = self._sum_options((logits + offsets).exp()).log()
        return log_totals, self._sum_choices(logits) - self.sum_decisions(log_totals)
