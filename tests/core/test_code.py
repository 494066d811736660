import pytest
from hypothesis import given
from hypothesis import strategies as st

from minimarket.core.code import as_code, parse_code, with_check_digit
from minimarket.core.errors import MinimarketError


@pytest.mark.parametrize("spelling", ["036000291452", "0036000291452", "00036000291452", " 0 36000-29145 2\r\n"])
def test_every_spelling_of_a_upc_is_one_item(spelling):
    assert parse_code(spelling) == "0036000291452"


@pytest.mark.parametrize("code", ["96385074", "5410126116953", "15410126116950"])
def test_other_codes_keep_their_length(code):
    assert parse_code(code) == code


def test_the_papers_misprint_is_refused_and_the_right_code_offered():
    with pytest.raises(MinimarketError, match=r"check digit.*5034660021445"):
        parse_code("503466002144")


@given(st.text("0123456789", min_size=12, max_size=12), st.integers(0, 12), st.integers(1, 9))
def test_one_wrong_digit_is_always_caught(body, place, change):
    code = with_check_digit(body)
    assert as_code(code) is not None
    assert as_code(f"{code[:place]}{(int(code[place]) + change) % 10}{code[place + 1 :]}") is None
