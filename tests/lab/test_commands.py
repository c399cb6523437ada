import json
import re
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

import sb3_extras
from nightmare_envs import WORLDS
from nightmare_envs.lab.diagnosis import diagnose
from nightmare_envs.lab.experiments import NAMES
from nightmare_envs.lab.reports.intervals import bootstrap
from nightmare_envs.lab.reports.page import Section, Table, write_page
from nightmare_envs.lab.runs.models import build_model, spread_seed
from nightmare_envs.lab.runs.presets import ALGORITHMS, preset_run
from nightmare_envs.lab.runs.store import Record

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize("env_id", WORLDS)
def test_every_world_trains_scores_and_films_on_its_presets(nightmare, env_id):
    for algo in ALGORITHMS if env_id == "NightmareTeeBall-v0" else ("reinforce", "npg", "ppo"):
        if algo != "a2c":
            build_model(preset_run(env_id, algo))
    how = "greedy" if WORLDS[env_id].greedy else "sampled"
    assert how in nightmare(f"train {env_id} --steps 600 --n-envs 8 --episodes 2 --out run")
    assert sb3_extras.NPG.load("run/model.zip").num_timesteps > 600
    assert f"over 3 episodes, {how}" in nightmare(f"evaluate {env_id} run --episodes 3")
    nightmare(f"record {env_id} run/model.zip --max-steps 3 --fps 2")
    assert Path("video.mp4").stat().st_size > 1000


def test_compare_writes_one_page_with_the_same_numbers_on_any_number_of_jobs(nightmare):
    command = "compare NightmareTetris-v0 --seeds 2 --steps 3000 --n-envs 8 --episodes 2"
    command += " --with height=6 --with max_episode_steps=10"
    for jobs in (1, 2):
        assert "REINFORCE" in nightmare(f"{command} --jobs {jobs} --out jobs{jobs}")
    one, two = (json.loads(Path(f"jobs{jobs}/results.json").read_text()) for jobs in (1, 2))
    assert [run["weights"] for run in one] == [run["weights"] for run in two]
    page = Path("jobs1/report.html").read_text()
    assert re.findall(r'src="([^,]*),', page) == ["data:image/png;base64"] * 2 + ["data:video/mp4;base64"] * 3
    assert "Lines on 10 x 10, uncapped" in page
    assert len(Path("jobs1/curves.csv").read_text().splitlines()) == 1 + 6 * 12
    with pytest.raises(SystemExit, match="holds other work"):
        nightmare(f"{command} --seed 9 --out jobs1")


def test_a_model_is_scored_with_the_features_that_it_was_trained_on(nightmare):
    nightmare(
        "train NightmareTetrisSmall-v0 --steps 3000 --n-envs 8 --episodes 2 --with features=['holes','wells'] --out run"
    )
    Path("weights.JSON").write_bytes(
        json.dumps(Record.read(Path("run")).result["weights"], indent=2).encode("utf-8-sig")
    )
    assert nightmare("evaluate NightmareTetrisSmall-v0 run") == nightmare(
        "evaluate NightmareTetrisSmall-v0 weights.JSON"
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evaluate NightmareTetirs-v0", "Did you mean: `NightmareTetris`"),
        ("evaluate NightmareTetris-v0 dt11", "Did you mean 'dt10'"),
        ("evaluate NightmareTetris-v0 --with hieght=9", "Did you mean 'height'"),
        ("evaluate NightmareTetris-v0 --with height", "name=value"),
        ("evaluate NightmareTetris-v0 half.zip", "not a whole"),
        ("evaluate NightmareTetris-v0 missing.zip", "No such file"),
        (f"evaluate NightmareTetris-v0 {STORED}/NPG_CartPole-v1.zip", "another env"),
        ("train NightmareTetris-v0 --algo ngp", "Did you mean 'npg'"),
        ("train NightmareTetris-v0 --set target_k=1", "Did you mean 'target_kl'"),
        ("train NightmareTetris-v0 --steps 0", "at least 1"),
        ("train NightmareTetris-v0 --n-envs 100000000", "from 1 to"),
        ("train NightmareTetris-v0 --out half.zip/run", "Not a directory"),
        ("compare NightmareRingOfFire-v0 --restart exprt", "Did you mean 'expert'"),
        ("record NightmareTetris-v0 --out half.zip", "exists"),
        ("record NightmareTetris-v0 --out film.avi", "suffix"),
        ("reproduce platau", "Did you mean 'plateau'"),
        ("diagnose no_such_module:Class", "No module named"),
        ("play NightmareTetris-v0", "no display"),
    ],
)
def test_mistakes_get_a_message_and_no_traceback(nightmare, line, message):
    Path("half.zip").write_bytes((STORED / "NPG_CartPole-v1.zip").read_bytes()[:5000])
    with pytest.raises(SystemExit, match=re.escape(message)):
        nightmare(line)


def test_flags_override_presets_and_runs_share_no_seeds():
    run = preset_run(
        "NightmareTetrisSmall-v0", "npg", options={"n_episodes": 9}, env_options={"height": 12}, n_envs=None
    )
    assert (run.options["n_episodes"], run.n_envs, run.training_options) == (9, 256, {})
    assert "n_steps" not in asdict(preset_run("NightmareTetris-v0", "npg", options={"n_episodes": 9}))["options"]
    assert np.diff(np.sort([spread_seed(seed)[0] for seed in range(100)])).min() > 1024


def test_markup_stays_text_in_reports():
    markup = "<script>alert(1)</script>"
    page = write_page(
        Path(), markup, markup, [Section(markup, [markup], tables=[Table([markup], [[markup]])], code=markup)]
    )
    assert "<script>" not in page.read_text()


@pytest.mark.parametrize("seeds", [5, 30])
def test_bootstrap_intervals_cover_the_mean(seeds):
    _, low, high = bootstrap(np.random.default_rng(0).normal(size=(seeds, 2000)))
    assert 0.9 < ((low < 0) & (high > 0)).mean() < 0.97


def test_a_run_folder_stored_by_an_earlier_release_opens(nightmare):
    record = Record.read(STORED / "run")
    assert (record.settings["env"], list(record.files)) == ("NightmareTwoHalves-v0", ["model.zip"])
    assert float(nightmare(f"evaluate NightmareTwoHalves-v0 {STORED}/run").split()[0]) == pytest.approx(
        record.result["score"], abs=0.2
    )


def test_the_quick_report_has_every_experiment_with_a_verdict(nightmare):
    nightmare("reproduce --quick --jobs 1 --out report")
    page = Path("report/report.html").read_text()
    assert len(re.findall(r'class="verdict', page)) == len(list(Path("report/data").iterdir())) == len(NAMES)
    assert all(f"nightmare reproduce {name} --quick" in page for name in NAMES)
    assert "Not borne out" in page, "two seeds and a few thousand samples cannot bear out every claim"


@pytest.mark.parametrize(
    ("algorithm", "failed"),
    [
        ("sb3_extras:NPG", []),
        ("faulty:TruncationEnds", ["truncation"]),
        ("faulty:RewardsLate", ["reward-timing"]),
        ("faulty:DiscountIgnored", ["discount"]),
    ],
)
def test_diagnose_tells_planted_bugs_from_the_sound_algorithm(algorithm, failed):
    options, probes = {"n_steps": 200, "target_kl": 0.05}, ["discount", "truncation", "reward-timing"]
    card = diagnose(algorithm, options, policy="TabularPolicy", steps=5000, seeds=2, probes=probes, jobs=1)
    assert card.failed == failed
    assert all(name in card.page.read_text() for name in probes)
