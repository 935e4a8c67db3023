"""`evolution.team` on a GPU. A team is a row of the grid, and its members are thread blocks.

Sums are taken in a fixed order and read by every thread, so all get the very same number.

Members wait for each other, so a launch must have no more blocks than the card holds at once.
They do so at a *board*. Its first row counts their arrivals. Below that, each member has two rows
for its sums, and uses them by turns, since it may be one sum ahead of another.
"""

from typing import Any

import numba
import numpy as np
from numba import cuda

from mdtree_cli.arrays import Floats
from mdtree_cli.evolution.lanes import Lanes

SITES_PER_BLOCK = 256
GAVE_UP = 2.0**48
"""A member that waits in vain adds this to the arrivals, which ends all waiting."""
_MOST_POLLS = 2**26
"""Some tens of seconds."""
WARP = 32
"""The threads that can swap values without memory. It must divide the lanes."""


def shared_bytes(n_lanes: int) -> int:
    """The shared memory that a member needs: a row's number, and at most three sums a lane."""
    return (1 + 3 * n_lanes) * np.float64().nbytes


def own_trees(n_trees: int) -> range:
    return range(np.intp(cuda.blockIdx.y), n_trees, cuda.gridDim.y)


def own_blocks(first: int, stop: int) -> range:
    members = cuda.gridDim.x
    ahead = np.uint32(cuda.blockIdx.x + members - np.uint32(first) % np.uint32(members))
    return range(first + np.intp(ahead % np.uint32(members)), stop, members)


def synchronise() -> None:
    cuda.syncthreads()


def member_total(lanes: Lanes) -> float:
    return _add_up((np.float64(lanes),), None)[0]


def team_total(board: Floats, lanes: Lanes) -> float:
    return _add_up((np.float64(lanes),), board)[0]


def team_totals(board: Floats, a: Lanes, b: Lanes, c: Lanes) -> tuple[float, float, float]:
    return _add_up((np.float64(a), np.float64(b), np.float64(c)), board)


def _add_up(values: tuple[Any, ...], board: Floats | None) -> tuple[float, float, float]:
    """The sum of each value over the member's threads or, given a board, over the team's.

    With fewer than three values, the last sums are 0.
    """
    # Its size is given at launch, since numba-cuda links a fixed array again for each caller.
    shared, lane = cuda.shared.array(0, numba.float64), np.uint32(cuda.threadIdx.x)
    count, n_warps = len(values), SITES_PER_BLOCK // WARP
    cuda.syncthreads()
    for which in range(count):
        total = _warp_total(values[which])
        if lane % np.uint32(WARP) == 0:
            shared[1 + 3 * np.intp(lane // np.uint32(WARP)) + which] = total
    cuda.syncthreads()
    sums = _column_sums(shared, 1, range(n_warps), count)
    if board is None or cuda.gridDim.x == 1:
        return sums
    if lane == 0:
        shared[0] = _meet(sums, board)
    cuda.syncthreads()
    members = range(lane % np.uint32(WARP), cuda.gridDim.x, WARP)
    a, b, c = _column_sums(board, 3 * int(shared[0]), members, count)
    return _warp_total(a), _warp_total(b) if count > 1 else b, _warp_total(c) if count > 2 else c


def _warp_total(value: float) -> float:
    for level in range(5):
        if 1 << level < WARP:
            value += cuda.shfl_xor_sync(0xFFFFFFFF, value, 1 << level)
    return value


def _column_sums(table: Floats, first: int, rows: range, count: int) -> tuple[float, float, float]:
    """Of the first `count` columns of a table of three, which starts at the entry `first`."""
    a = b = c = 0.0
    for row in rows:
        a += float(table.flat[first + 3 * row])
        b += float(table.flat[first + 3 * row + 1]) if count > 1 else 0.0
        c += float(table.flat[first + 3 * row + 2]) if count > 2 else 0.0
    return a, b, c


def _meet(sums: tuple[float, float, float], board: Floats) -> int:
    """Post a member's sums, and wait for the others'. Returns the row where they all start."""
    members = cuda.gridDim.x
    meeting = int(cuda.atomic.add(board, (0, 0), 0.0) / members)
    first_row = 1 + (meeting & 1) * members
    own = first_row + cuda.blockIdx.x
    board[own, 0], board[own, 1], board[own, 2] = sums
    cuda.threadfence()
    arrivals, polls = cuda.atomic.add(board, (0, 0), 1.0) + 1, 0
    while arrivals < min((meeting + 1) * members, GAVE_UP):
        polls += 1
        arrivals = cuda.atomic.add(board, (0, 0), GAVE_UP if polls > _MOST_POLLS else 0.0)
    cuda.threadfence()
    return int(first_row)
