"""A small ray tracer for the stand-in of 3DIdent: a teapot of ellipsoids under a spotlight.

The ten factors have 3DIdent's order: x, y and z; three Euler angles and the spotlight's
angle; the hues of object, spotlight and ground, each over half the circle. The spotlight goes
through half a turn. The Euler angles go through a quarter, not 3DIdent's half: at the ends of that,
two of them turn the object about one axis, and no image tells them apart.
"""

import math

import numpy as np
from matplotlib.colors import hsv_to_rgb
from numba import njit
from scipy.spatial.transform import Rotation

from unbraid._kernels.cpu.compiling import cached_if_possible

# Centre, semi-axes, and tilt about y in degrees. The spout and the handle break every symmetry.
_PARTS = (
    ((0.0, 0.0, 0.0), (1.5, 1.3, 1.05), 0),  # body
    ((0.0, 0.0, 1.25), (0.4, 0.4, 0.5), 0),  # knob
    ((1.95, 0.0, 0.45), (1.25, 0.36, 0.36), -45),  # spout
    ((-1.85, 0.0, 0.65), (0.75, 0.24, 0.22), 0),  # handle: top, back and bottom
    ((-2.5, 0.0, 0.1), (0.24, 0.24, 0.7), 0),
    ((-1.8, 0.0, -0.5), (0.85, 0.24, 0.22), -15),
)
# The body has the object's hue. The other parts are white or black, to show in a few pixels.
_GREYS = np.array([np.nan, 1.0, 0.0, 1.0, 1.0, 1.0])
_REACH = 3.3  # of the object, from its centre
_TRAVEL, _HEIGHT = 2.0, 4.8  # of that centre either way, and its mean above the ground
_EYE, _HALF_VIEW = np.array([9.5, -9.5, _HEIGHT + 10.0]), 0.32
_SPOT_RADIUS, _SPOT_HEIGHT, _SPOT_CONE = 4.0, _HEIGHT + 9.0, math.cos(math.radians(17.5))
_SUN = np.array([2.0, -6.0, 3.0]) / 7
_RAYS = 3  # across a pixel, each way


def render(latents: np.ndarray, size: int) -> np.ndarray:
    """uint8 images of shape (rows, size, size, 3), for latents in [-1, 1] of shape (rows, 10)."""
    latents = latents.astype(np.float64)
    angles, count = latents[:, 3:] * np.pi / 2, len(latents)
    places = _TRAVEL * latents[:, :3] + [0, 0, _HEIGHT]
    turns = Rotation.from_euler("xyz", angles[:, :3] / 2).as_matrix()
    centres, semi_axes, tilts = (np.array(column, float) for column in zip(*_PARTS, strict=True))
    tilted = Rotation.from_euler("y", tilts[:, None], degrees=True).as_matrix()
    # Each part is the unit ball in the coordinates `maps @ (point - centres)`.
    maps = np.einsum("nij,pjk->npki", turns, tilted) / semi_axes[:, :, None]
    centres = places[:, None] + np.einsum("nij,pj->npi", turns, centres)
    around = _SPOT_RADIUS * np.column_stack([np.sin(angles[:, 3]), np.cos(angles[:, 3])])
    lamps = np.column_stack([around, np.full(count, _SPOT_HEIGHT)])
    hues, saturations = angles[:, 4:] / (2 * np.pi) % 1, np.tile([1.0, 0.8, 0.6], (count, 1))
    colours = hsv_to_rgb(np.stack([hues, saturations, np.ones_like(hues)], axis=-1))

    light = np.zeros((count, size, size, 3))
    _trace(_rays(size * _RAYS), places, np.ascontiguousarray(maps), centres, lamps, colours, light)
    return (255 * np.sqrt((light / _RAYS**2).clip(0, 1))).round().astype(np.uint8)


