"""Randomness that depends on a seed and on what is drawn, never on a worker or on order."""

import zlib

import numpy as np


def generator(seed: int, purpose: str, *ids: int) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(purpose.encode()), len(ids), *ids, seed])


def derive(seed: int, purpose: str, *ids: int) -> int:
    return int(generator(seed, purpose, *ids).integers(2**63))


def lots(seed: int, rows: np.ndarray) -> np.ndarray:
    """A uniform number in [0, 1) for each row of integers, whatever the other rows are.

    Each column passes through the SplitMix64 finaliser.
    """
    state = np.full(len(rows), seed, dtype=np.uint64)
    for column in rows.T:
        state = state + column.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> 27)) * np.uint64(0x94D049BB133111EB)
        state ^= state >> 31
    return (state >> 11) * 2.0**-53
