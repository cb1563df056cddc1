"""Floors, tiles and pictures, drawn from random numbers."""

import colorsys
from random import Random

import cv2
import numpy as np

from cr_ros.geometry import Array

_SIZE = 256


def _image(shade: Array, colour: tuple[float, ...]) -> Array:
    return np.asarray(np.clip(shade[..., None] * colour * 255, 0, 255), np.uint8)


def _noise(rng: Random, rows: int, columns: int) -> Array:
    coarse = np.array([[rng.uniform(-1, 1) for _ in range(columns)] for _ in range(rows)])
    return cv2.resize(coarse, (_SIZE, _SIZE), interpolation=cv2.INTER_LINEAR)


def planks(rng: Random) -> Array:
    shade = 1 + 0.035 * _noise(rng, 96, 6)
    for top in range(0, _SIZE, 32):
        shade[top : top + 32] *= rng.uniform(0.92, 1.06)
        shade[top] *= 0.82
        shade[top : top + 32, rng.randrange(_SIZE)] *= 0.85
    return _image(shade, rng.choice(((0.74, 0.58, 0.4), (0.55, 0.39, 0.26), (0.8, 0.69, 0.53))))


def tiles(rng: Random) -> Array:
    shade = 1 + 0.02 * _noise(rng, 12, 12)
    for edge in range(0, _SIZE, 64):
        shade[edge : edge + 2] *= 0.82
        shade[:, edge : edge + 2] *= 0.82
    return _image(shade, rng.choice(((0.84, 0.84, 0.82), (0.7, 0.76, 0.8), (0.8, 0.75, 0.66))))


def rug(rng: Random) -> Array:
    shade = 0.7 + 0.05 * _noise(rng, 64, 64)
    for inset, factor in ((14, 1.5), (24, 0.8), (60, 1.15)):
        shade[inset:-inset, inset:-inset] *= factor
    return _image(shade, rng.choice(((0.7, 0.66, 0.6), (0.55, 0.56, 0.6), (0.66, 0.52, 0.44))))


def landscape(rng: Random, vivid: bool = True) -> Array:
    """Sky, sun and hills: in natural colours for a window, in any for a picture or a screen."""
    height = np.linspace(0, 1, _SIZE)[:, None, None]
    image = np.repeat((1 - height) * (0.4, 0.65, 0.98) + height * (0.95, 0.97, 1), _SIZE, axis=1)
    if vivid:
        cv2.circle(image, (rng.randint(40, 216), rng.randint(35, 70)), 24, (1, 0.85, 0.2), -1)
    for level in (0.45, 0.62, 0.8) if vivid else (0.75, 0.87):
        ridge = level + (0.16 if vivid else 0.05) * _noise(rng, 1, 6)[0]
        hue = rng.uniform(0.02, 0.45) if vivid else 0.28
        image[height[..., 0] > ridge] = colorsys.hsv_to_rgb(hue, 0.6, rng.uniform(0.45, 0.85))
    return (image * 255).astype(np.uint8)
