"""Frames to search, from a RealSense camera or one of its recordings, with the depth aligned to the colour."""

from collections.abc import Generator, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyrealsense2 as rs

from minimarket.core.errors import MinimarketError
from minimarket.core.frame import Frame, as_frame
from minimarket.rig.devices import DeviceFault
from minimarket.rig.drivers import camera_bus
from minimarket.rig.drivers.usb import CameraBus

_PATIENCE_MS = 5000
_PLAYBACK_PATIENCE_MS = 30_000
_MOST_SKEW_MS = 50
_CHANNELS = {rs.format.rgb8: 1, rs.format.rgba8: 1, rs.format.bgr8: -1, rs.format.bgra8: -1}


def camera_frames(serial: str | None = None, bus: CameraBus | None = None) -> Generator[Frame]:
    """Always the newest frame, so that a slow reader skips frames and never falls behind."""
    bus = bus or camera_bus()
    devices = bus.devices()
    if serial is None and len(devices) == 1:
        (serial,) = devices
    if serial not in devices:
        remedy = f"Choose {' or '.join(f'camera:{one}' for one in sorted(devices))}." if devices else "Check its cable."
        fault = "several cameras are" if devices and not serial else f"no camera {serial or ''}".strip() + " is"
        raise DeviceFault(f"{fault} plugged in. {remedy}")
    pipeline, config = rs.pipeline(bus.context), rs.config()
    config.enable_stream(rs.stream.depth)
    config.enable_stream(rs.stream.color)
    try:
        pipeline.set_device(devices[serial])
        device = pipeline.start(config).get_device()
        # A capture fixes these, and the camera remembers.
        for sensor in device.query_sensors():
            for option in (rs.option.enable_auto_exposure, rs.option.enable_auto_white_balance):
                if sensor.supports(option):
                    sensor.set_option(option, 1)
        yield from _paired(pipeline, device)
        raise DeviceFault(f"camera {serial} stopped sending frames. Unplug it and plug it in again.")
    except RuntimeError as error:  # The SDK raises nothing more particular.
        raise DeviceFault(f"camera {serial} does not stream: {error}. Close any other program that uses it.") from None
    finally:
        with suppress(RuntimeError):
            pipeline.stop()


def recorded_frames(path: Path) -> Generator[Frame]:
    """A recording's frames, once, at the reader's own pace. The SDK may drop the first one or two."""
    if not path.is_file():
        raise MinimarketError(f"{path}: does not exist. Check the path.")
    pipeline, config, count = rs.pipeline(rs.context({"dds": False})), rs.config(), 0
    try:
        config.enable_device_from_file(str(path), repeat_playback=False)
        playback = config.resolve(pipeline).get_device().as_playback()
        playback.set_real_time(False)
        # What is played while the pipeline starts is lost, and on a busy computer that can be the whole file.
        playback.pause()
        device = pipeline.start(config).get_device()
        playback.resume()
        for frame in _paired(pipeline, device):
            count += 1
            yield frame
        if count and playback.current_status() != rs.playback_status.stopped:
            raise RuntimeError(f"it stalls after {count:,} frames")
    except RuntimeError as error:
        raise MinimarketError(f"{path}: is not a whole RealSense recording ({error}). Record it again.") from None
    finally:
        with suppress(RuntimeError):
            pipeline.stop()
    if not count:
        raise MinimarketError(f"{path}: has no frame with both depth and colour. Record both, the colour as RGB8.")


def _paired(pipeline: rs.pipeline, device: rs.device) -> Iterator[Frame]:
    """Ends when the frames do."""
    align, last, waited = rs.align(rs.stream.color), None, 0
    scale = device.first_depth_sensor().get_depth_scale()
    # In a recording, a stream that has a gap may come back.
    patience, unpaired = (_PLAYBACK_PATIENCE_MS, 0) if device.is_playback() else (_PATIENCE_MS, 30)
    while waited < patience:
        # Asked first, since the last frame may come between the wait and the question.
        ended = device.is_playback() and device.as_playback().current_status() == rs.playback_status.stopped
        came, frames = pipeline.try_wait_for_frames(100)
        waited += unpaired if came else 100
        if not came:
            if ended:
                return
            continue
        depth, color = frames.get_depth_frame(), frames.get_color_frame()
        # When one stream stalls, the SDK goes on pairing the other with its last frame.
        if not depth or not color or color.frame_number == last or color.profile.format() not in _CHANNELS:
            continue
        same_clock = depth.frame_timestamp_domain == color.frame_timestamp_domain
        if same_clock and abs(depth.timestamp - color.timestamp) > max(_MOST_SKEW_MS, 600 / depth.profile.fps()):
            continue
        last, waited = color.frame_number, 0
        picture = np.asarray(color.get_data())[..., :3][..., :: _CHANNELS[color.profile.format()]].copy()
        aligned = np.asarray(align.process(frames).get_depth_frame().get_data())
        yield as_frame(picture, aligned, color.profile.as_video_stream_profile().get_intrinsics(), scale)
