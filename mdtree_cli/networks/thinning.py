"""A replay cut down for training.

Nearly all of a decision's options are hopeless. A sample of their rows, weighted to stand for the
rest, gives about the same gradient for a fraction of the work.
"""

from dataclasses import replace

import numpy as np

from mdtree_cli.arrays import Bools, Floats, Ints
from mdtree_cli.compiled import kernel
from mdtree_cli.networks.decisions import Decisions
from mdtree_cli.networks.masking import Replay

_CLOSE_RIVAL = 0.01
"""A row is always kept if its weight is this share of a chosen rival's."""
_LEAST_CHANCE, _CHANCE_POWER = 0.02, 0.3
_EARLY_RANK, _MOST_FOR_OFFERS = 40, 2.0
"""A row that most trees are offered is kept too, if its taxon is early. Training moves those
fastest, and one that rose unseen would spoil a large share of the draws."""


def thinned_replay(
    made: Replay, row_weights: Floats, rng: np.random.Generator
) -> tuple[Replay, Floats]:
    """Returns it with the log of the chance that each row had of being kept."""
    table = made.decisions
    least_chosen = np.full(len(table.offsets) - 1, np.inf)
    np.minimum.at(least_chosen, made.choice_decision, row_weights[made.choice_row])
    visits = np.bincount(made.choice_decision, minlength=len(least_chosen)) / made.n_trees
    weakest, offers = _sum_up_rows(
        least_chosen, visits, table.option_rows, table.offsets, len(row_weights)
    )
    by_rivalry = (row_weights / weakest / _CLOSE_RIVAL) ** _CHANCE_POWER
    by_offers = offers * np.minimum((_EARLY_RANK / table.row_taxon) ** 2, _MOST_FOR_OFFERS)
    chances = np.maximum(by_rivalry, by_offers).clip(_LEAST_CHANCE, 1)
    is_kept = rng.random(len(chances)) < chances
    new_rows = (is_kept.cumsum() - 1).astype(np.int32)
    contexts, row_context = np.unique(table.row_context[is_kept], return_inverse=True)
    clades, parts = np.unique(table.contexts[contexts], return_inverse=True)
    thinned = Decisions(
        table.clades[clades],
        parts.reshape(-1, table.contexts.shape[1]),
        row_context,
        table.row_taxon[is_kept],
        table.row_level[is_kept],
        *_kept_options(table.option_rows, table.offsets, is_kept, new_rows),
    )
    chosen = new_rows[made.choice_row]
    return replace(made, decisions=thinned, choice_row=chosen), np.log(chances[is_kept])


@kernel
def _sum_up_rows(
    values: Floats, visits: Floats, option_rows: Ints, offsets: Ints, n_rows: int
) -> tuple[Floats, Floats]:
    """For each row, over the decisions that offer it: the least value, and the sum of visits."""
    least, offers = np.full(n_rows, np.inf), np.zeros(n_rows)
    for decision in range(len(offsets) - 1):
        for row in option_rows[offsets[decision] : offsets[decision + 1]]:
            least[row] = min(least[row], values[decision])
            offers[row] += visits[decision]
    return least, offers


@kernel
def _kept_options(
    option_rows: Ints, offsets: Ints, is_kept: Bools, new_rows: Ints
) -> tuple[Ints, Ints]:
    kept, new_offsets, count = np.empty_like(option_rows), np.zeros_like(offsets), 0
    for decision in range(len(offsets) - 1):
        for option in range(offsets[decision], offsets[decision + 1]):
            kept[count] = new_rows[option_rows[option]]
            count += is_kept[option_rows[option]]
        new_offsets[decision + 1] = count
    return kept[:count], new_offsets
