"""The large data set: dense SIFT descriptors, as `uint8` lists in Parquet files.

Each wallpaper photograph is turned and scaled at random, again and again, and gives a descriptor
for every fourth pixel across and down. Patches without contrast and repeated descriptors are left
out, so every row is distinct and none is made of noise. The queries are held out at random.
"""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from data_sets import DATA
from make_data import QUERIES, Array, wallpapers

FILE_ROWS, CELL, SIDE, LEAST_CONTRAST = 1_000_000, 4, 1024, 2.0


def describe(grey: Array) -> Array:
    """Four by four cells of eight directions, normalised as Lowe's SIFT is."""
    import cv2

    grey = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 1)
    strength, angle = cv2.cartToPolar(
        *(cv2.Sobel(grey, -1, *axis, ksize=1) for axis in ((1, 0), (0, 1)))
    )
    place = angle * np.float32(4 / np.pi)
    cells = []
    for direction in range(8):
        apart = cv2.absdiff(cv2.absdiff(place, (direction + 4) % 8), 4)
        votes = cv2.max(1 - apart, 0) * strength
        cells.append(cv2.pyrDown(cv2.pyrDown(votes)))
    windows = np.lib.stride_tricks.sliding_window_view(np.stack(cells, -1), (4, 4), (0, 1))
    rows = windows.transpose(0, 1, 3, 4, 2).reshape(-1, 128)
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    rows, lengths = rows[lengths > LEAST_CONTRAST], lengths[lengths > LEAST_CONTRAST]
    np.minimum(rows, 0.2 * lengths[:, None], out=rows)
    rows *= (512 / np.sqrt(np.einsum("ij,ij->i", rows, rows)))[:, None]
    return np.minimum(rows, 255, out=rows).astype(np.uint8)


def distinct_descriptors() -> Iterator[Array]:
    import cv2

    random = np.random.default_rng(1)
    pictures = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in wallpapers()]
    pictures += [cv2.pyrDown(picture) for picture in pictures]
    mixers = random.integers(1 << 63, size=16, dtype=np.uint64) * 2 + 1
    is_seen = np.zeros(1 << 30, bool)  # A hash that two rows share costs only a row.
    while True:
        picture = pictures[random.integers(len(pictures))]
        centre = random.uniform(0.2, 0.8, 2) * picture.shape[::-1]
        turn = cv2.getRotationMatrix2D(
            tuple(centre), random.uniform(0, 360), 2 ** random.uniform(-1, 0)
        )
        turn[:, 2] += SIDE / 2 - centre
        rows = describe(cv2.warpAffine(picture, turn, (SIDE, SIDE)))
        hashes, firsts = np.unique(rows.view(np.uint64) @ mixers >> 34, return_index=True)
        yield rows[np.sort(firsts[~is_seen[hashes]])]
        is_seen[hashes] = True


def write(rows: Array, path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"v": pa.FixedSizeListArray.from_arrays(rows.ravel(), 128)}), path)


def load(millions: int) -> tuple[Path, Path, Array]:
    """A table of so many million rows, one of a million of them, and the queries."""
    folder = DATA / f"patches{millions}"
    if not (folder / "queries.npy").exists():
        random, stream = np.random.default_rng(2), distinct_descriptors()
        held, queries, spread = QUERIES // millions + 1, [], []
        for number in range(millions):
            parts: list[Array] = []
            while sum(map(len, parts)) < FILE_ROWS + held:
                parts.extend(itertools.islice(stream, 1))
            rows = np.concatenate(parts)[: FILE_ROWS + held]
            out = random.choice(len(rows), held, replace=False)
            queries.append(rows[out])
            rows = np.delete(rows, out, axis=0)
            spread.append(rows[::millions].copy())
            write(rows, folder / "all" / f"part-{number:04}.parquet")
        write(np.concatenate(spread), folder / "million" / "part-0000.parquet")
        np.save(folder / "queries.npy", random.permutation(np.concatenate(queries))[:QUERIES])
    return folder / "all", folder / "million", np.load(folder / "queries.npy").astype(np.float32)
