"""How often the rig's pictures show a barcode that can be read, and what reading them costs.

python -m benchmarks.barcodes DATASET
"""

import sys
import time
from collections import Counter

import cv2
import numpy as np
import zxingcpp

from minimarket.core.code import with_check_digit
from minimarket.dataset.item import open_dataset
from minimarket.rig.capture.barcodes import SIGHTINGS, read_codes


def narrowest_bars() -> None:
    """Flat, upright, sharp barcodes with a camera's noise, at fewer and fewer pixels."""
    rng = np.random.default_rng(0)
    for pixels in (0.8, 1.0, 1.2, 1.4, 1.6, 2.0):
        right = wrong = 0
        for code in (with_check_digit(str(body)) for body in rng.integers(3 * 10**11, 9 * 10**11, 100)):
            bars = np.array(zxingcpp.create_barcode(code, zxingcpp.BarcodeFormat.EAN13).to_image(scale=10))
            zoom = pixels / 10 * rng.uniform(0.97, 1.03)
            small = cv2.resize(np.pad(bars, 50, constant_values=255), None, None, zoom, zoom, cv2.INTER_AREA)
            seen = read_codes((30 + 0.75 * small + rng.normal(0, 2, small.shape)).astype(np.uint8))
            right, wrong = right + (code in seen), wrong + len(seen - {code})
        print(f"{pixels} pixels to the narrowest bar: {right} of 100 read, {wrong} misread")


def main(dataset: str) -> None:
    items, pictures, seconds, readable, misread = open_dataset(dataset), 0, 0.0, 0, 0
    for item in items:
        files = [str(item.folder / view.picture.color) for view in item.brightest() if view.picture]
        start = time.process_time()
        seen = Counter(code for file in files for code in read_codes(cv2.imread(file, cv2.IMREAD_GRAYSCALE)))
        pictures, seconds = pictures + len(files), seconds + time.process_time() - start
        counts = sorted(seen.values(), reverse=True)
        readable, misread = readable + (sum(counts[:1]) >= SIGHTINGS), misread + sum(counts[1:])
        if seen:
            print(f"{item.key} ({item.name}): {dict(seen)} in {len(files)} pictures")
    print(f"{readable} of {len(items)} items show one code {SIGHTINGS} times; {misread} readings differ from it")
    print(f"{pictures:,} pictures, {1000 * seconds / pictures:.1f} ms of processor time each")


if __name__ == "__main__":
    cv2.setNumThreads(1)
    narrowest_bars()
    main(sys.argv[1])
