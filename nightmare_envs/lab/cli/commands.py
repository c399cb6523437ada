"""The `nightmare` command. Each command imports what it needs, so that `--help` stays quick."""

import os
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import App, Parameter

from nightmare_base.arguments import whole_number
from nightmare_envs.lab.cli.parsing import assignments
from nightmare_envs.registry import WORLDS

if TYPE_CHECKING:
    from nightmare_base.observations import Statistics
    from nightmare_envs.lab.runs.presets import Run
    from nightmare_envs.lab.runs.runner import Runner

app = App(
    name="nightmare",
    help="Environments in which policy gradients fail, and algorithms that cure them.",
    default_parameter=Parameter(negative=()),
    help_format="plaintext",
    result_action="return_none",
)
WorldOptions = Annotated[
    list[str] | None, Parameter(name="--with", help="An option of the env, as name=value or name=@file. Repeatable.")
]
AlgorithmOptions = Annotated[
    list[str] | None, Parameter(name="--set", help="An option of the algorithm, as name=value. Repeatable.")
]
Greedy = Annotated[bool | None, Parameter(negative="--sampled", help="By default, as `nightmare list` says.")]
Masks = Annotated[
    bool | None,
    Parameter(
        negative="--no-masks", help="Insist on action masks, or ignore them. By default, as the model was trained."
    ),
]
Vecnormalize = Annotated[
    str | None,
    Parameter(help="A file of VecNormalize statistics, or none. By default the model's own, or one beside it."),
]


@Parameter(name="*")
@dataclass(kw_only=True)
class Training:
    steps: int | None = None
    "Samples to train on. This and the next have a preset for each world."
    n_envs: int | None = None
    "Envs in the batch."
    policy: str | None = None
    "Such as MlpPolicy or TabularPolicy."
    episodes: int | None = None
    "Episodes for the final score."
    seed: int = 0
    "The seed, or the first of them."
    restart: str | None = None
    "Where training episodes start: nominal, uniform, expert, or for Tetris dangerous."
    nominal_share: float | None = None
    "The chance of a nominal start instead."
    env_options: WorldOptions = None
    options: AlgorithmOptions = None

    def run(self, env: str, algo: str, preset: str | None = None) -> "Run":
        from nightmare_envs.lab.runs.presets import preset_run

        given = asdict(self) | {"env_options": assignments(self.env_options), "options": assignments(self.options)}
        starts = {name: value for name in ("restart", "nominal_share") if (value := given.pop(name)) is not None}
        return preset_run(env, algo, preset, **given, training_options=starts)


@Parameter(name="*")
@dataclass(kw_only=True)
class Output:
    out: Path | None = None
    "The folder to write. By default one under runs/, named for the settings."
    overwrite: bool = False
    "Write even if the folder holds other work."


@Parameter(name="*")
@dataclass(kw_only=True)
class Workers:
    jobs: int | None = None
    "Local processes. By default one for each core."
    scheduler: str | None = None
    "The address of a Dask scheduler to run on instead."

    def runner(self) -> "Runner":
        from nightmare_envs.lab.runs.runner import Runner

        return Runner(self.jobs, self.scheduler)


@app.command(sort_key=0)
def compare(
    env: str,
    /,
    *,
    algos: str = "reinforce,npg,ppo",
    seeds: int = 5,
    training: Training | None = None,
    output: Output | None = None,
    workers: Workers | None = None,
) -> None:
    """Train REINFORCE, NPG and PPO over several seeds, and write a report with curves and videos.

    :param env: An id from `nightmare list`, or any Gymnasium id.
    :param algos: The learners, from reinforce, npg, trpo, enac, ppo and a2c.
    :param seeds: How many seeds each learner gets.
    """
    from nightmare_envs.lab.comparison import compare

    runs = [(training or Training()).run(env, algo) for algo in dict.fromkeys(algos.lower().replace(",", " ").split())]
    whole_number("The number of learners", len(runs), 1)
    page, table = compare(runs, _seeds(seeds), (workers or Workers()).runner(), **asdict(output or Output()))
    _print_table(table.head, table.rows)
    print(f"Report: {page}")


