"""The experiments, as one illustrated report."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from nightmare_base.arguments import one_of
from nightmare_envs.lab.experiments import NAMES
from nightmare_envs.lab.experiments.experiment import Experiment, Group, Scale
from nightmare_envs.lab.reports.page import Section, Table, failure_sections, write_page
from nightmare_envs.lab.runs.runner import Runner, raise_failures
from nightmare_envs.lab.runs.store import Record, output_folder, to_json, write_file

_LEAD = (
    "Each section makes one claim about how policy optimisation fails or is cured, and tests it. Verdicts are "
    "computed from the data. Intervals are 95%, bootstrapped over seeds, and scores are from the nominal start."
)
_QUICK = " This is a quick run, with too few seeds and samples for some claims."


def reproduce(
    names: Sequence[str],
    quick: bool,
    seeds: int | None,
    runner: Runner,
    out: Path | None = None,
    overwrite: bool = False,
) -> tuple[Path, Table]:
    """Returns the report and a table of the verdicts."""
    chosen = list(dict.fromkeys(one_of("experiment", name, NAMES) for name in names)) or list(NAMES)
    job = {"command": "reproduce", "names": chosen, "quick": quick, "seeds": seeds}
    with output_folder(out, "reproduce", job, overwrite) as folder:
        experiments = {name: _load(name) for name in chosen}
        plans = {name: experiment.plan(Scale(quick, seeds)) for name, experiment in experiments.items()}
        tasks = {task.folder_name: task for plan in plans.values() for group in plan.values() for task in group}
        outcomes = dict(zip(tasks, runner.run(list(tasks.values()), folder), strict=True))
        failed = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, str)}
        records = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, Record)}
        flags = " --quick" * quick + f" --seeds {seeds}" * bool(seeds)
        sections = {}
        for name, plan in plans.items():
            if all(task.folder_name in records for group in plan.values() for task in group):
                groups = {label: Group(records[task.folder_name] for task in group) for label, group in plan.items()}
                data = {label: [record.settings | record.result for record in group] for label, group in groups.items()}
                write_file(folder / "data" / f"{name}.json", to_json(data).encode())
                sections[name] = _section(experiments[name], groups, f"nightmare reproduce {name}{flags}")
        everything = [*sections.values(), *failure_sections(failed)]
        page = write_page(folder, "Nightmares of policy optimisation", _LEAD + _QUICK * quick, everything)
    raise_failures(failed, page)
    return page, Table(["Experiment", "Verdict"], [[name, section.verdict] for name, section in sections.items()])


def _load(name: str) -> Experiment:
    return import_module(f"nightmare_envs.lab.experiments.{name.replace('-', '_')}").EXPERIMENT


def _section(experiment: Experiment, groups: dict[str, Group], command: str) -> Section:
    findings = experiment.read(groups)
    rows = [
        [
            check.statement,
            str(check.measured),
            check.reference,
            "" if check.holds is None else "yes" if check.holds else "no",
        ]
        for check in findings.checks
    ]
    tested = [check for check in findings.checks if check.holds is not None]
    wrong = [check.statement for check in tested if not check.holds]
    verdict = "Reproduced."
    if wrong:
        verdict = f"{'Partly' if len(wrong) < len(tested) else 'Not'} reproduced. Not borne out: {'; '.join(wrong)}."
    tables = [*findings.tables, Table(["Statement", "Measured", "Exact or published", "Holds"], rows)]
    return Section(
        experiment.title, [experiment.method], findings.media, tables, experiment.claim, verdict, not wrong, command
    )
