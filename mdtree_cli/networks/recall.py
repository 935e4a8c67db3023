"""A builder with recall of its earlier choices, for learning the topologies of a tree sample.

The builder sees only an edge's surroundings, so it cannot learn that two distant parts of a tree
change together. Here each choice that the sample has made, a taxon and the clade that it joins,
is *known*. It leaves a trace, and the sum of the traces so far shifts later known choices' logits.
"""

import numpy as np
import torch
from torch import Tensor, nn

from mdtree_cli.arrays import Arrays, Floats, Ints, Words, group_of, nested
from mdtree_cli.evolution.parsimony import StateSets
from mdtree_cli.networks.decisions import Decisions, Stage, draw_options, tabulate
from mdtree_cli.networks.inserter import Inserter
from mdtree_cli.networks.layers import GroupSum, as_array, export_weights, restore_weights
from mdtree_cli.networks.masking import Replay, insert_taxa
from mdtree_cli.networks.settings import ModelSettings
from mdtree_cli.networks.split_table import SplitTable
from mdtree_cli.networks.tree_model import seeded_weights
from mdtree_cli.trees.insertion import topologies_from_places
from mdtree_cli.trees.keys import distinct_topologies, row_keys

_FIRST_TRACE = 0.9


def choice_keys(table: Decisions) -> Words:
    """For each row: its taxon, and the clade below its edge."""
    clades = row_keys(table.clades)[table.contexts[table.row_context, 0]]
    return row_keys(np.stack([clades, table.row_taxon.astype(np.uint64)], axis=1))


class Recall(nn.Module):
    """Each weight has a row for each known choice, and a last one for all others, which stays 0."""

    def __init__(self, keys: Words, n_taxa: int, width: int) -> None:
        super().__init__()
        self.known = SplitTable(keys, np.zeros(len(keys)))
        traces = _FIRST_TRACE / n_taxa**0.5 * torch.randn(len(keys) - 1, width)
        self.traces = nn.Parameter(nn.functional.pad(traces, (0, 0, 0, 1)))
        self.readings = nn.Parameter(torch.zeros(len(keys), width))
        self.biases = nn.Parameter(torch.zeros(len(keys)))
        self.start = nn.Parameter(torch.zeros(width))

    def shifts(self, summed_traces: Tensor, decisions: Tensor, choices: Tensor) -> Tensor:
        """For each of some options, given by its decision and its known choice."""
        states = (summed_traces + self.start).tanh().index_select(0, decisions)
        readings = self.readings.index_select(0, choices)
        return (states * readings).sum(dim=1) + self.biases.index_select(0, choices)


class RecallScores:
    """log q of replayed topologies as a function of the recall, with the builder as it stands."""

    def __init__(self, inserter: Inserter, recall: Recall, made: Replay) -> None:
        table, self._recall = made.decisions, recall
        row_weights = inserter.builder.weights(inserter.order, table)
        row_choices, sizes = recall.known.rows(choice_keys(table)), np.diff(table.offsets)
        is_known = (row_choices < len(recall.biases) - 1)[table.option_rows]
        option_weights = row_weights[table.option_rows]
        self._others = torch.tensor(np.add.reduceat(option_weights * ~is_known, table.offsets[:-1]))
        options = np.flatnonzero(is_known)
        self._weights = torch.tensor(option_weights[options])
        self._decisions = torch.tensor(np.arange(len(sizes)).repeat(sizes)[options])
        self._choices = torch.tensor(row_choices[table.option_rows[options]])

        def by_tree(values: Ints) -> Ints:
            """With one taxon a step, each step lists every tree once."""
            return values.reshape(-1, made.n_trees).T.copy()

        self._made = torch.tensor(by_tree(made.choice_decision))
        self._made_choices = torch.tensor(by_tree(row_choices[made.choice_row]))
        self._log_made = torch.tensor(np.log(row_weights)[by_tree(made.choice_row)].sum(axis=1))
        self._examples = torch.tensor(np.unique(self._made, return_index=True)[1])
        """For each decision, a tree and step that faces it."""
        chosen = by_tree(made.choice_option)
        is_chosen_known = is_known[chosen]
        starts = np.append(0, is_chosen_known.sum(axis=1).cumsum())
        places = np.searchsorted(options, chosen[is_chosen_known])
        self._sum_made = GroupSum(places, starts, len(options), recall.start.device)

    def __call__(self) -> Tensor:
        recall, shape = self._recall, self._made.shape
        traces = recall.traces.index_select(0, self._made_choices.view(-1)).view(*shape, -1)
        earlier = (traces.cumsum(dim=1) - traces).flatten(0, 1).index_select(0, self._examples)
        shifts = recall.shifts(earlier, self._decisions, self._choices).double()
        totals = self._others.index_add(0, self._decisions, self._weights * shifts.exp())
        log_made = self._log_made + self._sum_made(shifts[:, None])[:, 0]
        return log_made - totals.log().index_select(0, self._made.view(-1)).view(shape).sum(dim=1)


