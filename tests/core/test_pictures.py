import io

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from minimarket.core.errors import MinimarketError
from minimarket.core.pictures import read_aligned, read_color, read_values
from tests.core.test_formats import mutations, saved

COLOR = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
LABELS = (np.arange(48).reshape(6, 8) % 5 * 3).astype(np.uint8)
DEPTH = (np.arange(48).reshape(6, 8) * 31 + 400).astype(np.uint16)


def pillow(picture, kind="PNG", turn=None, **options):
    image, exif = Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture, Image.Exif()
    exif.update({ExifTags.Base.Orientation: turn} if turn else {})
    image.save(file := io.BytesIO(), kind, exif=exif, **options)
    return file.getvalue()


def opencv(picture):
    return cv2.imencode(".png", picture)[1].tobytes()


def paletted(indices, palette):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(np.asarray(palette, np.uint8).tobytes())
    return pillow(image)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (pillow(np.dstack([COLOR, LABELS])), COLOR),
        (opencv(COLOR[..., ::-1].astype(np.uint16) * 257), COLOR),
        (opencv(LABELS.astype(np.uint16) * 257), np.dstack([LABELS] * 3)),
        (paletted(np.arange(48).reshape(6, 8), COLOR), COLOR),
        (pillow(np.rot90(COLOR), turn=6), COLOR),
    ],
    ids=["RGBA", "16 bits", "16-bit grey", "palette", "turned"],
)
def test_a_colour_picture_is_as_a_viewer_shows_it(tmp_path, data, expected):
    assert np.array_equal(read_color(saved(tmp_path, "a.png", data)), expected)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (opencv(np.dstack([DEPTH] * 3)), DEPTH),
        (pillow(np.dstack([LABELS] * 3 + [LABELS * 0 + 255])), LABELS),
        (pillow(np.dstack([LABELS, LABELS * 0 + 255])), LABELS),
        (paletted(LABELS, COLOR), LABELS),
        (paletted(4 - LABELS // 3, np.repeat([12, 9, 6, 3, 0], 3)), LABELS),
        (pillow(LABELS > 0), LABELS.clip(0, 1)),
    ],
    ids=["three channels of 16 bits", "RGBA", "grey and alpha", "colour palette", "grey palette", "one bit"],
)
def test_depths_and_labels_keep_their_numbers(tmp_path, data, expected):
    values = read_values(saved(tmp_path, "a.png", data))
    assert values.dtype == expected.dtype and np.array_equal(values, expected)


def test_a_turned_picture_follows_its_depth_or_is_refused_where_that_does_not_settle_it(tmp_path):
    depth = saved(tmp_path, "depth.png", pillow(DEPTH))
    for stored in (COLOR, np.rot90(COLOR)):
        assert np.array_equal(read_aligned(saved(tmp_path, "a.png", pillow(stored, turn=6)), depth), COLOR)
    with pytest.raises(MinimarketError, match="EXIF orientation 3"):
        read_aligned(upside_down := saved(tmp_path, "a.png", pillow(COLOR, turn=3)), depth)
    assert np.array_equal(read_aligned(upside_down, saved(tmp_path, "depth.png", pillow(DEPTH, turn=3))), COLOR)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("read", [read_color, read_values])
def test_any_damage_gives_a_picture_or_a_message(tmp_path, read):
    for whole in (pillow(COLOR, "JPEG", turn=6), opencv(np.dstack([DEPTH] * 3)), paletted(LABELS, COLOR)):
        for data in mutations(whole, 0):
            try:
                assert read(saved(tmp_path, "a.png", data)).size
            except MinimarketError as error:
                assert "a.png" in str(error)
