"""Short simulated captures with seeded faults and kills, each audited against what the simulated world says happened.

python -m benchmarks.capture_faults [COUNT [FIRST_SEED]]
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.rig.capture.trials import trial


def main(count: int = 100, first: int = 0) -> None:
    happened: Counter[str] = Counter()
    failed, worst = 0, 0.0
    for seed in range(first, first + count):
        with tempfile.TemporaryDirectory() as folder:
            outcome = trial(seed, Path(folder))
        happened += outcome.happened
        worst = max(worst, outcome.worst_degrees)
        if outcome.wrong:
            failed += 1
            print(f"seed {seed}: {'; '.join(outcome.wrong[:3])} after {dict(outcome.happened)}", flush=True)
    del happened["Saved"]
    print(", ".join(f"{kind} {times}" for kind, times in happened.most_common()))
    print(f"{count - failed} of {count} captures are right. The worst view is filed {worst:.2f}° off.")
    sys.exit(failed > 0)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
