"""What the host launches. Each picks out its thread block's working memory, and calls a kernel.

Working arrays arrive with leading axes for the team and, unless the team shares them, the member.
"""

from collections.abc import Callable

from numba import cuda

from mdtree_cli.arrays import Ints
from mdtree_cli.evolution.engine import Batch
from mdtree_cli.evolution.four_states import Climber, climb
from mdtree_cli.evolution.gpu.common import common
from mdtree_cli.evolution.gradients import differentiate
from mdtree_cli.evolution.jumps import Jumper
from mdtree_cli.evolution.likelihood import prune
from mdtree_cli.evolution.local_moves import sweep
from mdtree_cli.evolution.matching import Itinerary, match
from mdtree_cli.evolution.parsimony import Fitch
from mdtree_cli.evolution.partials import Pruner
from mdtree_cli.evolution.patterns import SitePatterns
from mdtree_cli.evolution.process import Processes
from mdtree_cli.evolution.transitions import Transitions


def _prune(
    sites: SitePatterns, model: Processes, pruners: Pruner, stacks: Ints, batch: Batch
) -> None:
    own = cuda.blockIdx.y, cuda.blockIdx.x
    prune(sites, model, _own_pruner(pruners), common(stacks[own]), *batch)


def _climb(sites: SitePatterns, model: Processes, every: Climber, batch: Batch) -> None:
    own, (children, lengths, matrices, waiting, board) = (cuda.blockIdx.y, cuda.blockIdx.x), every
    climber = Climber(children[own], lengths[own], matrices[own], waiting[own], board[own[0]])
    climb(sites, model, climber, *batch)


def _differentiate(
    sites: SitePatterns, model: Processes, pruners: Pruner, routes: Ints, batch: Batch
) -> None:
    own = cuda.blockIdx.y, cuda.blockIdx.x
    differentiate(sites, model, _own_pruner(pruners), common(routes[own]), *batch)


def _match(
    sites: SitePatterns, model: Processes, pruners: Pruner, every: Itinerary, batch: Batch
) -> None:
    own = cuda.blockIdx.y, cuda.blockIdx.x
    itinerary = Itinerary(
        common(every.route[own]), common(every.is_due[own]), common(every.is_visited[own])
    )
    match(sites, model, _own_pruner(pruners), itinerary, *batch)


def _sweep(
    sites: SitePatterns, model: Processes, pruners: Pruner, every: Jumper, batch: Batch
) -> None:
    own = cuda.blockIdx.y, cuda.blockIdx.x
    below, above, on_edge, n_blocks, n_states = every.fitch
    fitch = Fitch(common(below[own]), common(above[own]), common(on_edge[own]), n_blocks, n_states)
    jumper = Jumper(
        every.sets,
        fitch,
        common(every.listed[own]),
        common(every.weights[own]),
        common(every.stream[own]),
    )
    sweep(sites, model, _own_pruner(pruners), jumper, *batch)


ENTRIES: dict[Callable[..., None], Callable[..., None]] = {
    prune: _prune,
    climb: _climb,
    differentiate: _differentiate,
    match: _match,
    sweep: _sweep,
}


def _own_pruner(every: Pruner) -> Pruner:
    team, own = cuda.blockIdx.y, (cuda.blockIdx.y, cuda.blockIdx.x)
    terms, flows, modes, work, term_rows, matrix_rows, n_modes = every.transitions
    return Pruner(
        ends=common(every.ends[own]),
        edges_at=common(every.edges_at[own]),
        lengths=common(every.lengths[own]),
        messages=every.messages[team],
        first_rows=common(every.first_rows[own]),
        sources=common(every.sources[own]),
        pending=common(every.pending[own]),
        exponents=common(every.exponents[own]),
        spectrum=every.spectrum[team],
        scores=every.scores[team],
        transitions=Transitions(
            common(terms[own]),
            common(flows[own]),
            common(modes[own]),
            common(work[own]),
            term_rows,
            matrix_rows,
            n_modes,
        ),
        board=every.board[team],
    )
