"""Each continuous world against what is known of it."""

import gymnasium as gym
import numpy as np
import pytest

from nightmare_envs import evaluate


def make(name, **options):
    return gym.make(f"Nightmare{name}-v0", **options).unwrapped


def test_no_step_jumps_the_continuous_ring():
    envs = gym.make_vec("NightmareRingOfFireContinuous-v0", 20_000, restart="uniform")
    before = np.hypot(*envs.reset(seed=0)[0].T)
    after = np.hypot(*envs.step(np.random.default_rng(0).normal(size=(20_000, 2)) * 3)[0].T)
    assert not ((before > 0.65) & (after < 0.55)).any()


@pytest.mark.parametrize("name", ["MountainCar", "MountainCarContinuous"])
def test_the_cars_equal_gymnasiums_bit_for_bit(name):
    ours, theirs, generator = gym.make(f"Nightmare{name}-v0"), gym.make(f"{name}-v0"), np.random.default_rng(0)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    arrivals = 0
    for episode in range(30):
        observation, _ = ours.reset(seed=episode if episode % 2 == 0 else None)
        np.testing.assert_array_equal(observation, theirs.reset(seed=episode if episode % 2 == 0 else None)[0])
        done = False
        while not done:
            push = np.sign(observation[1]) + generator.normal()
            action = np.float32([push]) if "Continuous" in name else int(np.clip(round(push), -1, 1)) + 1
            (observation, *rest), (expected, *expected_rest) = ours.step(action), theirs.step(action)
            assert (observation.tolist(), rest) == (expected.tolist(), expected_rest)
            done, arrivals = rest[1] or rest[2], arrivals + rest[1]
    assert arrivals > 10


@pytest.mark.parametrize(("policy", "score"), [("random", -200), ("momentum", -119.4), ("expert", -107.5)])
def test_the_cars_hand_made_policies(policy, score):
    result = evaluate("NightmareMountainCar-v0", policy, 100 if policy == "random" else 4000)
    assert result.mean == pytest.approx(score, abs=3 * result.standard_error + 0.05)


def test_the_cars_best_two_switch_plan():
    car, starts = make("MountainCar"), -0.6 + 0.2 * (np.arange(40) + 0.5) / 40
    x, first, until, then = (
        grid.ravel() for grid in np.meshgrid(starts, [0, 2], range(50), range(30, 90), indexing="ij")
    )
    states, steps = np.column_stack([x, 0 * x]), np.full(len(x), np.inf)
    for t in range(115):
        arrived = car.advance(states, np.where((until <= t) & (t < then), 2 - first, first))[2]
        steps[arrived] = np.minimum(steps[arrived], t + 1)
    assert steps.reshape(40, -1).min(axis=1).mean() == pytest.approx(97.7, abs=0.3)


@pytest.mark.parametrize("name", ["MountainCar", "MountainCarContinuous"])
def test_the_cars_rewards(name):
    time, goal, energy = (
        evaluate(f"Nightmare{name}-v0", "expert", 50, reward=kind) for kind in ("time", "goal", "energy")
    )
    np.testing.assert_array_equal(time.returns, -time.lengths)
    assert (goal.returns == 1).all()
    assert (np.abs(energy.returns - time.returns - 97) < 3.1).all()  # the climb, from anywhere on the valley floor


def test_the_regulator():
    env = make("LQR")
    assert env.riccati() == pytest.approx((-0.618034, 1.618034))
    gains = np.linspace(-1, 0, 1001)
    best = gains[np.argmax([env.linear_return(gain, gamma=0.8, horizon=100) for gain in gains])]
    assert env.riccati(0.8)[0] == pytest.approx(best, abs=1e-3)
    generator = np.random.default_rng(0)
    result = evaluate("NightmareLQR-v0", lambda s: -0.5 * s + 0.1 * generator.normal(), 2000)
    assert result.mean == pytest.approx(env.linear_return(-0.5, 0.1), abs=3 * result.standard_error)


def test_the_tee_ball():
    assert (evaluate("NightmareTeeBall-v0", "demonstration").returns < 0).all()
    assert (evaluate("NightmareTeeBall-v0", "expert").returns > 2.5).all()
    # A straight arm coasting into the ball: the bat meets it squarely, at the radius where it is 0.07 away.
    env, radius = make("TeeBall"), np.hypot(0.45, 0.85)
    angle = np.arctan2(-0.85, 0.45) - np.arcsin(0.07 / radius)
    env.reset(options={"state": [angle - 0.024, 0, 4, 0]})
    speed, launch = 1.6 * 4 * np.sqrt(radius**2 - 0.07**2), angle + np.pi / 2
    up, right = speed * np.sin(launch), speed * np.cos(launch)
    assert env.step([0.5, 0])[1] == pytest.approx(right * (up + np.sqrt(up**2 + 2 * 9.81 * 0.45)) / 9.81, rel=0.01)


def test_chosen_and_drawn_starts():
    car = make("MountainCar", restart=[(0.55, 0.01), (0.1, -0.02)])
    assert {tuple(car.reset(seed=seed)[0]) for seed in range(10)} == {tuple(np.float32([0.1, -0.02]))}
    for env, state, message in [
        (car, (0.55, 0.01), "no move"),
        (car, (2, 0), "from"),
        (make("ChainMDP"), 19, "no move"),
    ]:
        with pytest.raises(ValueError, match=message):
            env.reset(options={"state": state})
    with pytest.raises(ValueError, match="1000 starts in a row"):
        make("MountainCar", restart=[(0.55, 0.01)]).reset()