@app.command(sort_key=1)
def train(
    env: str,
    /,
    *,
    algo: str = "npg",
    preset: str | None = None,
    training: Training | None = None,
    output: Output | None = None,
) -> None:
    """Train one model on tuned settings, and leave model.zip and run.json.

    :param env: An id from `nightmare list`, or any Gymnasium id.
    :param algo: One of reinforce, npg, trpo, enac, ppo and a2c.
    :param preset: Named settings on top of the world's: on the small Tetris, frugal, best or tall.
    """
    from nightmare_envs.lab.runs.runner import progress_bar, reproducibly
    from nightmare_envs.lab.runs.store import Record, output_folder

    run, output = (training or Training()).run(env, algo.lower(), preset), output or Output()
    job = {"command": "train", **asdict(run)}
    with output_folder(output.out, f"train-{env}-{run.algo}", job, output.overwrite) as folder:
        if output.overwrite or not (folder / "run.json").exists() or Record.read(folder).settings != _stored(run):
            from nightmare_envs.lab.runs.training import train

            with progress_bar("Samples", run.steps) as advance, reproducibly():
                Record.of(asdict(run), train(progress=advance, **asdict(run))).write(folder)
                advance(run.steps)
        result = Record.read(folder).result
    print(f"{result['summary']}, after {result['samples']:,} samples in {result['seconds']:.1f} s")
    print(f"Model: {folder / 'model.zip'}")


@app.command(sort_key=2)
def evaluate(
    env: str,
    policy: str = "expert",
    /,
    *,
    episodes: int = 100,
    seed: int = 0,
    max_steps: int = 10**6,
    greedy: Greedy = None,
    masks: Masks = None,
    vecnormalize: Vecnormalize = None,
    env_options: WorldOptions = None,
) -> None:
    """Score a model or a controller from the nominal start.

    :param env: An id from `nightmare list`, or any Gymnasium id.
    :param policy: A model.zip or its folder, a .json of Tetris weights, a controller's name, or random.
    :param episodes: How many to play.
    :param seed: It fixes the episodes.
    :param max_steps: Where an episode is stopped and counted as capped.
    """
    from nightmare_envs.lab.cli.policy_files import env_and_policy
    from nightmare_envs.scoring.evaluation import evaluate

    made, player = env_and_policy(env, policy, assignments(env_options), _statistics(vecnormalize))
    with made, app.error_console.status("Playing"):
        result = evaluate(made, player, episodes, seed=seed, greedy=greedy, max_steps=max_steps, use_masks=masks)
    print(result)


@app.command(sort_key=3)
def record(
    env: str,
    policy: str = "expert",
    /,
    *,
    out: Path = Path("video.mp4"),
    overwrite: bool = False,
    episodes: int = 1,
    seed: int = 0,
    max_steps: int = 500,
    fps: int | None = None,
    greedy: Greedy = None,
    masks: Masks = None,
    vecnormalize: Vecnormalize = None,
    env_options: WorldOptions = None,
) -> None:
    """Record a video of a model or a controller.

    :param env: An id from `nightmare list`, or any Gymnasium id.
    :param policy: A model.zip or its folder, a .json of Tetris weights, a controller's name, or random.
    :param out: A .mp4 or a .gif.
    :param overwrite: Replace that file if it exists.
    :param episodes: How many to record.
    :param seed: It fixes the episodes.
    :param max_steps: Where the video of an episode stops.
    :param fps: Steps a second. By default the world's own.
    """
    from nightmare_envs.lab.cli.policy_files import env_and_policy
    from nightmare_envs.scoring.video import record_video

    if out.exists() and not overwrite:
        raise FileExistsError(f"{out} exists. Give another --out, or --overwrite to replace it.")
    options = assignments(env_options) | {"render_mode": "rgb_array"}
    made, player = env_and_policy(env, policy, options, _statistics(vecnormalize))
    with made, app.error_console.status("Recording"):
        record_video(
            made,
            player,
            out,
            seed=seed,
            max_steps=max_steps,
            episodes=episodes,
            fps=fps,
            greedy=greedy,
            use_masks=masks,
        )
    print(f"Video: {out}")


