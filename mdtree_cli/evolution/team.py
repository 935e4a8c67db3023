"""The threads that work on one tree together: its *team*. On the CPU that is one thread.

The same kernels run on a GPU, where `gpu.lanes` and `gpu.team` replace this module and `lanes`.
A team there has several *members*, which share out the blocks of sites, and a member has a thread
for each lane. So a kernel keeps three rules:

- It reads a lane of another thread's (`element`) only with a `synchronise` on either side of
  the write.
- Its control flow depends on lanes only through the totals here, so all threads take one path.
- It allocates nothing.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import DTypeLike, NDArray

from mdtree_cli.arrays import Floats
from mdtree_cli.compiled import subkernel
from mdtree_cli.evolution.lanes import Lanes, total

Allocate: TypeAlias = Callable[[tuple[int, ...], DTypeLike], NDArray[Any]]
"""Zeros of a shape and type."""


class Memory(NamedTuple):
    """Where a kernel's working arrays come from."""

    own: Allocate
    """For each member."""
    shared: Allocate
    """For the whole team."""
    members: int


def new_board(memory: Memory) -> Floats:
    """Room for the members to add up their totals: see `gpu.team`."""
    return memory.shared((1 + 2 * memory.members, 3), float)


@subkernel
def own_trees(n_trees: int) -> range:
    """Those of a batch that fall to this team."""
    return range(n_trees)


@subkernel
def own_blocks(first: int, stop: int) -> range:
    """The blocks of sites that fall to this member. A block always falls to the same one."""
    return range(first, stop)


@subkernel
def synchronise() -> None:
    """Wait for the member's other threads."""


@subkernel
def team_total(board: Floats, lanes: Lanes) -> float:
    """The sum over all members' lanes, in float64."""
    summed: float = total(lanes)
    return summed


@subkernel
def team_totals(board: Floats, a: Lanes, b: Lanes, c: Lanes) -> tuple[float, float, float]:
    """Three such sums, for one wait."""
    return total(a), total(b), total(c)
