"""How a capture went, in figures, in words, and on one sheet of pictures."""

from collections import Counter
from collections.abc import Mapping

import cv2
import msgspec
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from minimarket.core.pictures import write_picture
from minimarket.dataset.item import Item
from minimarket.dataset.schema import SHEET
from minimarket.rig.capture.barcodes import Confirmation
from minimarket.rig.capture.takes import FLAGS, depth_share

_BARCODE = {
    "confirmed": "Its barcode was read in the pictures.",
    "unread": "No camera could read its barcode, so its code is unconfirmed. See that the pictures are of this item.",
}
_COLUMNS = 10
_TILE, _LABELS, _TITLE = 128, 76, 54
_PAPER, _INK, _ALERT = (250, 250, 248), (30, 30, 30), (214, 60, 40)


class Verdict(msgspec.Struct, frozen=True):
    views: int
    flagged: int
    flags: dict[str, int]
    """How many views have each flag."""
    depth_share: float
    """How much of the item that the colour pictures show has depth, over the views on the contact sheet."""
    barcode: Confirmation = "not sought"
    """Whether the pictures showed the code that the item is filed under."""

    @property
    def advice(self) -> list[str]:
        lines = [f"{count:,} {FLAGS[flag]}." for flag, count in self.flags.items()]
        return [*lines, _BARCODE[self.barcode]] if self.barcode in _BARCODE else lines

    def __str__(self) -> str:
        flagged = f"{self.flagged:,} flagged" if self.flagged else "none flagged"
        lines = [f"{self.views:,} views, {flagged}. {self.depth_share:.0%} of the item has depth."]
        return "\n".join(lines + [f"  {line}" for line in self.advice])


def judge(item: Item, spacings: Mapping[str, float], barcode: Confirmation) -> Verdict:
    """The verdict on a whole capture. Writes its contact sheet: a row for each camera, a column for some steps."""
    top = max(view.level or 0 for view in item.views)
    steps = sorted({view.step or 0 for view in item.views})
    shown = [steps[index * len(steps) // _COLUMNS] for index in range(_COLUMNS)] if len(steps) > _COLUMNS else steps
    chosen = {(view.camera, view.step): view for view in item.views if view.level == top}
    sheet = Image.new("RGB", (_LABELS + _TILE * max(len(shown), 4), _TITLE + _TILE * len(spacings)), _PAPER)
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(14)
    with_depth = area = 0.0
    for row, (camera, spacing) in enumerate(spacings.items()):
        pen.text((6, _TITLE + _TILE * (row + 0.45)), camera[:9], _INK, font)
        for column, step in enumerate(shown):
            view, corner = chosen[camera, step], (_LABELS + _TILE * column, _TITLE + _TILE * row)
            if view.picture:
                mask = item.mask(view.picture)
                area += (size := cv2.countNonZero(mask) / spacing**2)
                with_depth += size * depth_share(view.points or 0, spacing, mask)
                tile = _tile(item.color(view.picture), mask)
                sheet.paste(tile, (corner[0] + (_TILE - tile.width) // 2, corner[1] + (_TILE - tile.height) // 2))
            pen.text(corner, "\n".join(view.flags), _ALERT, font)
    for column, step in enumerate(shown):
        pen.text((_LABELS + _TILE * (column + 0.5), _TITLE - 4), f"step {step}", _INK, font, "ms")

    counts = Counter(flag for view in item.views for flag in view.flags)
    flagged = sum(bool(view.flags) for view in item.views)
    verdict = Verdict(
        len(item.views), flagged, dict(counts.most_common()), round(with_depth / max(area, 1), 3), barcode
    )
    pen.text((6, 8), f"{item.key}   {str(verdict).splitlines()[0]}", _INK, font)
    write_picture(item.folder / SHEET, np.asarray(sheet))
    return verdict


def _tile(picture: np.ndarray, mask: np.ndarray) -> Image.Image:
    """The item on a plain ground, so that a fault in the mask shows."""
    cut_out = cv2.copyTo(picture, mask, np.full_like(picture, 222))
    scale = (_TILE - 4) / max(mask.shape)
    size = max(1, round(scale * mask.shape[1])), max(1, round(scale * mask.shape[0]))
    return Image.fromarray(cv2.resize(cut_out, size, interpolation=cv2.INTER_AREA))
