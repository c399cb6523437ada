"""Filming a policy, a frame at a time, so that memory stays flat."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, repeat
from os import PathLike
from pathlib import Path
from typing import Any

import av
import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array
from PIL import Image, ImageChops

from nightmare_base.arguments import one_of, whole_number
from nightmare_envs.core.files import replacing
from nightmare_envs.core.world import World
from nightmare_envs.scoring.players import as_player, nominal_options, scored_greedily

_PALETTE_TOLERANCE = 32


def record_video(
    env: str | gym.Env,
    policy: Any,
    path: str | PathLike[str],
    *,
    seed: int = 0,
    max_steps: int = 500,
    episodes: int = 1,
    fps: int | None = None,
    greedy: bool | None = None,
) -> Path:
    """Film a policy from the nominal start, as `.mp4` (H.264) or `.gif`. Each last frame is held for a second.

    :param env: An id, or an env made with `render_mode="rgb_array"`.
    :param policy: Anything that `evaluate` takes.
    :param max_steps: Where the film of an episode stops.
    """
    env = gym.make(env, render_mode="rgb_array") if isinstance(env, str) else env
    if env.render_mode != "rgb_array":
        raise ValueError(f"Filming needs an env made with render_mode='rgb_array', not {env.render_mode!r}.")
    fps = whole_number("fps", env.metadata.get("render_fps", 30) if fps is None else fps, 1, 240)
    whole_number("max_steps", max_steps, 1)
    player = as_player(policy, env, scored_greedily(env) if greedy is None else greedy, seed)

    def frames(seed: int | None) -> Iterator[Any]:
        world = env.unwrapped
        observation, _ = env.reset(seed=seed, options=nominal_options(env) or None)
        for _ in range(max_steps):
            yield env.render()
            room: Any = create_empty_array(env.observation_space)
            batch = concatenate(env.observation_space, [observation], room)
            observation, _, terminated, truncated, _ = env.step(player(batch, getattr(world, "states", np.zeros(1)))[0])
            if isinstance(world, World):
                yield from world.view.lead_in(world.scene)
            if terminated or truncated:
                break
        yield from repeat(env.render(), fps)

    seeds = [seed] + [None] * (whole_number("episodes", episodes, 1) - 1)
    return write_video(chain.from_iterable(map(frames, seeds)), path, fps)


def write_video(frames: Iterable[np.ndarray], path: str | PathLike[str], fps: int) -> Path:
    """Encode RGB frames. The file appears only when it is whole."""
    path, frames = Path(path), iter(frames)
    is_gif = one_of("video suffix", path.suffix.lower(), (".mp4", ".gif")) == ".gif"
    options = {} if is_gif else {"movflags": "faststart"}
    with replacing(path) as draft, av.open(str(draft), "w", options=options) as container:
        first = next(frames)
        height, width = (side + side % 2 for side in first.shape[:2])  # yuv420p needs even sizes
        stream: Any = container.add_stream("gif" if is_gif else "libx264", rate=fps)
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = width, height, "pal8" if is_gif else "yuv420p"
        codec.options = {} if is_gif else {"preset": "veryfast", "crf": "22"}
        convert = _paletted() if is_gif else lambda pixels: av.VideoFrame.from_ndarray(pixels, format="rgb24")
        for number, pixels in enumerate(chain([first], frames)):
            margins = (0, height - pixels.shape[0]), (0, width - pixels.shape[1]), (0, 0)
            frame = convert(np.pad(pixels, margins, mode="edge"))
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def _paletted() -> Callable[[np.ndarray], av.VideoFrame]:
    """Keeps one palette while it serves, since a GIF can store just the changes only under the same palette."""
    palette: Image.Image | None = None

    def convert(pixels: np.ndarray) -> av.VideoFrame:
        nonlocal palette
        image = Image.fromarray(pixels)
        indexed = image.quantize(palette=palette, dither=Image.Dither.NONE) if palette else None
        if (
            not indexed
            or np.max(ImageChops.difference(image, indexed.convert("RGB")).getextrema()) > _PALETTE_TOLERANCE
        ):
            palette = image.quantize(255, Image.Quantize.MAXCOVERAGE)
            indexed = image.quantize(palette=palette, dither=Image.Dither.NONE)
        colours = np.full((256, 4), (0, 0, 0, 0), np.uint8)
        listed = np.reshape(indexed.getpalette() or [], (-1, 3))[:255]
        colours[: len(listed), 0], colours[: len(listed), 1:] = 255, listed
        return av.VideoFrame.from_ndarray((np.asarray(indexed), colours), format="pal8")

    return convert
