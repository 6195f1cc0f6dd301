"""The Box2D world of the cart and pole, as a Gymnasium environment. You use it through `cartpole_play.CartPole`."""

import math
from typing import Any

import Box2D
import gymnasium
import numpy as np

ENV_ID = "PoleSwingup-v0"
FRAMES_PER_SECOND = 30
GRAVITY = 10.0
FORCE = 0.15
WALL = 2.3
CART_WIDTH, CART_HEIGHT, CART_MASS = 0.3, 0.2, 0.03
POLE_WIDTH, POLE_LENGTH, POLE_MASS = 0.04, 1.2, 0.0048
FRICTION, RESTITUTION = 0.001, 0.5


def measure(angle: float) -> float:
    """Return the referee's score for one frame: +1 within π/4 of upright, -1 beyond 3π/4, else 0."""
    return float(abs(angle) < math.pi / 4) - float(abs(angle) > 3 * math.pi / 4)


class PoleSwingup(gymnasium.Env):
    """A pole hinged to a cart that slides between two walls.

    Observation: x, its velocity, the angle, its velocity. The angle is in [-π, π]: 0 is upright, positive is leftwards.
    Action: 0 pushes left, 1 does nothing, 2 pushes right, for one frame.
    Reward: `measure` of the angle. No state is terminal.
    Start: at rest at `options["x"]` and `options["angle"]`, each 0 if left out. Without options, a random state.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": FRAMES_PER_SECOND}

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.action_space = gymnasium.spaces.Discrete(3)
        upper_bounds = np.array([2 * WALL, 100.0, math.pi, 100.0])
        self.observation_space = gymnasium.spaces.Box(-upper_bounds, upper_bounds, dtype=np.float64)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        if options:
            x, angle = float(options.get("x", 0.0)), float(options.get("angle", 0.0))
            if not abs(x) <= WALL - CART_WIDTH / 2 or not math.isfinite(angle):
                raise ValueError(f"x must lie within ±{WALL - CART_WIDTH / 2:g} and the angle must be finite")
        else:
            # A learner seldom gets the pole up by chance, so a good share of the starts are near the top.
            spread = 0.3 if self.np_random.random() < 0.4 else math.pi
            x, angle = self.np_random.uniform(-1.5, 1.5), self.np_random.uniform(-spread, spread)
        self._build(x, angle)
        return self._observe()

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.cart.ApplyForceToCenter((FORCE * (int(action) - 1), 0.0), True)
        self.world.Step(1 / FRAMES_PER_SECOND, 8, 3)
        observation, info = self._observe()
        return observation, measure(info["angle"]), False, False, info

    def render(self) -> np.ndarray | None:
        return draw(self.cart.position.x, self.pole.angle) if self.render_mode else None

    def _observe(self) -> tuple[np.ndarray, dict]:
        angle = math.remainder(self.pole.angle, math.tau)
        state = [self.cart.position.x, self.cart.linearVelocity.x, angle, self.pole.angularVelocity]
        return np.array(state), {"angle": angle}

    def _build(self, x: float, angle: float) -> None:
        """Make a new world. Moving the bodies of the old one would tear the hinge and keep stale contact forces."""
        self.world = Box2D.b2World(gravity=(0, -GRAVITY), doSleep=False)
        track = self.world.CreateStaticBody()
        for centre, half in [((0, -1), (WALL, 1)), ((-WALL - 1, 0), (1, 50)), ((WALL + 1, 0), (1, 50))]:
            track.CreatePolygonFixture(box=(*half, centre, 0), friction=FRICTION)

        hinge = (x, CART_HEIGHT / 2 + 0.015)  # Box2D rests one polygon this far above another.
        self.cart = self.world.CreateDynamicBody(position=hinge, fixedRotation=True)
        self.cart.CreatePolygonFixture(
            box=(CART_WIDTH / 2, CART_HEIGHT / 2),
            density=CART_MASS / (CART_WIDTH * CART_HEIGHT),
            friction=FRICTION,
            restitution=RESTITUTION,
        )
        self.pole = self.world.CreateDynamicBody(position=hinge, angle=angle)
        self.pole.CreatePolygonFixture(
            box=(POLE_WIDTH / 2, POLE_LENGTH / 2, (0, POLE_LENGTH / 2), 0),
            density=POLE_MASS / (POLE_WIDTH * POLE_LENGTH),
            maskBits=0,
        )
        self.world.CreateRevoluteJoint(bodyA=self.cart, bodyB=self.pole, anchor=hinge)


def draw(x: float, angle: float, scale: int = 80) -> np.ndarray:
    """Return a picture of the cart and pole as RGB bytes, at `scale` pixels a metre."""
    from PIL import Image, ImageDraw

    def pixel(right: float, up: float) -> tuple[float, float]:
        return (3.5 + right) * scale, (1.4 - up) * scale

    image = Image.new("RGB", (7 * scale, round(2.8 * scale)), "white")
    pen = ImageDraw.Draw(image)
    floor = -CART_HEIGHT / 2
    track = [pixel(-WALL, 0.3), pixel(-WALL, floor), pixel(WALL, floor), pixel(WALL, 0.3)]
    pen.line(track, fill="#666666", width=2)
    pen.rectangle([pixel(x - CART_WIDTH / 2, -floor), pixel(x + CART_WIDTH / 2, floor)], fill="#1f5fa8")
    tip = pixel(x - POLE_LENGTH * math.sin(angle), POLE_LENGTH * math.cos(angle))
    pen.line([pixel(x, 0), tip], fill="#d9730d", width=max(2, round(POLE_WIDTH * scale)))
    return np.array(image)


if ENV_ID not in gymnasium.registry:
    gymnasium.register(ENV_ID, entry_point="swingup_physics:PoleSwingup", disable_env_checker=True)
