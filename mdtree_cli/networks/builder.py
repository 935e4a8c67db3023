"""The tree builder: q(topology), for a given order of the taxa."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from mdtree_cli.arrays import Floats, Ints
from mdtree_cli.evolution.parsimony import StateSets
from mdtree_cli.networks.decisions import STEP_LEVELS, Decisions, Stage, draw_options, tabulate
from mdtree_cli.networks.layers import GroupSum, as_array, as_tensor, quiet_linear, time_encoding
from mdtree_cli.networks.masking import Replay, insert_taxa, recorded, replay, unmasking_blocks
from mdtree_cli.networks.settings import ModelSettings
from mdtree_cli.trees.insertion import places_from_topologies, topologies_from_places
from mdtree_cli.trees.keys import distinct_topologies, row_keys

STEP_COSTS = 5 * np.log1p(STEP_LEVELS / 2)
"""What extra Fitch steps take from an untrained logit. It is concave, to keep tails heavy."""
_BIASES_PER_TAXON = 512
_BIAS_GAIN, _EARLY_BIAS_GAIN = 2.5, 30.0
"""Adam moves all weights by about as much, and a bias has to work alone. The first taxa's biases
are fastest: they have few options, on which parsimony can be far out."""
_LEARNED_BOUND = 8.0
"""The network's reach, so that it cannot raise a hopeless option that training never showed it."""
_LOGIT_BOUND = 40.0
"""Keeps every option possible, and every sum of weights finite in float32."""
_OPTIONS_AT_ONCE = 8_000_000


@dataclass(frozen=True)
class Rows:
    """A table of decisions, as the network reads it."""

    sum_clades: GroupSum
    clade_scales: Tensor
    sum_contexts: GroupSum
    pairs: Tensor
    steps: tuple[Tensor, Tensor] | None
    """Each row's taxon, and the cost of its extra Fitch steps."""
    biases: tuple[Tensor, Tensor] | None
    """Each row's two biases, and their gain."""


@dataclass(frozen=True)
class Taxa:
    """The network's view of each taxon, by rank."""

    features: Tensor
    queries: Tensor
    trust: Tensor | None
    """How far each taxon's insertion follows parsimony."""


