"""Each cluster's block H_g = Q_g Q_g' of the hat matrix, for an orthonormal whitened design Q."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.verdict.inference.exchangeable import Clusters

# Up to this bound on its eigenvalues, (I - H_g)^(-1/2) is a binomial series, cut at the tolerance.
_MAX_SERIES_EIGENVALUE = 0.6
_SERIES_TOLERANCE = 2e-3
_MIN_SERIES_BATCH = 20
# An eigenvalue of I - H_g below this is 0, as where each cluster has a fixed effect.
_SINGULAR_TOLERANCE = 1e-3


class _InverseRoot(NamedTuple):
    """(I - H_g)^(-1/2): I + V diag(f) V' for the clusters `indices`, and otherwise a series."""

    indices: Ints
    vectors: Floats
    factors: Floats
    series_degree: int


@dataclass(frozen=True, eq=False)
class HatBlocks:
    """The blocks of G clusters of similar size."""

    rows: Ints
    """Shape (G, size); -1 is padding."""
    bases: tuple[Floats, ...]
    """Q_g in groups of columns, each of shape (G, size, any)."""
    matrices: Floats | None
    """H_g, shape (G, size, size); None where that is larger than Q_g."""

    def add_columns(self, records: Floats) -> HatBlocks:
        """Return the blocks of the design with further orthonormal columns, from `pad_records`."""
        q = records[self.rows]
        matrices = None if self.matrices is None else self.matrices + q @ q.mT
        return HatBlocks(self.rows, (*self.bases, q), matrices)

    def multiply_columns(self, d: Floats) -> Floats:
        """Return H_g D_g, for `d` of shape (G, size, q)."""
        if self.matrices is not None:
            return self.matrices @ d
        return np.sum([q @ (q.mT @ d) for q in self.bases], axis=0)

    def adjust_columns(self, d: Floats) -> Floats:
        """Return (I - H_g)^(-1/2) D_g, for `d` of shape (G, size, q)."""
        indices, vectors, factors, series_degree = self._inverse_root
        adjusted = d.copy()
        for degree in range(series_degree, 0, -1):  # Horner's rule
            adjusted = self.multiply_columns(adjusted)
            adjusted *= 1 - 0.5 / degree
            adjusted += d
        adjusted[indices] = d[indices] + vectors @ (factors[..., None] * (vectors.mT @ d[indices]))
        return adjusted

    @cached_property
    def _inverse_root(self) -> _InverseRoot:
        # The trace and the Frobenius norm both bound the eigenvalues.
        if self.matrices is None:
            bounds = np.sum([np.einsum("gip,gip->g", q, q) for q in self.bases], axis=0)
        else:
            bounds = np.sqrt(np.einsum("gij,gij->g", self.matrices, self.matrices))
        has_series = bounds < _MAX_SERIES_EIGENVALUE
        has_series &= has_series.sum() >= _MIN_SERIES_BATCH
        indices, bound = np.flatnonzero(~has_series), bounds[has_series].max(initial=1e-9)
        if self.matrices is None:
            q = np.concatenate([basis[indices] for basis in self.bases], axis=2)
            eigenvalues, vectors = np.linalg.eigh(q.mT @ q)
            vectors = q @ vectors / np.sqrt(np.maximum(eigenvalues, 1e-12))[:, None]
        else:
            eigenvalues, vectors = np.linalg.eigh(self.matrices[indices])
        roots = np.sqrt(np.maximum(1 - eigenvalues, _SINGULAR_TOLERANCE))
        factors = (1 - eigenvalues > _SINGULAR_TOLERANCE) / roots - 1
        return _InverseRoot(indices, vectors, factors, int(math.log(_SERIES_TOLERANCE, bound)))


def build_hat_blocks(basis: Floats, clusters: Clusters) -> list[HatBlocks]:
    """`basis` is Q, shape (p, n)."""
    records = pad_records(basis)
    bases = [(rows, records[rows]) for rows in _group_rows_by_size(clusters)]
    return [
        HatBlocks(rows, (q,), q @ q.mT if rows.shape[1] <= max(len(basis), 16) else None)
        for rows, q in bases
    ]


def pad_records(columns: Floats) -> Floats:
    """Transpose (m, n) to (n + 1, m), with a last row of zeros for the index -1."""
    records = np.zeros((columns.shape[1] + 1, len(columns)))
    records[:-1] = columns.T
    return records


def _group_rows_by_size(clusters: Clusters) -> list[Ints]:
    """Return row indices, shape (clusters, size), for clusters of similar size; -1 is padding."""
    order, counts = np.argsort(clusters.codes, kind="stable"), np.bincount(clusters.codes)
    starts, size_classes = np.cumsum(counts) - counts, np.ceil(np.log(counts) / np.log(1.5))
    batches = []
    for size_class in np.unique(size_classes):
        members = np.flatnonzero(size_classes == size_class)
        offsets = np.arange(counts[members].max())
        rows = order.take(starts[members, None] + offsets, mode="clip")
        batches.append(np.where(offsets < counts[members, None], rows, -1))
    return batches