class RecallingBuilder:
    """An exact q(topology). It inserts one taxon a step, in an order drawn once."""

    def __init__(
        self,
        guide: StateSets,
        points: Floats,
        settings: ModelSettings,
        width: int,
        rng: np.random.Generator,
    ) -> None:
        settings = settings.model_copy(update={"schedule": "sequential", "ordering": "input"})
        with seeded_weights(rng):
            self.inserter = Inserter(guide, points, settings)
        self.inserter.order, self._width = rng.permutation(len(points)), width
        self.know(np.empty(0, np.uint64), rng)

    def know(self, keys: Words, rng: np.random.Generator) -> None:
        """Start the recall afresh, with these `choice_keys`."""
        with seeded_weights(rng):
            listed = np.union1d(keys, SplitTable.constant(0).keys)
            self.recall = Recall(listed, len(self.inserter.order), self._width)

    def replay(self, parents: Ints) -> Replay:
        return self.inserter.builder.replay(self.inserter.guide, self.inserter.order, parents)

    @torch.no_grad()
    def log_prob(self, parents: Ints) -> Floats:
        topologies, which = distinct_topologies(parents)
        log_probs = [
            as_array(RecallScores(self.inserter, self.recall, self.replay(topologies[batch]))())
            for batch in self.inserter.builder.batches(len(topologies))
        ]
        return np.concatenate(log_probs)[which]

    def draw(self, n_trees: int, rng: np.random.Generator) -> Ints:
        places = np.zeros((n_trees, len(self.inserter.order)), np.int32)
        for batch in self.inserter.builder.batches(n_trees):
            self._insert(places[batch], rng)
        return topologies_from_places(places, self.inserter.order)

    @torch.no_grad()
    def _insert(self, places: Ints, rng: np.random.Generator) -> None:
        inserter, recall = self.inserter, self.recall
        summed = torch.zeros(len(places), self._width)

        def choose(stage: Stage, _: Ints, decisions: Ints, __: Ints) -> Ints:
            table, faced = tabulate([stage]), decisions[:, 0]
            choices = recall.known.rows(choice_keys(table))[table.option_rows]
            options = np.flatnonzero(choices < len(recall.biases) - 1)
            owners = np.searchsorted(table.offsets, options, "right") - 1
            states = summed[np.unique(faced, return_index=True)[1]]
            shifts = recall.shifts(states, torch.tensor(owners), torch.tensor(choices[options]))
            weights = inserter.builder.weights(inserter.order, table)[table.option_rows]
            weights[options] *= as_array(shifts.double().exp())
            every = np.arange(len(weights), dtype=np.int32)
            positions = draw_options(weights, every, table.offsets, faced, rng.random(len(faced)))[
                0
            ]
            summed.add_(recall.traces[choices[table.offsets[faced] + positions]])
            return positions[:, None]

        insert_taxa(
            inserter.guide.in_order(inserter.order), inserter.builder.blocks, places, choose
        )

    def export(self) -> Arrays:
        parts = {"inserter": export_weights(self.inserter), "recall": export_weights(self.recall)}
        return nested(parts) | {"order": self.inserter.order, "known": self.recall.known.keys}

    def restore(self, arrays: Arrays) -> None:
        self.inserter.order = arrays["order"]
        self.know(arrays["known"], np.random.default_rng(0))
        restore_weights(self.inserter, group_of(arrays, "inserter"))
        restore_weights(self.recall, group_of(arrays, "recall"))
