"""PhyloGFN: a tree by joins, each chosen by a transformer over the forest's partial likelihoods.

A tree has many trajectories, so q has no exact density. A draw's trajectory stands in, with
P_F / P_B, and a given tree gets one from P_B. Weights then stay exact on the larger space.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from mdtree_cli.arrays import Floats, Ints
from mdtree_cli.evolution.posterior import Posterior, Trees
from mdtree_cli.networks.edge_lengths import Bins, Mixture, draw_classes
from mdtree_cli.networks.layers import as_array, as_tensor, quiet_linear
from mdtree_cli.networks.partial_features import PartialFeatures
from mdtree_cli.networks.settings import JoiningSettings
from mdtree_cli.networks.tree_model import TreeModel, seeded_weights
from mdtree_cli.trees.joining import Trajectories, taken_apart

_VALUES_AT_ONCE = 4_000_000
_LOGIT_BOUND = 30.0


class _Block(nn.Module):
    """A transformer layer. It has no positions, so the trees' order cannot matter."""

    def __init__(self, width: int, n_heads: int) -> None:
        super().__init__()
        self._n_heads = n_heads
        self.ask = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.hear = nn.Linear(width, width)
        self.think = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(self, tokens: Tensor, is_there: Tensor) -> Tensor:
        heads = self.ask(tokens).unflatten(2, (3, self._n_heads, -1)).permute(2, 0, 3, 1, 4)
        query, key, value = heads.unbind()
        mask = is_there[:, None, None]
        heard = nn.functional.scaled_dot_product_attention(query, key, value, mask)
        tokens = tokens + self.hear(heard.transpose(1, 2).flatten(2))
        return torch.add(tokens, self.think(tokens))


class Policy(nn.Module):
    """The forward policy, on a batch of forests."""

    def __init__(self, settings: JoiningSettings, n_outputs: int) -> None:
        super().__init__()
        width = settings.width
        self.summary = nn.Parameter(torch.randn(width))
        self.blocks = nn.ModuleList(
            _Block(width, settings.attention_heads) for _ in range(settings.layers)
        )
        self.norm = nn.LayerNorm(width)
        self.pairing = nn.Linear(width, width + 1)
        self.pairing_weights = quiet_linear(width, width)
        self.edges = nn.Sequential(
            nn.Linear(3 * width + 1, 2 * width), nn.ReLU(), quiet_linear(2 * width, n_outputs)
        )

    def read(self, trees: Tensor, is_there: Tensor) -> tuple[Tensor, Tensor]:
        """(forests, places, width) -> the same, and a summary of each forest."""
        tokens = torch.cat([self.summary.expand(len(trees), 1, -1), trees], dim=1)
        is_there = nn.functional.pad(is_there, (1, 0), value=True)
        for block in self.blocks:
            tokens = block(tokens, is_there)
        tokens = self.norm(tokens)
        return tokens[:, 1:], tokens[:, 0]

    def pair_logits(self, trees: Tensor, summary: Tensor, is_there: Tensor) -> Tensor:
        """(forests, places * places). A pair is listed once, with its lower place first."""
        vectors, own = self.pairing(trees).split([trees.shape[2], 1], dim=2)
        logits = (vectors * self.pairing_weights(summary)[:, None]) @ vectors.mT + own + own.mT
        logits = _LOGIT_BOUND * (logits / _LOGIT_BOUND).tanh()
        is_pair = (is_there[:, :, None] & is_there[:, None]).triu(1)
        masked: Tensor = logits.masked_fill(~is_pair, -torch.inf).flatten(1)
        return masked

    def edge_outputs(self, pairs: Tensor, summary: Tensor, is_last: Tensor) -> Tensor:
        """(forests, 2, width) -> (forests, 2, outputs). In the last step they share one edge."""
        context = torch.cat([summary, is_last[:, None]], dim=1)[:, None].expand(-1, 2, -1)
        outputs = self.edges(torch.cat([pairs, pairs.flip(1), context], dim=2))
        return torch.where(is_last[:, None, None] > 0, outputs.mean(dim=1, keepdim=True), outputs)


