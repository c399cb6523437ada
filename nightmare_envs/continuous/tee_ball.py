"""A two-joint arm that bats a ball off a tee."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Unpack

import numpy as np

from nightmare_envs.continuous.box import BoxWorld, unit_box
from nightmare_envs.core.dynamics import Controller
from nightmare_envs.core.jit import kernel
from nightmare_envs.core.rng import RandomStreams
from nightmare_envs.core.validation import within
from nightmare_envs.core.world import WorldOptions

SHOULDER, ELBOW, SHOULDER_SPEED, ELBOW_SPEED, TIME, GAP, BALL_RIGHT, BALL_UP = range(8)
LINK, BALL, CONTACT, GROUND, GRAVITY = 0.55, (0.45, -0.85), 0.07, -1.3, 9.81
_STEPS, _SUBSTEPS, _DT = 24, 8, 0.05 / 8
_TORQUE, _FRICTION, _RESTITUTION, _MISS_COST = 12.0, 1.5, 0.6, 10.0
_WOUND_UP = -3.0, 1.6


class TeeBallEnv(BoxWorld):
    """A motor skill, to be shown roughly and then improved: swing a bat so that the ball flies far.

    Seen from the side, the shoulder is at the origin. The arm and the bat are 0.55 m each, and the ball rests at
    (0.45, -0.85), above ground at -1.3. Each joint accelerates at 12 a - 1.5 w rad/s^2, for its action a in
    [-1, 1] and speed w, and stops at its limit. A step is 0.05 s.

    When the bat comes within 0.07 of the ball, the ball leaves along the contact's normal, at 1.6 times the bat's
    speed along it. The episode ends, and pays the metres that the ball flies to the right. After 24 steps without
    a hit it ends too, and costs 10 for each metre of the narrowest gap. No other step pays.

    The observation is both angles, both speeds, the share of the time used, and the narrowest gap so far. A chosen
    state is the first four. The start is at rest, within 0.05 of the angles (-3, 1.6); `restart="uniform"` is at
    rest at any angles. The controller `"demonstration"` keeps its elbow bent and misses; `"expert"` hits.
    """

    metadata = {**BoxWorld.metadata, "render_fps": 20}  # noqa: RUF012
    view_name = "nightmare_envs.rendering.tee_ball:TeeBallView"
    low, high = np.array([-3.6, -0.4, -8, -8, 0, 0]), np.array([0.6, 2.4, 8, 8, 1, 2.2])

    def __init__(self, **options: Unpack[WorldOptions]) -> None:
        super().__init__(unit_box(2), **options)

    def step_kernel(self, *arrays: np.ndarray) -> None:
        _step(self.low, self.high, *arrays)

    def observe(self, states: np.ndarray) -> np.ndarray:
        return states[:, :BALL_RIGHT].astype(np.float32)

    def nominal(self, rng: RandomStreams) -> np.ndarray:
        return _begin(_WOUND_UP + 0.1 * (rng.random(2) - 0.5))

    def uniform(self, rng: RandomStreams) -> np.ndarray:
        return _begin(super().uniform(rng)[:, :2])

    def parse_state(self, state: object) -> np.ndarray:
        return _begin(within("state", state, self.low[:TIME], self.high[:TIME])[None])[0]

    def playable(self, states: np.ndarray) -> np.ndarray:
        return states[:, GAP] > 0

    def controllers(self) -> Mapping[str, Controller]:
        return {"expert": partial(_swing, 1.0, 0.2), "demonstration": partial(_swing, 0.6, 1.5)}


def _swing(effort: float, elbow: float, states: np.ndarray) -> np.ndarray:
    """A steady push at the shoulder, and a spring that pulls the elbow to an angle."""
    pull = np.clip(0.6 * (elbow - states[:, ELBOW]) - 0.1 * states[:, ELBOW_SPEED], -1, 1)
    return np.column_stack([np.full(len(states), effort), pull])


def _begin(joints: np.ndarray) -> np.ndarray:
    states = np.zeros((len(joints), BALL_UP + 1))
    states[:, : joints.shape[1]] = joints
    _measure_gaps(states)
    return states


@kernel
def flight_time(speed_up: float) -> float:
    return (speed_up + math.sqrt(speed_up**2 + 2 * GRAVITY * (BALL[1] - GROUND))) / GRAVITY


@kernel
def _contact(state: np.ndarray) -> tuple[float, float, float]:
    """The gap between bat and ball, and the velocity at which the ball would leave."""
    arm, bat = state[SHOULDER], state[SHOULDER] + state[ELBOW]
    elbow_x, elbow_y, bat_x, bat_y = LINK * math.cos(arm), LINK * math.sin(arm), math.cos(bat), math.sin(bat)
    along = min(max((BALL[0] - elbow_x) * bat_x + (BALL[1] - elbow_y) * bat_y, 0), LINK)
    normal_x, normal_y = BALL[0] - elbow_x - along * bat_x, BALL[1] - elbow_y - along * bat_y
    distance = max(math.sqrt(normal_x**2 + normal_y**2), 1e-9)
    arm_turn, bat_turn = state[SHOULDER_SPEED], along * (state[SHOULDER_SPEED] + state[ELBOW_SPEED])
    closing = (arm_turn * elbow_x + bat_turn * bat_x) * normal_y - (arm_turn * elbow_y + bat_turn * bat_y) * normal_x
    kick = (1 + _RESTITUTION) * max(closing, 0) / distance**2
    return max(distance - CONTACT, 0), kick * normal_x, kick * normal_y


@kernel
def _measure_gaps(states: np.ndarray) -> None:
    for i in range(len(states)):
        states[i, GAP] = _contact(states[i])[0]


@kernel
def _step(
    low: np.ndarray, high: np.ndarray, states: np.ndarray, actions: np.ndarray, rewards: np.ndarray, over: np.ndarray
) -> None:
    for i in range(len(states)):
        state = states[i]
        for _ in range(_SUBSTEPS):
            for joint in range(2):
                speed = state[SHOULDER_SPEED + joint]
                speed += _DT * (_TORQUE * min(max(actions[i, joint], -1), 1) - _FRICTION * speed)
                angle = state[joint] + _DT * speed
                state[joint] = min(max(angle, low[joint]), high[joint])
                state[SHOULDER_SPEED + joint] = speed if state[joint] == angle else 0
            gap, right, up = _contact(state)
            state[GAP] = min(state[GAP], gap)
            if gap == 0:
                state[BALL_RIGHT], state[BALL_UP] = right, up
                break
        state[TIME] = min(round(state[TIME] * _STEPS + 1) / _STEPS, 1)
        over[i] = state[GAP] == 0 or state[TIME] == 1
        rewards[i] = state[BALL_RIGHT] * flight_time(state[BALL_UP]) - _MISS_COST * state[GAP] if over[i] else 0
