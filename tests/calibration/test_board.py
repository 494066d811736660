import re

import cv2
import numpy as np
import pytest

from minimarket.calibration.board import Board, board_pdf, board_picture
from minimarket.calibration.sighting import find_board
from minimarket.calibration.solve import motion
from minimarket.core.camera import Pinhole, look_at, moved

LENS = Pinhole(640, 480, 910, 910, 322, 237)


def photograph(elevation, roll=0.0, heading=0.4):
    """Drawn three times too large and scaled down, by a route that shares nothing with the simulator."""
    eye = 0.6 * np.array([np.cos(np.radians(elevation)), 0, np.sin(np.radians(elevation))])
    pose = motion((0, 0, roll)) @ np.linalg.inv(look_at(eye, np.zeros(3))) @ motion((0, 0, heading))
    ink = board_picture(6)
    metres = np.array([[1, 0, 0.5 - ink.shape[1] / 2], [0, -1, ink.shape[0] / 2 - 0.5], [0, 0, 6000]])
    homography = LENS.resized(1920, 1440).matrix @ pose[:3, [0, 1, 3]] @ metres
    large = cv2.warpPerspective(cv2.blur(ink, (3, 3)), homography, (1920, 1440), borderValue=110)
    grey = cv2.GaussianBlur(cv2.resize(large, (640, 480), interpolation=cv2.INTER_AREA), (0, 0), 0.5)
    noisy = 20 + 0.8 * grey[..., None] + np.random.default_rng(0).normal(0, 3, (480, 640, 3))
    return noisy.clip(0, 255).astype(np.uint8), pose


@pytest.mark.parametrize(("elevation", "roll"), [(80, 0), (35, 3), (16, 0), (18, np.pi / 2)])
def test_corners_are_found_to_a_tenth_of_a_pixel(elevation, roll):
    picture, pose = photograph(elevation, roll)
    sighting = find_board(picture, LENS, Board())
    misses = sighting.pixels - LENS.project(moved(sighting.points, pose))
    assert len(misses) == 24 and np.sqrt(np.mean(misses**2)) < 0.1


def test_covered_corners_are_left_out():
    picture, pose = photograph(60)
    picture[:, 370:] = 140
    sighting = find_board(picture, LENS, Board())
    assert 10 <= len(sighting.points) < 20
    assert np.abs(sighting.pixels - LENS.project(moved(sighting.points, pose))).max() < 0.5


def test_a_picture_without_the_board_gives_nothing():
    noise = np.random.default_rng(0).integers(0, 255, (30, 40, 3), np.uint8)
    assert find_board(cv2.resize(noise, (640, 480), interpolation=cv2.INTER_NEAREST), LENS, Board()) is None


@pytest.mark.parametrize(("paper", "size"), [("a4", (297, 210)), ("letter", (279.4, 215.9))])
def test_the_pdf_is_a_true_page_at_twenty_dots_a_millimetre(paper, size):
    pdf = board_pdf(paper)
    page = [float(side) * 25.4 / 72 for side in re.search(rb"/MediaBox \[ 0 0 (\S+) (\S+)", pdf).groups()]
    assert page == pytest.approx(size, abs=0.01)
    assert int(re.search(rb"/Width (\d+)", pdf)[1]) == round(20 * size[0])
    assert board_picture(20, margin=0).shape == (5 * 35 * 20, 7 * 35 * 20)
