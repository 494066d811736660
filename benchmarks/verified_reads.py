"""What verifying views as they are read costs `chunk`, by processor time.

python -m benchmarks.verified_reads DATASET
"""

import sys
import tempfile
import time
from statistics import median
from unittest.mock import patch

import minimarket
from minimarket.dataset.item import Item

ROUNDS = 7


def seconds(dataset: str) -> float:
    with tempfile.TemporaryDirectory() as out:
        start = time.process_time()
        minimarket.chunk(dataset, out, points=2048)
        return time.process_time() - start


def main(dataset: str) -> None:
    verified, pairs = Item._verified, []
    for _ in range(ROUNDS):
        with patch.object(Item, "_verified", lambda item, file, _: verified(item, file, None)):
            without = seconds(dataset)
        pairs.append((without, seconds(dataset)))
    without, with_it = map(median, zip(*pairs, strict=True))
    views = sum(item.views for item in minimarket.list_items(dataset))
    print(
        f"{views:,} views: {with_it:.2f} s, and {without:.2f} s unverified. {1 - without / with_it:.0%} is verifying."
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