@app.command(sort_key=4)
def play(env: str, /, *, seed: int | None = None, env_options: WorldOptions = None) -> None:
    """Play a world by keyboard.

    :param env: An id from `nightmare list`.
    :param seed: It fixes the episodes.
    """
    import gymnasium as gym

    from nightmare_base.arguments import one_of
    from nightmare_envs.lab.runs.presets import known_id
    from nightmare_envs.rendering.keyboard import play_by_keyboard

    made: Any = gym.make(
        one_of("world", known_id(env).rpartition(":")[2] if ":" in env else env, WORLDS),
        render_mode="rgb_array",
        **assignments(env_options),
    )
    print(f"{made.unwrapped.view.keys_help}    r: start again    escape: quit", flush=True)
    for number, total in enumerate(play_by_keyboard(made, seed), 1):
        print(f"Episode {number}: {total:g}")


@app.command(name="list", sort_key=5)
def list_() -> None:
    """Show the worlds, algorithms and experiments."""
    from nightmare_envs.lab.experiments import NAMES
    from nightmare_envs.lab.runs.presets import ALGORITHMS

    rows = [
        [entry.id, entry.summary, f"{entry.max_episode_steps or 'none'}", "greedy" if entry.greedy else "sampled"]
        for entry in WORLDS.values()
    ]
    _print_table(["World", "Shows", "Limit", "Scored"], rows)
    print(f"\nAlgorithms: {', '.join(ALGORITHMS)}\nExperiments: {', '.join(NAMES)}")


@app.command(sort_key=6)
def reproduce(
    *names: str,
    quick: bool = False,
    seeds: int | None = None,
    output: Output | None = None,
    workers: Workers | None = None,
) -> None:
    """Run the experiments, and write one illustrated report.

    :param names: Experiments from `nightmare list`. By default all.
    :param quick: Few seeds and short runs, to see the page. Some verdicts then lack the data.
    :param seeds: How many seeds. By default each experiment's own number.
    """
    from nightmare_envs.lab.reproduction import reproduce

    runner, count = (workers or Workers()).runner(), None if seeds is None else _seeds(seeds)
    page, table = reproduce(names, quick, count, runner, **asdict(output or Output()))
    _print_table(table.head, table.rows)
    print(f"Report: {page}")


@app.command(sort_key=7)
def diagnose(
    algorithm: str,
    /,
    *,
    policy: str = "MlpPolicy",
    steps: int = 10_000,
    seeds: int = 3,
    probes: str | None = None,
    options: AlgorithmOptions = None,
    output: Output | None = None,
    workers: Workers | None = None,
) -> None:
    """Put an SB3-style algorithm through the nightmares, and say what to try.

    :param algorithm: module:Class, such as stable_baselines3:PPO. The module may lie in the current folder.
    :param policy: The first argument of its constructor.
    :param steps: Samples for each probe and seed.
    :param seeds: How many seeds each probe gets.
    :param probes: Only these, with commas between them.
    """
    from nightmare_envs.lab.diagnosis import diagnose

    card = diagnose(
        algorithm,
        assignments(options),
        policy=policy,
        steps=steps,
        seeds=_seeds(seeds),
        probes=None if probes is None else probes.replace(",", " ").split(),
        **asdict(workers or Workers()),
        **asdict(output or Output()),
    )
    _print_table(card.table.head, card.table.rows)
    print(f"Report: {card.page}")


def _statistics(given: str | None) -> "Statistics":
    return False if given is not None and given.lower() == "none" else given


def _seeds(count: int) -> int:
    return whole_number("seeds", count, 1, 10_000)


def _stored(run: "Run") -> Any:
    import json

    return json.loads(json.dumps(asdict(run)))


def _print_table(head: list[str], rows: list[list[str]]) -> None:
    from rich.table import Table
    from rich.text import Text

    table = Table(*head, box=None, pad_edge=False)
    table.columns[0].no_wrap = True
    for row in rows:
        table.add_row(*map(Text, row))
    app.console.print(table)


def main() -> None:
    sys.path.append(str(Path.cwd()))  # for the modules that ids, algorithms and model files name
    try:
        app(sys.argv[1:])
    except Exception as error:
        if os.environ.get("NIGHTMARE_TRACEBACK"):
            raise
        sys.exit(f"Error: {str(error).partition(' was raised from the environment creator')[0] or repr(error)}")
