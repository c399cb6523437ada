"""A teacher's own map: its letters, its textbook values, the ways it is typed, and its pictures."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import MAPS
from numpy.testing import assert_allclose

from nightmare_envs import FiniteMDP, FiniteMDPEnv, exact
from nightmare_envs.rendering import paint

CLIFF = {
    "layout": ["." * 12] * 3 + ["S" + "C" * 10 + "G"],
    "legend": {"C": (-100, "cliff"), "G": "end"},
    "step_reward": -1,
    "gamma": 1,
}


def make(layout, **options):
    return gym.make("NightmareRingOfFire-v0", layout=layout, **options).unwrapped


@pytest.mark.parametrize("slippery", [False, True])
@pytest.mark.parametrize("name", MAPS)
def test_frozen_lakes_maps_load_as_they_are(name, slippery):
    lake = gym.make("FrozenLake-v1", map_name=name, is_slippery=slippery)
    for layout in MAPS[name], lake.unwrapped.desc, "\n".join(MAPS[name]).lower():
        ours = make(layout, slip=2 / 3 * slippery, slip_to="sides")
        assert_allclose(exact.solve(ours).values, exact.solve(FiniteMDP.from_gymnasium(lake)).values, atol=1e-8)


def test_f_is_fire_unless_the_map_is_a_lake():
    assert exact.solve(make("SFG", gamma=1)).values[0] == 90
    assert exact.solve(make("SFG", gamma=1, legend="FrozenLake")).values[0] == 1
    assert exact.solve(make("HSFG", gamma=1, legend={"H": (-1, "end")})).values[1] == 1


@pytest.mark.parametrize("slip", [0, 2 / 3])
def test_a_cliff_costs_and_sends_the_agent_back_as_gymnasiums_does(slip):
    env, theirs = make(**CLIFF, slip=slip, slip_to="sides"), gym.make("CliffWalking-v1", is_slippery=bool(slip))
    assert_allclose(exact.solve(env).values[:37], exact.solve(FiniteMDP.from_gymnasium(theirs, gamma=1)).values[:37])
    seen = set()
    for seed in range(20):
        env.reset(seed=seed)
        seen.add(env.step(1)[:3])
    assert seen == {(36, -100, False)} | ({(36, -1, False), (24, -1, False)} if slip else set())


def test_russell_and_norvigs_four_by_three_world():
    legend = {"+": (0.96, "end"), "-": (-1.04, "end")}  # in the book, the last step costs too
    env = make("...+\n.#.-\nS...", legend=legend, step_reward=-0.04, gamma=1, slip=0.2, slip_to="sides")
    book = [0.812, 0.868, 0.918, 0, 0.762, 0, 0.660, 0, 0.705, 0.655, 0.611, 0.388]
    assert_allclose(exact.solve(env).values, book, atol=5e-4)


def test_several_goals_and_own_letters():
    best = exact.solve(make([[1, 2, 0, 0, 3]], legend={0: 0, 1: [4, "end"], 2: "start", 3: ("END", 9)}, gamma=0.5))
    assert (best.values.tolist(), best.actions[1:4].tolist()) == ([0, 4, 4.5, 9, 0], [3, 1, 1])


def test_a_space_can_be_a_cell():
    assert make("\n  #####\n  #S G#\n   ####", legend={" ": -1}).cells[:, 0].tolist() == ["#", "#", " "]


@pytest.mark.parametrize(
    "layout",
    [
        "S # G\n. F .",
        "S\t#\tG\r\n.\tF\t.\r\n",
        "\ufeffS, #, G,\n,,,\n., F, .,",
        '"S";"#";"G"\n".";"F";"."',
        "| S | # | G |\n| . | F | . |",
        "s#G\n.f.",
        [["S", "#", "G"], [".", "F", "."]],
        np.array([list("S#G"), list(".F.")]),
        np.asarray(["S#G", ".F."], "c"),
        iter(["S#G\n", ".F.\n"]),
    ],
)
def test_a_map_reads_alike_in_every_form(layout, tmp_path):
    forms = [layout]
    if isinstance(layout, str):
        (tmp_path / "map.txt").write_text(layout, "utf-8")
        forms.append(tmp_path / "map.txt")
    for form in forms:
        assert make(form).cells.tolist() == [list("S#G"), list(".F.")]


@pytest.mark.parametrize(
    ("layout", "options", "message"),
    [
        ("s..g", {}, "all in one case"),
        ("S,,G\n.,.,.", {}, "Row 0 .* ' '"),
        ("S,,G\n.,,.", {}, "Row 0 .* ' '"),
        ("#S  G#", {}, "Row 0 .* ' '"),
        ("map.txt", {}, "pathlib.Path"),
        ([["S", "10"]], {}, "one letter"),
        (5, {}, "text"),
        ("S.H", {}, "'H'"),
        ("SX", {"legend": {"X": "clif"}}, "Did you mean 'cliff'"),
        ("SX", {"legend": {"X": (1, True)}}, "a reward, a kind, or both"),
        ("SX", {"legend": {"X": (-1, "wall")}}, "cannot pay"),
        ("SX", {"legend": {"X": -np.inf}}, "finite"),
        ("SX", {"legend": {"XX": 1}}, "one letter"),
        ("SXS", {"legend": {"X": "cliff"}}, "one start"),
        ("SG", {"slip_to": "side"}, "Did you mean 'sides'"),
    ],
)
def test_a_doubtful_map_is_refused_with_its_cause(layout, options, message):
    with pytest.raises(ValueError, match=message):
        make(layout, **options)


def colours(env):
    env.reset(seed=0)
    return set(map(tuple, env.render()[48:].reshape(-1, 3).tolist()))


@pytest.mark.parametrize(
    ("meaning", "colour"),
    [((5, "end"), paint.GOLD), ((-100, "end"), paint.ABYSS), ((-100, "cliff"), paint.ABYSS), ("end", paint.GOOD)],
)
def test_a_cell_is_drawn_as_what_it_pays(meaning, colour):
    seen = colours(make("S.X", legend={"X": meaning}, step_reward=-1, render_mode="rgb_array"))
    assert seen & {paint.GOLD, paint.ABYSS, paint.GOOD} == {colour}


@pytest.mark.parametrize(("reward", "colour"), [(5, paint.GOLD), (-100, paint.ABYSS), (-1, paint.GOOD)])
def test_a_terminal_state_of_any_mdp_is_drawn_as_what_it_pays(reward, colour):
    mdp = FiniteMDP.from_outcomes([[[0], [1]]] * 2, 1, [-1, reward], terminal=1)
    assert colours(FiniteMDPEnv(mdp, render_mode="rgb_array")) & {paint.GOLD, paint.ABYSS, paint.GOOD} == {colour}
