import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from minimarket.calibration import space, verdicts
from minimarket.calibration.board import Board
from minimarket.calibration.sighting import Sighting
from minimarket.calibration.solve import PoorCalibration, motion, solve, unseen_errors
from minimarket.core.camera import Pinhole, look_at, moved

LENS = Pinhole(1280, 720, 910, 910, 640, 360, (0.05, -0.02, 0, 0, 0))
ASKED = [0, 7.5, *range(30, 361, 30)]


def scene(seed=0, cameras=3, ratio=1.0, tilt=0.0, slip=0.0, loose=0.0):
    """True poses, and sightings with noise in their corners and their own poses."""
    random, corners = np.random.default_rng(seed), Board().corners
    board = motion((0, 0, random.uniform(0, 6))) @ motion((tilt, 0, 0), (0.02, -0.01, 0))
    eyes = [(0.5 * np.cos(a), 0.5 * np.sin(a), random.uniform(0.3, 0.6)) for a in random.uniform(0, 6.3, cameras)]
    poses = {f"c{index}": look_at(np.array(eye), np.zeros(3)) for index, eye in enumerate(eyes)}
    sightings = {name: {} for name in poses}
    for stop, degrees in enumerate(ASKED):
        turned = motion((0, 0, np.radians(ratio * degrees + slip * (stop > 6)))) @ board
        for name, pose in poses.items():
            true = motion(random.normal(0, loose * (name == "c1"), 3)) @ np.linalg.inv(pose) @ turned
            pixels = LENS.project(moved(corners, true)) + random.normal(0, 0.1, (24, 2))
            if stop < 2 or random.random() < 0.85:
                sightings[name][stop] = Sighting(corners, pixels, true @ motion(*random.normal(0, 0.002, (2, 3))))
    return poses, sightings, dict.fromkeys(poses, LENS)


@pytest.mark.parametrize(("seed", "cameras", "tilt"), [(0, 1, 0), (1, 2, 0.35), (2, 4, 0), (3, 3, 0.2)])
def test_poses_are_found_without_a_first_guess_from_a_flat_or_propped_board(seed, cameras, tilt):
    poses, sightings, lenses = scene(seed, cameras, tilt=tilt)
    sightings["c0"][1].pixels[3] += 30  # One corner is wild.
    found = solve(sightings, lenses).poses
    frame = motion((0, 0, space.heading(list(found.values()), list(poses.values()))))
    frame[2, 3] = poses["c0"][2, 3] - found["c0"][2, 3]
    for name, pose in poses.items():
        miss = np.linalg.inv(pose) @ frame @ found[name]
        assert np.linalg.norm(miss[:3, 3]) < 0.001
        assert np.degrees(Rotation.from_matrix(miss[:3, :3]).magnitude()) < 0.1


def judge_motor(**faults):
    _, sightings, lenses = scene(cameras=2, **faults)
    verdicts.check_motor(verdicts.measure_turning(ASKED, solve(sightings, lenses).angles), 3200, reverse=False)


def test_a_sound_motor_passes():
    judge_motor()


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ({"ratio": -1}, "`reverse: true`.$"),
        ({"ratio": 0.5}, "about 6[34]"),
        ({"ratio": 16}, "about 200:"),
        ({"ratio": -2}, r"(?s)`reverse: true`.*about 1600"),
        ({"ratio": 1.003}, r"turns 361\.1°"),
        ({"ratio": 0}, "does not turn"),
        ({"slip": 1.8}, "unevenly"),
    ],
)
def test_a_wrong_drive_is_refused_with_the_setting_that_puts_it_right(faults, message):
    with pytest.raises(PoorCalibration, match=message):
        judge_motor(**faults)


def test_a_board_that_faces_away_for_half_the_turn_still_gives_the_ratio():
    angles = {stop: np.radians((ASKED[stop] + 180) % 360) for stop in (0, 8, 9, 10, 11, 12, 13)}
    assert verdicts.measure_turning(ASKED, angles).ratio == pytest.approx(1)


def test_a_hand_may_miss_by_a_little_but_not_turn_the_wrong_way():
    verdicts.check_hand(verdicts.Turning(1.004, 2, 330), 4)
    for turning, message in ((verdicts.Turning(-1, 1, 330), "clockwise"), (verdicts.Turning(1, 9, 330), "by 9°")):
        with pytest.raises(PoorCalibration, match=message):
            verdicts.check_hand(turning, 4)


def test_a_loose_camera_is_the_only_one_blamed():
    _, sightings, lenses = scene(cameras=4, loose=0.004)
    errors = unseen_errors(solve(sightings, lenses), sightings, lenses)
    with pytest.raises(PoorCalibration, match=r'^camera "c1" is off by [^\n]*$'):
        verdicts.check_cameras(errors, dict.fromkeys(errors, 1), dict.fromkeys(errors, 0.6), Board(), 0.003)


def test_a_camera_that_hardly_sees_the_board_is_named():
    _, sightings, lenses = scene()
    sightings["c2"] = {0: sightings["c2"][0]}
    with pytest.raises(PoorCalibration, match=r'"c2" \(1\)'):
        solve(sightings, lenses)


@pytest.mark.parametrize(
    ("ratios", "message"),
    [
        ([0.97, 0.971, 0.969], "33.9 mm.*wrong size"),
        ([1.001, 0.97, 0.999], '^camera "b" reads depth -18.0 mm'),
        ([1, 1, np.nan], '"c" has no depth'),
    ],
)
def test_depth_blames_the_print_if_all_cameras_disagree_and_else_the_camera(ratios, message):
    with pytest.raises(PoorCalibration, match=message):
        errors, ranges = dict.fromkeys("abc", 0), dict.fromkeys("abc", 0.6)
        verdicts.check_cameras(errors, dict(zip("abc", ratios, strict=True)), ranges, Board(), 0.003)


def test_the_tallest_item_just_touches_the_edge_of_the_picture():
    lens, pose = Pinhole(400, 401, 400, 400, 200, 200), look_at(np.array([0.55, 0, 0.102]), np.array([0, 0, 0.102]))
    assert space.tallest(0.1, 1, pose, lens) == pytest.approx(0.35)
    assert space.tallest(0.1, 1, pose, lens, nearest=0.51) == 0