class Builder(nn.Module):
    """An option's logit is query(taxon) . key(context) + biases - trust(taxon) * cost(steps)."""

    embeddings: Tensor
    times: Tensor

    def __init__(self, features: Floats, settings: ModelSettings, batch_scale: float) -> None:
        super().__init__()
        # Options are listed in the CPU's memory, so a large GPU allows no more of them.
        self._options_at_once = int(_OPTIONS_AT_ONCE * min(batch_scale, 1))
        n_taxa, width = len(features), settings.builder_width
        self.blocks = unmasking_blocks(n_taxa, settings.schedule, settings.steps)
        self.n_heads = settings.attention_heads
        unmasked = [3] * 3 + [block.stop for block in self.blocks for _ in block]
        self.register_buffer("embeddings", torch.tensor(features).float(), persistent=False)
        self.register_buffer("times", torch.tensor(unmasked) / n_taxa, persistent=False)
        self.read = nn.Linear(features.shape[1], width)
        self.identity = nn.Parameter(0.5 * torch.randn(n_taxa, width))
        self.attention = nn.Linear(width, 3 * width) if settings.attention else None
        self.query = quiet_linear(width, width)
        self.trust = quiet_linear(width, 1) if settings.parsimony else None
        self.base_trust = nn.Parameter(torch.ones(()), requires_grad=settings.parsimony)
        self.roles = nn.Linear(width, 4 * width)
        self.biases = nn.Parameter(
            torch.zeros(_BIASES_PER_TAXON * n_taxa * settings.biases), requires_grad=settings.biases
        )

    def read_taxa(self, order: Ints) -> Taxa:
        features = (self.read(self.embeddings) + self.identity)[as_tensor(order, self.times)]
        hidden = features + 0.3 * time_encoding(self.times, features.shape[1])
        if self.attention is not None:
            # Under this mask, one call does every step's attention over the taxa unmasked by then.
            visible = self.times[None, :] <= self.times[:, None]
            heads = (
                self.attention(hidden).view(len(hidden), 3, self.n_heads, -1).permute(1, 2, 0, 3)
            )
            query, key, value = heads.unbind()
            heard = nn.functional.scaled_dot_product_attention(query, key, value, visible)
            hidden = hidden + heard.transpose(0, 1).flatten(1)
        trust = self.base_trust + 0.1 * self.trust(hidden)[:, 0] if self.trust else None
        return Taxa(features, self.query(hidden), trust)

    def prepare(self, table: Decisions) -> Rows:
        n_taxa, like = len(self.times), self.times
        clades, members = np.unpackbits(table.clades.view(np.uint8), 1, bitorder="little").nonzero()
        sizes = np.bincount(clades, minlength=len(table.clades))
        by_role = 4 * table.contexts + np.arange(4)
        costs = STEP_COSTS[table.row_level]
        return Rows(
            sum_clades=GroupSum(members, np.append(0, sizes.cumsum()), n_taxa, like.device),
            clade_scales=as_tensor(np.maximum(sizes, 1)[:, None] ** -0.5, like),
            sum_contexts=GroupSum(
                by_role.ravel(), 4 * np.arange(len(by_role) + 1), 4 * len(sizes), like.device
            ),
            pairs=as_tensor(table.row_context * n_taxa + table.row_taxon, like),
            steps=(as_tensor(table.row_taxon, like), as_tensor(costs, like))
            if self.trust
            else None,
            biases=self._find_biases(table) if len(self.biases) else None,
        )

    def _find_biases(self, table: Decisions) -> tuple[Tensor, Tensor]:
        """A taxon has one for the clade below an edge and one for its whole context, by hash."""
        clade_keys = row_keys(table.clades)
        slots = np.stack([clade_keys[table.contexts[:, 0]], row_keys(clade_keys[table.contexts])])
        slots = (slots % np.uint64(_BIASES_PER_TAXON)).astype(np.int64)
        places = slots[:, table.row_context] + _BIASES_PER_TAXON * table.row_taxon
        gains = _BIAS_GAIN + _EARLY_BIAS_GAIN / table.row_taxon
        return as_tensor(places.ravel(), self.times), as_tensor(gains, self.times)

    def logits(self, taxa: Taxa, rows: Rows) -> Tensor:
        clades = (rows.sum_clades(taxa.features) * rows.clade_scales).relu()
        keys = rows.sum_contexts(self.roles(clades).view(-1, clades.shape[1])).relu()
        learned = (keys @ taxa.queries.T).view(-1).index_select(0, rows.pairs)
        if not rows.steps:  # The network is on its own, and must neither saturate nor lurch.
            learned = learned / keys.shape[1] ** 0.5
        bound = _LEARNED_BOUND if rows.steps else _LOGIT_BOUND
        logits: Tensor = bound * (learned / bound).tanh()
        if rows.biases:
            places, gains = rows.biases
            logits = logits + gains * self.biases.index_select(0, places).view(2, -1).sum(dim=0)
        if rows.steps and taxa.trust is not None:
            row_taxa, costs = rows.steps
            logits = logits - taxa.trust.index_select(0, row_taxa) * costs
        return logits.clamp(-_LOGIT_BOUND, _LOGIT_BOUND)

    def replay(self, sets: StateSets, order: Ints, parents: Ints) -> Replay:
        return replay(sets.in_order(order), self.blocks, places_from_topologies(parents, order))

    @torch.no_grad()
    def draw(
        self, sets: StateSets, order: Ints, n_trees: int, rng: np.random.Generator
    ) -> tuple[Ints, Floats]:
        """Canonical topologies, and their log probabilities."""
        taxa, ranked_sets = self.read_taxa(order), sets.in_order(order)
        places, log_probs = np.zeros((n_trees, len(order)), np.int32), np.zeros(n_trees)

        def choose(stage: Stage, trees: Ints, decisions: Ints, _: Ints) -> Ints:
            positions, probabilities = self._choose(taxa, stage, decisions, rng)
            log_probs[batch][trees] += np.log(probabilities).sum(axis=1)
            return positions

        for batch in self.batches(n_trees):
            insert_taxa(ranked_sets, self.blocks, places[batch], choose)
        return topologies_from_places(places, order), log_probs

    @torch.no_grad()
    def draw_recorded(
        self, sets: StateSets, order: Ints, taxa: Taxa, n_trees: int, rng: np.random.Generator
    ) -> tuple[Ints, Replay]:
        """A few topologies with the decisions that made them, which saves replaying those."""
        places = np.zeros((n_trees, len(order)), np.int32)
        made = recorded(
            sets.in_order(order),
            self.blocks,
            places,
            lambda stage, _, decisions, __: self._choose(taxa, stage, decisions, rng)[0],
        )
        return topologies_from_places(places, order), made

    def _choose(
        self, taxa: Taxa, stage: Stage, decisions: Ints, rng: np.random.Generator
    ) -> tuple[Ints, Floats]:
        table, uniforms = tabulate([stage]), rng.random(decisions.size)
        positions, probabilities = draw_options(
            self._weights(taxa, table),
            table.option_rows,
            table.offsets,
            decisions.ravel(),
            uniforms,
        )
        return positions.reshape(decisions.shape), probabilities.reshape(decisions.shape)

    @torch.no_grad()
    def log_prob(self, sets: StateSets, order: Ints, parents: Ints) -> Floats:
        topologies, which = distinct_topologies(parents)
        taxa, log_probs = self.read_taxa(order), np.empty(len(topologies))
        for batch in self.batches(len(topologies)):
            made = self.replay(sets, order, topologies[batch])
            table = made.decisions
            weights = self._weights(taxa, table)
            totals = np.add.reduceat(weights[table.option_rows], table.offsets[:-1])
            choices = np.log(weights[made.choice_row] / totals[made.choice_decision])
            log_probs[batch] = np.bincount(made.choice_tree, choices)
        return log_probs[which]

    @torch.no_grad()
    def weights(self, order: Ints, table: Decisions) -> Floats:
        """The exponential of each row's logit."""
        return self._weights(self.read_taxa(order), table)

    def _weights(self, taxa: Taxa, table: Decisions) -> Floats:
        return as_array(self.logits(taxa, self.prepare(table)).double().exp())

    def batches(self, n_trees: int) -> Iterator[slice]:
        size = max(1, self._options_at_once // len(self.times) ** 2)
        return (slice(start, start + size) for start in range(0, n_trees, size))
