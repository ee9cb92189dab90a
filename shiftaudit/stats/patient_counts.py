"""Counts of different patients, and which are too small to show."""

from __future__ import annotations

import numpy as np

from shiftaudit.stats.arrays import Flags, Ints

SMALL_CELL = 10  # patients; the usual limit for a cell in published health data


def is_small(count: float) -> bool:
    return 0 < count <= SMALL_CELL


def count_patients(codes: Ints | Flags, size: int, patients: Ints | None = None) -> Ints:
    """Return the number of distinct patients with each of `size` codes. Without `patients`, each row is one."""
    if patients is not None:
        # Patients are hashes, which can spare a few bits for the code.
        spare = np.uint64(int(codes.max(initial=0)).bit_length())
        pairs = np.sort(patients.astype(np.uint64) << spare | codes.astype(np.uint64))
        distinct = np.r_[pairs[:1], pairs[1:].compress(pairs[1:] != pairs[:-1])]
        codes = (distinct % (np.uint64(1) << spare)).astype(np.int64)
    if codes.dtype == bool:
        flagged = np.count_nonzero(codes)
        return np.array([len(codes) - flagged, flagged])
    return np.bincount(codes, minlength=size)


def has_small_cell(codes: Ints | Flags, patients: Ints | None = None) -> bool:
    return any(map(is_small, count_patients(codes, 1, patients)))
