"""The printed ChArUco board. Its frame has the origin in its middle, x to the right, y up and z out of the print."""

import io
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

COLUMNS, ROWS = 7, 5
SQUARE = 0.035
PAPERS = {"a4": (297.0, 210.0), "letter": (279.4, 215.9)}
DICTIONARY = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
_PATTERN = cv2.aruco.CharucoBoard((COLUMNS, ROWS), 70, 54, DICTIONARY)
"""In half millimetres, which makes every cell of a marker a whole number."""


@dataclass(frozen=True)
class Board:
    square: float = SQUARE
    """The side of a square as it came out of the printer, in metres."""

    @property
    def corners(self) -> np.ndarray:
        """24×3: the points where four squares meet."""
        return self._in_metres(_PATTERN.getChessboardCorners())

    @property
    def markers(self) -> np.ndarray:
        """By each marker's number, its 4×3 corners."""
        return self._in_metres(_PATTERN.getObjPoints())

    def _in_metres(self, points: object) -> np.ndarray:
        squares = np.asarray(points, np.float64) / _PATTERN.getSquareLength()
        return (squares - [COLUMNS / 2, ROWS / 2, 0]) * [self.square, -self.square, 0]


def board_picture(pixels_a_millimetre: int = 4, margin: int = 10) -> np.ndarray:
    """H×W uint8, with a white margin in millimetres. The scale must be even."""
    side = round(1000 * SQUARE) * pixels_a_millimetre
    squares = _PATTERN.generateImage((COLUMNS * side, ROWS * side))
    return np.pad(squares, margin * pixels_a_millimetre, constant_values=255)


def board_pdf(paper: str = "a4") -> bytes:
    """One landscape page, to scale, with a ruler to check the print by."""
    scale = 20
    page = Image.new("1", (round(PAPERS[paper][0] * scale), round(PAPERS[paper][1] * scale)), 1)
    board = Image.fromarray(board_picture(scale, margin=0) > 127)
    left, top = (page.width - board.width) // 2, (page.height - board.height) // 2
    page.paste(board, (left, top))
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(3 * scale)
    advice = "minimarket calibration board. Print at 100% (actual size) on matt paper, and glue it to something stiff."
    draw.text((left, top - 10 * scale), advice, font=font, fill=0)
    ruler = top + board.height + 9 * scale
    draw.line([left, ruler, left + 200 * scale, ruler], fill=0, width=4)
    for millimetres in range(0, 201, 10):
        x = left + millimetres * scale
        draw.line([x, ruler - (1 if millimetres % 50 else 2) * scale, x, ruler], fill=0, width=4)
    draw.text((left + 203 * scale, ruler), "must measure 200 mm", font=font, fill=0, anchor="ls")
    page.save(pdf := io.BytesIO(), "PDF", resolution=25.4 * scale, title="minimarket calibration board")
    return pdf.getvalue()