class PhyloGFN(TreeModel):
    has_exact_topologies = False

    def __init__(
        self, posterior: Posterior, settings: JoiningSettings, rng: np.random.Generator
    ) -> None:
        super().__init__(posterior, rng)
        is_binned = settings.lengths == "bins"
        self._lengths = (
            Bins(settings.bins, settings.bin_width) if is_binned else Mixture(settings.components)
        )
        with seeded_weights(rng):
            self.features = PartialFeatures(posterior.alignment, settings.patterns, settings.width)
            self.policy = Policy(settings, self._lengths.n_outputs)
        self.to(posterior.device.name)
        per_taxon = posterior.n_taxa * settings.width + self.features.tips[0].numel()
        self._batch = posterior.device.batch_scale * _VALUES_AT_ONCE / posterior.n_taxa / per_taxon

    def draw(self, n_trees: int, rng: np.random.Generator) -> tuple[Trees, Floats, Floats]:
        drawn = [self.roll_out(len(batch), 0.0, rng) for batch in self._batches(n_trees)]
        trajectories = Trajectories.join([each for each, _ in drawn])
        log_probs = np.concatenate([each for _, each in drawn]) - trajectories.log_prob_backward()
        trees, added = self.with_parameters(*trajectories.trees(), rng)
        return trees, np.zeros(n_trees), log_probs + added

    def log_prob_topologies(self, parents: Ints) -> Floats:
        return np.zeros(len(parents))

    @torch.no_grad()
    def log_prob_completions(self, trees: Trees, rng: np.random.Generator) -> Floats:
        lengths, log_probs = self.without_parameters(trees)
        for batch in self._batches(len(trees)):
            trajectories = taken_apart(trees.parents[batch], lengths[batch], rng)
            log_probs[batch] += as_array(self.log_prob_forward(trajectories))
            log_probs[batch] -= trajectories.log_prob_backward()
        return log_probs

    @torch.no_grad()
    def roll_out(
        self, n_trees: int, epsilon: float, rng: np.random.Generator
    ) -> tuple[Trajectories, Floats]:
        """Trajectories with their log P_F. A share `epsilon` of the joins is of any pair."""
        n_taxa, tips = self.posterior.n_taxa, self.features.tips
        joined, lengths = (
            np.empty((n_trees, n_taxa - 1, 2), int),
            np.empty((n_trees, n_taxa - 1, 2)),
        )
        partials = tips.new_empty(n_trees, 2 * n_taxa - 2, *tips.shape[1:])
        partials[:, :n_taxa] = tips
        forest = self.features(tips).expand(n_trees, -1, -1)
        tops = torch.arange(n_taxa, device=tips.device).expand(n_trees, -1)
        rows, log_probs = (
            torch.arange(n_trees, device=tips.device)[:, None],
            tips.new_zeros(n_trees),
        )
        for step, size in enumerate(range(n_taxa, 1, -1)):
            is_there = torch.ones_like(tops, dtype=torch.bool)
            trees, summary = self.policy.read(forest, is_there)
            logits = self.policy.pair_logits(trees, summary, is_there)
            explores = as_tensor(rng.random((n_trees, 1)) < epsilon, logits)
            chosen = draw_classes(logits.masked_fill(explores & logits.isfinite(), 0), rng)[:, None]
            places = torch.cat([chosen // size, chosen % size], dim=1)
            is_last = summary.new_full((n_trees,), size == 2)
            outputs = self.policy.edge_outputs(trees[rows, places], summary, is_last)
            drawn = self._lengths.draw(outputs, rng)
            lengths[:, step] = drawn[:, :1] if size == 2 else drawn
            new_lengths, nodes = as_tensor(lengths[:, step], outputs), tops[rows, places]
            joined[:, step] = as_array(nodes)
            densities = self._lengths.log_prob(outputs, new_lengths)
            log_probs += logits.log_softmax(1).gather(1, chosen)[:, 0]
            log_probs += densities[:, 0] if size == 2 else densities.sum(dim=1)
            if size > 2:
                new = partials[:, n_taxa + step] = self.features.joined(
                    partials[rows, nodes], new_lengths
                )
                kept = is_there.scatter(1, places, False)
                forest = forest[kept].view(n_trees, size - 2, -1)
                forest = torch.cat([forest, self.features(new)[:, None]], dim=1)
                tops = nn.functional.pad(tops[kept].view(n_trees, -1), (0, 1), value=n_taxa + step)
        return Trajectories(joined, lengths), as_array(log_probs.double())

    def log_prob_forward(self, trajectories: Trajectories) -> Tensor:
        """log P_F, with all steps in one pass."""
        like, (n_trees, n_steps, _) = self.features.tips, trajectories.joined.shape
        joined, lengths = (as_tensor(field, like) for field in trajectories)
        nodes = self.features.of_every_node(joined, lengths).flatten(0, 1)
        forests = trajectories.forests()
        tops = np.argsort(~forests, axis=2, kind="stable")[..., : n_steps + 1]
        tops += 2 * n_steps * np.arange(n_trees)[:, None, None]
        places = np.take_along_axis(forests.cumsum(axis=2) - 1, trajectories.joined, axis=2)
        sizes, log_probs = n_steps + 1 - np.arange(n_steps), like.new_zeros(n_trees)
        # Forests shrink, so the steps go in a few groups, each padded to its own largest.
        for steps in np.array_split(np.arange(n_steps), 1 + n_steps // 8):
            size, pairs = sizes[steps[0]], places[:, steps].reshape(-1, 2)
            own_sizes = np.tile(sizes[steps], n_trees)
            is_there = as_tensor(np.arange(size) < own_sizes[:, None], like)
            forest = nodes.index_select(0, as_tensor(tops[:, steps, :size].ravel(), like))
            trees, summary = self.policy.read(forest.view(len(pairs), size, -1), is_there)
            chosen = as_tensor(pairs.min(axis=1) * size + pairs.max(axis=1), like)[:, None]
            logits = self.policy.pair_logits(trees, summary, is_there)
            ends = trees.gather(1, as_tensor(pairs, like)[..., None].expand(-1, -1, trees.shape[2]))
            is_last = as_tensor((own_sizes == 2).astype(float), like)
            outputs = self.policy.edge_outputs(ends, summary, is_last)
            densities = self._lengths.log_prob(
                outputs, lengths[:, steps[0] : steps[-1] + 1].flatten(0, 1)
            )
            by_step = logits.log_softmax(1).gather(1, chosen)[:, 0]
            by_step = by_step + densities[:, 0] + (1 - is_last) * densities[:, 1]
            log_probs = log_probs + by_step.view(n_trees, -1).sum(dim=1)
        return log_probs

    def _batches(self, n_trees: int) -> Iterator[Ints]:
        yield from np.array_split(np.arange(n_trees), -(-n_trees // max(1, int(self._batch))))
