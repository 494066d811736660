import pytest
from hypothesis import given
from hypothesis import strategies as st

from minimarket.core.code import parse_code, with_check_digit
from minimarket.core.errors import MinimarketError
from minimarket.core.scanned import expand_upc_e, is_in_store, saved_code, scanned_code, spare_code, typed_code

CODE = "5410126116953"
codes = st.integers(10**8, 10**12 - 1).map(lambda body: with_check_digit(f"{body:012d}"))


@pytest.mark.parametrize(
    "text",
    [
        f"\x02{CODE}\x03\r\n",
        f"]E0{CODE}\t",
        f"+E0{CODE}",
        f"]E3{CODE}52495",
        f"]E0{CODE}]E112",
        f"]C1010{CODE}10LOT7\x1d17270101",
        f"(01)0{CODE}(17)270101",
        f"]Q1https://id.example/01/0{CODE}/10/7",
        f"F{CODE}#",
        f"\x1b[20~{CODE}",
        "('&à&é-&&-ç(\"",
        "$Eà('&À&É-&&-Ç(\"",
        "řč+é+ěž++žířš",
        "５４１０１２６１１６９５３",
        "5 410126 116953",
    ],
)
def test_a_scanners_prefix_suffix_and_layout_do_not_change_the_code(text):
    assert scanned_code(text) == CODE


@given(codes, st.sampled_from(["", "]E0", "\x02", "A", "#E", "*F"]), st.sampled_from(["", "\r\n", "*"]))
def test_any_code_survives_any_affix_and_a_french_keyboard(code, prefix, suffix):
    assert scanned_code(prefix + code + suffix) == parse_code(code)
    assert scanned_code(code.translate(str.maketrans("0123456789", "à&é\"'(-è_ç"))) == parse_code(code)


@pytest.mark.parametrize("text", ["", "jam", "5410126116954", "54101261I6953", CODE * 2, "9" * 5000])
def test_what_is_not_one_code_is_refused(text):
    with pytest.raises(MinimarketError):
        scanned_code(text)


def test_a_typed_code_takes_no_stray_letters():
    with pytest.raises(MinimarketError, match="not a barcode"):
        typed_code(f"../{CODE}")


def test_upc_e_is_the_same_item_as_its_upc_a():
    pairs = {"04252614": "042100005264", "01234531": "012300000451", "01234543": "012340000053"}
    assert all(expand_upc_e(short) == parse_code(long) for short, long in pairs.items())
    assert typed_code("04252614") == "0042100005264"


def test_eight_digits_that_could_be_either_follow_the_symbology_then_what_is_known():
    both, long = "01234565", "0012345000065"
    assert (scanned_code(both), typed_code(both)) == (long, both)
    assert (scanned_code(f"]E4{both}"), typed_code(f"]E0{both}")) == (both, long)
    assert (scanned_code(both, {both}), typed_code(both, {long})) == (both, long)


@pytest.mark.parametrize(
    "cell",
    ["36000291452", "36000291452.0", "36,000,291,452", "36.000.291.452,00", '="036000291452"', "3,6000291452E+10"],
)
def test_a_spreadsheets_damage_is_undone_where_that_is_certain(cell):
    assert saved_code(cell) == "0036000291452"


@pytest.mark.parametrize("cell", ["5.41013E+12", "5410130000000", "5.41E+12"])
def test_a_rounded_code_is_named(cell):
    with pytest.raises(MinimarketError, match="rounded by a spreadsheet"):
        saved_code(cell)


@given(codes, st.integers(2, 12))
def test_a_number_in_scientific_notation_gives_its_own_code_or_none(code, decimals):
    try:
        assert saved_code(f"{int(code):.{decimals}E}") == parse_code(code)
    except MinimarketError:
        assert decimals < len(code.lstrip("0")) - 1


def test_two_datasets_are_not_offered_one_in_store_code():
    codes = {spare_code(()) for _ in range(5)}
    assert len(codes) == 5 and all(is_in_store(typed_code(code)) for code in codes)
