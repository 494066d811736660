import numpy as np
import pytest
import zxingcpp

from minimarket.core.files import visible
from minimarket.rig.capture.barcodes import CodeWatch, WrongCode, read_codes
from minimarket.rig.sim.things import box_sides, joined, sheet
from minimarket.rig.sim.world import World
from tests.rig.capture.small import CODE, record, small_config

OTHER = "4006381333931"


def bars(code, kind=zxingcpp.BarcodeFormat.EAN13):
    return np.array(zxingcpp.write_barcode_to_image(zxingcpp.create_barcode(code, kind), scale=4))


def box_with(front, back):
    """Its barcodes are large enough for the small rig's cameras."""
    faces = [np.full_like(bars(CODE), 200) if code is None else bars(code) for code in (front, back)]
    areas = [(0, 0, 1, 0.5), (0, 0.5, 1, 1)] + [(0.001, 0.001, 0.001, 0.001)] * 4
    sides = [sheet(side, area) for side, area in zip(box_sides(0.2, 0.05, 0.12), areas, strict=True)]
    return World(small_config(cameras=1, steps=4, levels=(1.0,)), joined(sides, np.dstack([np.vstack(faces)] * 3)))


def test_an_item_that_shows_another_code_is_not_filed(tmp_path):
    with pytest.raises(WrongCode, match=f"{OTHER}, not {CODE}"):
        record(box_with(None, OTHER), tmp_path)
    assert visible(tmp_path) == []


def test_a_refused_retake_leaves_the_item_as_it_was(tmp_path):
    before = (record(box_with(CODE, None), tmp_path)[0].item.folder / "item.json").read_bytes()
    with pytest.raises(WrongCode):
        record(box_with(OTHER, None), tmp_path, overwrite=True)
    assert (tmp_path / CODE / "item.json").read_bytes() == before


@pytest.mark.parametrize(
    ("sides", "options"),
    [
        ((OTHER, CODE), {}),
        ((CODE, OTHER), {}),
        ((OTHER, None), {"code": "2000000000022"}),
        ((OTHER, None), {"trust_code": True}),
    ],
)
def test_the_right_code_anywhere_an_in_store_code_or_trust_lets_it_through(tmp_path, sides, options):
    captured, events = record(box_with(*sides), tmp_path, **options)
    assert captured.verdict.views == 4 and {type(event).__name__ for event in events} == {"Saved"}


@pytest.mark.parametrize(
    ("given", "shown", "places", "stops"),
    [
        (CODE, OTHER, "abc", True),
        (CODE, OTHER, "abba", False),
        (CODE, "2000000000022", "abc", False),
        (CODE, "9900000000004", "abc", False),
        ("15410126116950", CODE, "abc", False),
    ],
)
def test_only_several_pictures_of_another_products_code_count(given, shown, places, stops):
    watch = CodeWatch(given, trusted=False)
    for place in places:
        watch.read(bars(shown), place)
    assert bool(watch.other()) == stops


def test_a_upc_e_reads_as_its_upc_a():
    assert read_codes(bars("04252614", zxingcpp.BarcodeFormat.UPCE)) == {"0042100005264"}


@pytest.mark.parametrize(
    ("front", "outcome", "words"), [(CODE, "confirmed", "was read"), (None, "unread", "unconfirmed")]
)
def test_the_verdict_says_whether_the_code_was_confirmed(tmp_path, front, outcome, words):
    captured = record(box_with(front, None), tmp_path)[0]
    assert captured.item.record.verdict["barcode"] == outcome and words in str(captured.verdict)