def _rays(side: int) -> np.ndarray:
    ahead = np.array([0, 0, _HEIGHT]) - _EYE
    ahead /= np.linalg.norm(ahead)
    right = np.cross(ahead, [0, 0, 1])
    right /= np.linalg.norm(right)
    across = _HALF_VIEW * ((np.arange(side) + 0.5) * 2 / side - 1)
    rays = ahead + across[:, None, None] * np.cross(ahead, right) + across[:, None] * right
    return rays / np.linalg.norm(rays, axis=-1, keepdims=True)


Vector = tuple[float, float, float]


@njit(inline="always")
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@njit(inline="always")
def _along(start: Vector, length: float, way: Vector) -> Vector:
    return start[0] + length * way[0], start[1] + length * way[1], start[2] + length * way[2]


@njit(inline="always")
def _unit(a: Vector) -> Vector:
    return _along((0.0, 0.0, 0.0), 1 / math.sqrt(_dot(a, a)), a)


@njit(inline="always")
def _vector(row: np.ndarray) -> Vector:
    return row[0], row[1], row[2]


@njit(inline="always")
def _mapped(matrix: np.ndarray, a: Vector) -> Vector:
    return _dot(_vector(matrix[0]), a), _dot(_vector(matrix[1]), a), _dot(_vector(matrix[2]), a)


@njit(fastmath=True, error_model="numpy")
def _first_hit(
    start: Vector, way: Vector, place: Vector, maps: np.ndarray, centres: np.ndarray
) -> tuple[float, int]:
    """The distance to the nearest part, and which it is; -1 if the ray passes the object."""
    nearest, which = 1e9, -1
    offset = _along(start, -1.0, place)
    if _dot(offset, offset) - _dot(offset, way) ** 2 < _REACH**2:
        for part in range(len(maps)):
            origin = _mapped(maps[part], _along(start, -1.0, _vector(centres[part])))
            heading = _mapped(maps[part], way)
            square, middle = _dot(heading, heading), -_dot(origin, heading)
            room = middle**2 - square * (_dot(origin, origin) - 1)
            distance = (middle - math.sqrt(max(room, 0.0))) / square
            if room > 0 and 1e-6 < distance < nearest:
                nearest, which = distance, part
    return nearest, which


@cached_if_possible
@njit(fastmath=True, error_model="numpy", nogil=True)
def _trace(
    rays: np.ndarray,
    places: np.ndarray,
    maps: np.ndarray,
    centres: np.ndarray,
    lamps: np.ndarray,
    colours: np.ndarray,
    light: np.ndarray,
) -> None:
    """Add each ray's light to its pixel. Surfaces are matt, and only the lamp casts shadows."""
    eye, sun = _vector(_EYE), _vector(_SUN)
    for image in range(len(places)):
        place, lamp = _vector(places[image]), _vector(lamps[image])
        beam, parts = _unit(_along(lamp, -1.0, place)), (maps[image], centres[image])
        for row, column in np.ndindex(rays.shape[0], rays.shape[1]):
            way = _vector(rays[row, column])
            distance, part = _first_hit(eye, way, place, *parts)
            if part < 0:
                point, normal = _along(eye, -eye[2] / way[2], way), (0.0, 0.0, 1.0)
            else:
                point, matrix = _along(eye, distance, way), maps[image, part]
                local = _mapped(matrix, _along(point, -1.0, _vector(centres[image, part])))
                normal = _unit(_mapped(matrix.T, local))
            to_lamp = _unit(_along(lamp, -1.0, point))
            spot = max(_dot(normal, to_lamp), 0.0) if _dot(to_lamp, beam) > _SPOT_CONE else 0.0
            if spot > 0 and _first_hit(point, to_lamp, place, *parts)[1] >= 0:
                spot = 0.0
            white = 0.08 + 0.4 * max(_dot(normal, sun), 0.0)
            for band in range(3):
                surface = colours[image, 2 if part < 0 else 0, band]
                surface = _GREYS[part] if part > 0 else surface
                shine = surface * (white + 0.6 * spot * colours[image, 1, band])
                light[image, row // _RAYS, column // _RAYS, band] += shine
