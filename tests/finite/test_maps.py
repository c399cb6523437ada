"""A teacher's own map: its letters, its textbook values, the ways it is typed, and its pictures."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import MAPS
from numpy.testing import assert_allclose

from nightmare_envs import FiniteMDP, FiniteMDPEnv, evaluate, exact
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


@pytest.mark.parametrize(
    "rows", [["S.G", "   ", "..."], ["S#G", "   ", "###"], [" S#", "  G"], ["   ", "S G", "   "], ["S ", "G "]]
)
def test_where_a_space_is_a_cell_none_is_lost(rows, tmp_path):
    (tmp_path / "map.txt").write_text("\n".join(rows) + "\n", "utf-8")
    cells, framed = [list(row) for row in rows], "\n".join(f"|{'|'.join(row)}|" for row in rows)
    commas = "\n".join(",".join(row).replace(" ", "") for row in rows)
    for layout in rows, cells, np.array(cells), "\n".join(rows), tmp_path / "map.txt", commas, framed:
        assert make(layout, legend={" ": "floor"}).cells.tolist() == cells


def test_a_block_of_text_keeps_its_rows_of_spaces():
    cells = make("\n    S#G\n       \n    ###\n    ", legend={" ": "floor"}).cells
    assert list(map("".join, cells)) == ["S#G", "   ", "###"]
    with pytest.raises(ValueError, match=r"Row 1 .* 0 cells"):
        make("S#G\n\n###", legend={" ": "floor"})


@pytest.mark.parametrize("layout", ["S,,G\n.,.,.", "#####\n#S G#\n#####", "### #\nS   G\n#####", "# # #\nS   G"])
def test_spaces_without_a_meaning_get_a_hint(layout):
    with pytest.raises(ValueError, match=r'legend=\{" ": "floor"\}'):
        make(layout)


def test_a_map_of_floats_reads_as_one_of_integers():
    assert make(np.array([[1.0, 0, 2]]), legend={0: 0, 1.0: "start", 2: "end"}).cells.tolist() == [["1", "0", "2"]]


@pytest.mark.parametrize(("meaning", "cell"), [(10, (10, "end")), ((10, "floor"), (10, "floor")), ("end", (-1, "end"))])
def test_a_default_end_that_is_given_a_reward_still_ends(meaning, cell):
    assert make("S.G", legend={"G": meaning}, step_reward=-1).map.legend["G"] == cell


def test_values_off_the_scale_leave_the_other_colours_alone():
    finite = np.array([-3.0, 0, 1])
    shades = paint.heat(np.append(finite, [-np.inf, np.inf, np.nan]))
    assert shades[:3].tolist() == paint.heat(finite).tolist()
    assert len(np.unique(shades, axis=0)) == 6
    env = make("S..#.\n..G#.", step_reward=-1, gamma=1, render_mode="rgb_array")
    env.overlay(value=exact.solve(env).values)
    assert {tuple(shades[place].tolist()) for place in (2, 3)} <= colours(env)


def test_only_the_ring_is_titled_so():
    assert make("S.G").view.title == "Map"
    assert gym.make("NightmareRingOfFire-v0").unwrapped.view.title == "Ring of fire"


def test_every_form_of_a_table_is_drawn_and_scored():
    env = make("S..\n..G", gamma=1, render_mode="rgb_array")
    env.reset(seed=0)
    actions, thirds = exact.solve(env).actions, np.tile([0.333, 0.333, 0.333, 0], (6, 1))
    logits = exact.Softmax(np.arange(24).reshape(6, 4) % 3)
    for form, table in (actions, np.eye(4)[actions]), (logits, logits.probabilities), (thirds, thirds / 0.999):
        frames = []
        for policy in form, table:
            env.overlay(policy=policy)
            frames.append(env.render())
        assert (frames[0] == frames[1]).all()
        assert_allclose(env.table_by_state(form), table)
        assert evaluate(env, form, episodes=20, seed=0, greedy=False).returns.max() == 100
    assert evaluate(env, actions, episodes=5).returns.tolist() == [100] * 5
