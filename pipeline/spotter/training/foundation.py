"""What a run needs before it can study an item: the backbone and its projection."""

from pathlib import Path

from safetensors import safe_open

from minimarket.core.errors import Progress
from minimarket.core.files import checksum, write_bytes
from minimarket.pipeline.runs import Run
from minimarket.pipeline.spotter.config import SpotterConfig
from minimarket.pipeline.spotter.projection import PROJECTION
from minimarket.pipeline.spotter.runtime import BACKBONE, SHIPPED_PROJECTION, open_backbone
from minimarket.pipeline.spotter.training.recipe import Recipe
from minimarket.pipeline.tensors import read_notes, write_tensors


def published_backbone(recipe: Recipe) -> Path:
    from minimarket.pipeline.spotter.training import pretrained  # Adding an item does without torch's import.

    pretrained.read_backbone(path := pretrained.find_backbone(recipe.backbone))
    return path


def backbone_fingerprint(folder: Path) -> str:
    with safe_open(folder / f"{BACKBONE}.safetensors", "numpy") as file:
        return checksum(file.get_tensor("embeddings.position_embeddings").tobytes())


def _has_default_backbone(folder: Path) -> bool:
    """Whether the shipped projection is for this run's backbone, by whatever name or folder that was given."""
    read_notes(folder / f"{BACKBONE}.safetensors")
    return backbone_fingerprint(folder) == read_notes(SHIPPED_PROJECTION)["backbone"]


def lay_foundation(run: Run, recipe: Recipe, published: Path | None, progress: Progress) -> None:
    if published and not (run.folder / f"{BACKBONE}.onnx").is_file():
        from minimarket.pipeline.spotter.training.pretrained import save_backbone

        progress("Preparing the backbone", 0, 1)
        save_backbone(run.folder, published)
        progress("Preparing the backbone", 1, 1)
    if (run.folder / PROJECTION).is_file():
        return
    if _has_default_backbone(run.folder):
        write_bytes(run.folder / PROJECTION, SHIPPED_PROJECTION.read_bytes())
        return
    from minimarket.pipeline.spotter.training.made_up import made_up_source
    from minimarket.pipeline.spotter.training.projection import feature_pairs, fit_projection

    progress("Fitting the projection", 0, 1)
    backbone, patches = open_backbone(run.folder), SpotterConfig().crop_patches
    pairs = feature_pairs(made_up_source(), recipe.strangers, backbone, patches, (run.record.seed,))
    write_tensors(run.folder / PROJECTION, vars(fit_projection(pairs)))
    progress("Fitting the projection", 1, 1)
