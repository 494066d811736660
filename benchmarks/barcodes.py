"""How often the rig's pictures show a barcode that can be read, and what reading them costs.

python -m benchmarks.barcodes DATASET
"""

import sys
import time
from collections import Counter

import cv2

from minimarket.core.dataset import open_dataset
from minimarket.rig.capture.barcodes import SIGHTINGS, read_codes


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
    main(sys.argv[1])
