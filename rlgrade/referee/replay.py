"""Rendering an episode from its seed and actions. It is done in a subprocess, because renderers can crash."""

import faulthandler
import math
import os
import sys
import warnings
from contextlib import closing
from ctypes.util import find_library
from dataclasses import replace
from pathlib import Path
from typing import Any

from gymnasium.envs.registration import make

from rlgrade.model.permutation import Permutation
from rlgrade.referee.refereed_env import Episode, wrap_env
from rlgrade.referee.sprite_sheet import pack_frames
from rlgrade.sandbox.host.launch import LIBRARY_ENVIRONMENT
from rlgrade.sandbox.host.subprocesses import Subprocess, SubprocessError, serve_requests
from rlgrade.sandbox.rpc.codec import Codec

_MAX_SECONDS, _MAX_ACTIONS, _MAX_FRAMES, _MAX_MUJOCO_FRAMES = 12, 2000, 120, 40
_FRAME_WIDTH = 320
_TIMEOUT_SECONDS = 300

_Request = tuple[str, Permutation | None, bytes]  # The bytes hold the rest of the episode, whose arrays need the codec.


class ReplayRenderer:
    """Renders episodes in one subprocess, which starts on first use and again after a crash.

    `provided_directory` holds the course's environments.
    """

    def __init__(self, provided_directory: Path) -> None:
        self._provided_directory = str(provided_directory)
        self._process: Subprocess[None] | None = None

    def render(self, env_id: str, episode: Episode) -> bytes:
        """Return a sprite sheet of the start of `episode`, or b"" if `env_id` cannot be rendered."""
        if not self._process:
            self._process = Subprocess(_serve_replays, self._provided_directory, environment=LIBRARY_ENVIRONMENT)
        fields = Codec().encode([episode.seed, episode.options, episode.env_args, episode.actions[:_MAX_ACTIONS]])
        try:
            return self._process.send_request((env_id, episode.permutation, fields), bytes)
        except SubprocessError:
            self.close()
            return b""

    def close(self) -> None:
        """Stop the subprocess."""
        process, self._process = self._process, None
        if process:
            process.close()


def render_replay(env_id: str, episode: Episode, provided_directory: Path) -> bytes:
    """Render a single `episode` of `env_id`, as `ReplayRenderer(provided_directory)` does."""
    with closing(ReplayRenderer(provided_directory)) as renderer:
        return renderer.render(env_id, episode)


def _serve_replays(provided_directory: str) -> None:
    warnings.simplefilter("ignore")
    if sys.platform == "linux":
        os.environ["MUJOCO_GL"] = next((name.lower() for name in ("OSMesa", "EGL") if find_library(name)), "disable")
    sys.path.append(provided_directory)
    serve_requests(_handle_request, _Request)


def _handle_request(request: _Request) -> bytes:
    env_id, permutation, fields = request
    faulthandler.dump_traceback_later(_TIMEOUT_SECONDS, exit=True)
    sprite_sheet = _render_episode(env_id, replace(Episode(*Codec().decode(fields)), permutation=permutation))
    faulthandler.cancel_dump_traceback_later()
    return sprite_sheet


def _render_episode(env_id: str, episode: Episode) -> bytes:
    from PIL import Image

    env_args: dict[str, Any] = episode.env_args | {"render_mode": "rgb_array"}
    env: Any = wrap_env(make(env_id, **env_args), episode.permutation)
    max_seconds, max_frames = float(_MAX_SECONDS), _MAX_FRAMES
    if hasattr(env.unwrapped, "mujoco_renderer"):  # It is slow without a GPU.
        max_seconds, max_frames = _MAX_SECONDS / 3, _MAX_MUJOCO_FRAMES
        env.unwrapped.mujoco_renderer.width, env.unwrapped.mujoco_renderer.height = 240, 240
        env.unwrapped.model.vis.quality.shadowsize = env.unwrapped.model.vis.quality.offsamples = 0
    fps = env.metadata.get("render_fps", 30)
    actions = episode.actions[: int(fps * max_seconds)]
    stride = math.ceil(len(actions) / max_frames)
    env.reset(seed=episode.seed, options=episode.options)
    frames = []
    poster_index = -1
    for index, action in enumerate(actions):
        if index % stride == 0:
            frame = Image.fromarray(env.render())
            size = _FRAME_WIDTH, frame.height * _FRAME_WIDTH // frame.width
            frames.append(frame.resize(size, Image.Resampling.BOX))
        _, reward, *_ = env.step(action)
        if reward:  # The frame before the last reward shows a point being decided, or else how the episode went.
            poster_index = len(frames) - 1
    env.close()
    return pack_frames(frames, len(actions) / fps, poster_index % len(frames), env.metadata.get("replay_caption", ""))
