"""Running a kernel on a batch of trees, on a card."""

from functools import cached_property
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from mdtree_cli.arrays import map_arrays
from mdtree_cli.deadline import pieces
from mdtree_cli.errors import DeviceError
from mdtree_cli.evolution.engine import Batch, Engine, Job, NewMemory, working_bytes
from mdtree_cli.evolution.gpu.lanes import Word
from mdtree_cli.evolution.gpu.team import GAVE_UP, shared_bytes
from mdtree_cli.evolution.gpu.twins import Variant
from mdtree_cli.evolution.parsimony import StateSets
from mdtree_cli.evolution.patterns import SitePatterns, in_blocks, out_of_blocks
from mdtree_cli.evolution.process import Processes
from mdtree_cli.evolution.team import Memory

if TYPE_CHECKING:
    from mdtree_cli.evolution.gpu.card import Card

_LEAST_TEAMS = 8
"""A replicate has at least this many chains, and on large data they should fill the card."""
_LEAST_BLOCKS_EACH = 3
"""With fewer blocks of sites than this, a member would mostly wait for the others."""


class CardEngine(Engine):
    """Teams take the trees by turns, so a batch of any size needs the same working memory."""

    def __init__(self, card: "Card", sites: SitePatterns, guide: StateSets) -> None:
        super().__init__(sites, guide)
        self._card, self._twins = card, card.twins(Variant.suited_to(sites))
        self._sites = in_blocks(out_of_blocks(sites), card.n_lanes)
        self._guide = guide.regrouped(Word, card.n_lanes)
        most = min(len(self._sites.weights) // _LEAST_BLOCKS_EACH, card.most_blocks // _LEAST_TEAMS)
        blocks_each = -(-len(self._sites.weights) // max(1, most))
        self.members = -(-len(self._sites.weights) // blocks_each)
        """It decides how sums are rounded, so it depends on neither the batch nor free memory."""
        self._working: dict[NewMemory, Any] = {}

    @cached_property
    def teams(self) -> int:
        """As many as the card runs at once, and has room for."""
        needed = working_bytes(self._sites, self._guide, self.members)
        room = int(self._card.memory_allowed() // needed)
        return max(1, min(self._card.most_blocks // self.members, room))

    def run(self, job: Job, model: Processes, given: Batch, found: Batch) -> None:
        with self._card.reserved():
            for trees in pieces(slice(0, len(given[0]))):
                self._launch(
                    job, model.for_trees(trees), *map_arrays(itemgetter(trees), (given, found))
                )

    def _launch(self, job: Job, model: Processes, given: Batch, found: Batch) -> None:
        card, (sites, guide) = self._card, self._on_card
        for new in job.memory:
            if new not in self._working:
                self._working[new] = new(self._sites, guide, self._memory)
        working = [self._working[new] for new in job.memory]
        (model, given), (results, fetch) = card.placed((model, given))[0], card.placed(found)
        grid = self.members, min(self.teams, given[0].shape[0])
        shape = grid, card.n_lanes, card.stream, shared_bytes(card.n_lanes)
        self._twins.launcher(job.kernel)[shape](sites, model, *working, (*given, *results))
        fetch()
        if self.members > 1 and card.fetched(working[0].board)[:, 0, 0].max() >= GAVE_UP:
            raise DeviceError("its thread blocks do not all run at once; is it shared?")

    @cached_property
    def _on_card(self) -> tuple[SitePatterns, StateSets]:
        data: tuple[SitePatterns, StateSets] = self._card.placed((self._sites, self._guide))[0]
        return data

    @property
    def _memory(self) -> Memory:
        zeros, teams = self._card.zeros, self.teams
        return Memory(
            own=lambda shape, dtype: zeros((teams, self.members, *shape), dtype),
            shared=lambda shape, dtype: zeros((teams, *shape), dtype),
            members=self.members,
        )
