"""The process that `supervisor` starts for one row."""

import sys
from pathlib import Path

from minimarket.core.machine import tune_for_torch

if __name__ == "__main__":
    tune_for_torch()
    from minimarket.pipeline.benchmark.records import Folder
    from minimarket.pipeline.benchmark.worker import main

    main(Folder(Path(sys.argv[1]), Path(sys.argv[2])), sys.argv[3])
