import pytest
import yaml

import minimarket
from minimarket.pipeline.benchmark import running, worker
from tests.pipeline.made_up import RED, TINY

SIZE = {
    "test_samples": 20,
    "recipe": {
        "epochs": 1,
        "precision": TINY["precision"],
        "batch_size": 4,
        "schedule": {"name": "cosine"},
        "samples": {"points": 64, "aliens": 2, "per_epoch": 8, "validation": 4},
    },
    "networks": {
        "pointnet2": {"network": TINY["network"]},
        "hybrid": {"network": TINY["network"]},
        "pointcnn": {"network": {"centres": [8, 4, 2, 2]}},
    },
}


@pytest.fixture(scope="session")
def size(tmp_path_factory):
    (file := tmp_path_factory.mktemp("size") / "tiny.yaml").write_text(yaml.safe_dump(SIZE))
    return file


@pytest.fixture
def worked(monkeypatch):
    """Rows are done in this process, which spares each the import of torch. It lists them."""
    names = []

    def supervise(folder, row, progress):
        names.append(row.job.name)
        worker.work(folder, row, progress)

    monkeypatch.setattr(running, "supervise", supervise)
    return names


@pytest.fixture
def run(dataset, size, tmp_path):
    def run(name="suodo-20480", data=dataset, **options):
        options = {"target": RED, "size": size, "networks": "pointnet2"} | options
        return minimarket.benchmark(name, data, tmp_path / "out", **options)

    return run
