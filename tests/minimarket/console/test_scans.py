import pytest

from minimarket import MinimarketError
from minimarket.console.scans import read_code, split_scan

JAR, COFFEE, SHORT = "5410126116953", "8711000519325", "80135463"
FRENCH = COFFEE.translate(str.maketrans("0123456789", "à&é\"'(-è_ç"))


@pytest.mark.parametrize(
    ("text", "burst", "expected"),
    [
        (COFFEE, "", ("", COFFEE)),
        (FRENCH, "", ("", COFFEE)),
        ("8 711000 519325", "", ("", COFFEE)),
        (f"A{COFFEE}", f"A{COFFEE}", ("", COFFEE)),
        (f"Tea{FRENCH}", FRENCH, ("Tea", COFFEE)),
        (f"Tea{JAR}", "", ("Tea", JAR)),
        (f"Tea{JAR}", f"Tea{JAR}", ("Tea", JAR)),
        (f"Cola 330]E0{COFFEE}", "", ("Cola 330", COFFEE)),
        (f"Green{COFFEE} tea", COFFEE, ("Green tea", COFFEE)),
        (f"Tea {SHORT}", SHORT, ("Tea ", SHORT)),
        (f"Tea {SHORT}", "", (f"Tea {SHORT}", None)),
        (f"Tea {SHORT}", f"Tea {SHORT}", (f"Tea {SHORT}", None)),
        ("Yoghurt lot 20251231", "1", ("Yoghurt lot 20251231", None)),
        ("1664", "1664", ("1664", None)),
        ("", "", ("", None)),
    ],
)
def test_a_scan_is_told_from_a_name(text, burst, expected):
    assert split_scan(text, burst, {JAR}) == expected


def test_the_end_of_a_scan_that_a_hiccup_cut_in_two_is_not_taken_for_a_short_code():
    assert split_scan(f"54003{SHORT}", SHORT, ()) == ("", f"54003{SHORT}")


def test_a_wrong_barcode_never_becomes_a_name():
    with pytest.raises(MinimarketError, match="check digit"):
        split_scan("8711000519320", "", ())


def test_a_prefix_is_forgiven_only_from_a_scanner():
    assert read_code(f"A{JAR}", f"A{JAR}", ()) == JAR
    with pytest.raises(MinimarketError, match="not a barcode"):
        read_code(f"A{JAR}", JAR[-1], ())
