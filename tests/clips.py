"""Small videos and folders of images for the tests to read."""

from pathlib import Path

import av
import numpy as np
from PIL import Image


def write_video(path, frames, codec="mpeg4", stamps=None, **options):
    """From bytes of shape (time, height, width, 3), at ten frames a second."""
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate=10)
        stream.height, stream.width = frames.shape[1:3]
        stream.pix_fmt, stream.bit_rate = "bgr0" if codec == "ffv1" else "yuv420p", 10**6
        for at, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            frame.pts = at if stamps is None else stamps[at]
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return Path(path)


def write_images(folder, frames, name="frame{}.png"):
    Path(folder).mkdir(exist_ok=True)
    for at, pixels in enumerate(frames):
        Image.fromarray(pixels).save(Path(folder, name.format(at)))
    return Path(folder)


def tinted(gray):
    return (gray[..., None] * np.array([1, 0.5, 0.25])).astype(np.uint8)
