import ast
import re
from pathlib import Path

import pytest

from minimarket.calibration import solve, verdicts
from minimarket.calibration.board import Board
from minimarket.console.app import STATIC
from minimarket.console.wording import for_operator

ROOT = Path(__file__).parents[3]
TERMINAL = re.compile(r"`minimarket|(?<![\w-])--[a-z]{2}|pip install")


def sentences(folder):
    for file in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.JoinedStr):
                yield "".join(part.value if isinstance(part, ast.Constant) else "X" for part in node.values)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value


def test_no_message_of_the_library_reaches_a_page_with_a_command_or_an_option():
    folders = "core", "dataset", "calibration", "rig", "pipeline", "minimarket/exchange"
    messages = {text for folder in folders for text in sentences(folder) if TERMINAL.search(text)}
    assert len(messages) > 50
    assert [text for text in map(for_operator, messages) if TERMINAL.search(text) or not text] == []


def test_the_pages_own_words_name_none_either():
    words = "".join(file.read_text(encoding="utf-8") for file in STATIC.glob("*.js"))
    assert not TERMINAL.search(words.replace('"--columns"', ""))


def test_calibrations_faults_name_the_pages_field_and_button():
    with pytest.raises(solve.PoorCalibration) as wrong_square:
        verdicts.check_cameras({"a": 0.001}, {"a": 1.1}, {"a": 0.5}, Board(), 0.003)
    assert "enter a 7th of that in the field “Square, mm”" in for_operator(wrong_square.value)
    with pytest.raises(solve.PoorCalibration) as no_board:
        solve.solve({"a": {}}, {})
    assert "Press “Look through the cameras”, and check that the board is in view" in for_operator(no_board.value)


def test_advice_that_no_page_can_follow_goes_and_the_cause_stays():
    assert for_operator("a.zip: is odd. Pass --skip-damaged to go on. Then look.") == "a.zip: is odd. Then look."
