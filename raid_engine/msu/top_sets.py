"""The strongest sets of one order, accumulated over blocks, threads and pieces."""

import io
import math
import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.msu.counting import SetBlock, scan_sets
from raid_engine.msu.packing import PackedColumns

_MAX_DEFERRED_SETS = 300_000
_DEFERRED_BLOCK_SIZE = 256


class SetTest(NamedTuple):
    members: tuple[int, ...]
    """Column indices, ascending."""
    deviate: float
    """NaN if the set is too sparse to test."""
    statistic: float
    degrees_of_freedom: float


class TopSets:
    """The `keep_count` largest deviates, with ties broken by the members.

    They do not depend on the order in which sets are added.
    """

    def __init__(self, order: int, keep_count: int, planned_count: float) -> None:
        self.order, self.keep_count, self.planned_count = order, keep_count, planned_count
        self.searched_count = self.too_sparse_count = 0
        self._rows: Floats = np.empty((0, order + 3))
        """The members, then the results of `scan_sets`; strongest first."""
        self._deferred: list[tuple[Ints, Floats]] = []
        """The sets that fell below only a predicted threshold, with their deviates' bounds."""
        self._lock = threading.Lock()

    @property
    def threshold(self) -> float:
        """The deviate below which a set cannot be among the strongest."""
        return self._get_deviate(self.keep_count)

    def scan_block(self, data: PackedColumns, block: SetBlock, rejected_count: int = 0) -> None:
        """Test and add the sets of `block`, and count those that a filter rejected as searched."""
        certain_threshold = self.threshold
        threshold = max(certain_threshold, self._predict_threshold())
        deviates = self._add_sets(data, block, threshold)
        deferred = np.flatnonzero((deviates >= certain_threshold) & (deviates < threshold))
        with self._lock:
            self.searched_count += len(deviates) + rejected_count
            self.too_sparse_count += int(np.isnan(deviates).sum())
            if len(deferred):
                self._deferred.append((block.get_members(deferred), deviates[deferred]))

    def scan_deferred(self, data: PackedColumns, report: Callable[[], None]) -> None:
        """Complete the scan, by retesting the sets that a wrong prediction may have rejected."""
        if not self._deferred:
            return
        members, bounds = map(np.concatenate, zip(*self._deferred, strict=True))
        order, self._deferred = np.argsort(-bounds), []
        for start in range(0, len(order), _DEFERRED_BLOCK_SIZE):
            indices = order[start : start + _DEFERRED_BLOCK_SIZE]
            if len(indices := indices[bounds[indices] >= self.threshold]) == 0:
                return
            self._add_sets(data, SetBlock.from_members(members[indices]), self.threshold)
            report()

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez(buffer, rows=self._rows, counts=[self.searched_count, self.too_sparse_count])
        return buffer.getvalue()

    def merge_bytes(self, piece: bytes) -> None:
        """Add the sets of another instance's `to_bytes`."""
        arrays = np.load(io.BytesIO(piece))
        self._add_rows(arrays["rows"])
        self.searched_count += int(arrays["counts"][0])
        self.too_sparse_count += int(arrays["counts"][1])

    def list_tests(self) -> list[SetTest]:
        order = self.order
        return [SetTest(tuple(map(int, row[:order])), *row[order:]) for row in self._rows.tolist()]

    def _get_deviate(self, rank: int) -> float:
        rows = self._rows
        return float(rows[rank - 1, self.order]) if len(rows) >= rank else -math.inf

    def _predict_threshold(self) -> float:
        """Return a probable lower bound on the final threshold, from the sets so far.

        In a short search, the exact scores of sets that are later displaced would dominate.
        """
        if self.planned_count > _MAX_DEFERRED_SETS:
            return -math.inf
        expected_rank = self.keep_count * self.searched_count / self.planned_count
        return self._get_deviate(math.ceil(expected_rank + 2 * math.sqrt(expected_rank) + 4))

    def _add_sets(self, data: PackedColumns, block: SetBlock, threshold: float) -> Floats:
        """Add the sets that reach `threshold`, and return the deviates of all."""
        results = scan_sets(data, block, threshold)
        if len(passed := np.flatnonzero(results[:, 0] >= threshold)):
            self._add_rows(np.hstack([np.sort(block.get_members(passed)), results[passed]]))
        return results[:, 0]

    def _add_rows(self, rows: Floats) -> None:
        with self._lock:
            rows = np.concatenate([self._rows, rows])
            keys = [*rows.T[self.order - 1 :: -1], -rows[:, self.order]]
            self._rows = rows[np.lexsort(keys)[: self.keep_count]]
