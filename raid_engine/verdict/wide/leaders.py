"""The leading pairs of a scan: each covariate's best, so that their number is linear in p."""

import io
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Floats, Ints

_MAX_LEADER_COUNT = 20_000


class Leaders(NamedTuple):
    pairs: Ints
    """Ascending covariate indices, shape (s, 2)."""
    log_p: Floats
    """Approximate, and adjusted for the whole search; shape (s,)."""

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez_compressed(buffer, pairs=self.pairs, log_p=self.log_p)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Leaders:
        return cls(**np.load(io.BytesIO(data)))


def merge_leaders(parts: Iterable[Leaders]) -> Leaders:
    """Keep the pairs that are the best of one of their covariates, strongest first.

    Both covariates of a dropped pair are in stronger ones, so the search still meets that pair.
    The result does not depend on how `parts` were merged before.
    """
    empty = Leaders(np.empty((0, 2), np.int32), np.empty(0, np.float32))
    all_pairs, all_log_p = zip(empty, *parts, strict=True)
    pairs = np.sort(np.concatenate(all_pairs, dtype=np.int32))
    log_p = np.concatenate(all_log_p, dtype=np.float32)
    order = np.lexsort((pairs[:, 1], pairs[:, 0], log_p))
    _, first_positions = np.unique(pairs[order], return_index=True)
    kept = order[np.unique(first_positions // 2)[:_MAX_LEADER_COUNT]]
    return Leaders(pairs[kept], log_p[kept])
