"""A change of coordinates that straightens the ridge between +I and +G.

Many invariant sites and a mild gamma fit almost as well as few and a steep one. So the posterior
of the two is a long curved ridge, often with a low shelf at one end, which no Gaussian covers.
In *straight* coordinates, each such pair is close to a standard normal.
"""

from dataclasses import dataclass

import numpy as np

from mdtree_cli.arrays import Floats, Ints

KNOTS = np.concatenate([[-1e6], np.linspace(-4, 4, 161), [1e6]])


@dataclass(frozen=True)
class Ridges:
    pairs: Ints
    """(ridges, 2): the coordinates of an invariant share, and of its gamma shape."""
    curves: Floats
    """(ridges, 3, knots): the share, and the shape's mean and deviation, along `KNOTS`."""

    @staticmethod
    def none() -> "Ridges":
        return Ridges(np.empty((0, 2), np.int64), np.empty((0, 3, len(KNOTS))))

    def bend(self, straight: Floats) -> Floats:
        """(batch, coordinates): from straight coordinates to the model's."""
        bent = straight.copy()
        for (share, shape), curves in zip(self.pairs, self.curves, strict=True):
            bent[:, share], mean, spread = (np.interp(straight[:, share], KNOTS, x) for x in curves)
            bent[:, shape] = mean + spread * straight[:, shape]
        return bent

    def straighten(self, bent: Floats) -> Floats:
        straight = bent.copy()
        for (share, shape), (shares, *rest) in zip(self.pairs, self.curves, strict=True):
            along = (KNOTS, *rest)
            straight[:, share], mean, spread = (np.interp(bent[:, share], shares, x) for x in along)
            straight[:, shape] = (bent[:, shape] - mean) / spread
        return straight

    def log_jacobian(self, bent: Floats) -> Floats:
        """Of `bend`, at the points that it gives."""
        total = np.zeros(len(bent))
        for (share, _), (shares, _, spreads) in zip(self.pairs, self.curves, strict=True):
            slopes = np.diff(shares) / np.diff(KNOTS)
            slope = slopes[np.searchsorted(shares[1:-1], bent[:, share])]
            total += np.log(slope * np.interp(bent[:, share], shares, spreads))
        return total
