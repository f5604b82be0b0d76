"""``mdd-kedro``: the project's commands, from any folder."""

import os
import shutil
from collections import Counter
from pathlib import Path
from typing import Any

import click

from mdd_kedro.errors import StudyError

_PACKAGE = Path(__file__).parent
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"


@click.group()
def commands() -> None:
    """Structural and resting-state MRI against major depression."""


def _run_command() -> click.Command:
    os.environ.setdefault("KEDRO_LOGGING_CONFIG", str(CONF / "logging.yml"))
    from kedro.framework.project import configure_project

    from mdd_kedro.cli import run

    def here(**options: Any) -> None:
        configure_project("mdd_kedro")
        if not options["conf_source"]:
            has_own = Path("conf/base/catalog.yml").exists()
            options["conf_source"] = str(Path("conf").absolute() if has_own else CONF)
            options["env"] = options["env"] or (None if has_own else "base")
        assert run.callback is not None
        run.callback(**options)

    return click.Command("run", params=run.params, callback=here, help=run.help)


@commands.command()
@click.argument("folder", default="conf", type=click.Path(path_type=Path))
def config(folder: Path) -> None:
    """Write the configuration out for editing. `run` uses ./conf if it is there."""
    if folder.exists():
        raise click.ClickException(
            f"{folder} exists already. Name another folder, or move that one."
        )
    own = shutil.ignore_patterns("*.yml", "*.yaml")
    shutil.copytree(
        CONF, folder, ignore=lambda at, names: own(at, names) if Path(at).name == "local" else []
    )
    click.echo(f"Wrote {folder}. Edit {folder / 'base/parameters.yml'}.")


@commands.command()
@click.option("--data-dir", default="data", type=click.Path(exists=True, path_type=Path))
@click.option("--study", help="Only this study.")
@click.option(
    "--free",
    type=click.Choice(["stale", "all"]),
    help="Delete what earlier settings left, or everything.",
)
def cache(data_dir: Path, study: str | None, free: str | None) -> None:
    """Show the cache's disk use, or free it. Results and bundles are never touched."""
    from mdd_kedro.engine import cache as stored

    if free:
        try:
            click.echo(f"Freed {stored.free(data_dir, study, free == 'all') / 1e6:,.1f} MB.")
        except StudyError as error:
            raise click.ClickException(str(error)) from None
    sizes: Counter[tuple[str, str, bool]] = Counter()
    for entry in stored.entries(data_dir, study):
        sizes[entry.study, entry.stage, entry.in_use] += entry.size
    click.echo(f"{'study':24} {'stage':24} {'in use, MB':>12} {'stale, MB':>12}")
    for name, stage in dict.fromkeys(key[:2] for key in sizes):
        used, stale = (sizes[name, stage, in_use] / 1e6 for in_use in (True, False))
        click.echo(f"{name:24} {stage:24} {used:12,.1f} {stale:12,.1f}")


@commands.command()
@click.argument("first")
@click.argument("second")
@click.option("--data-dir", default="data", type=click.Path(exists=True, path_type=Path))
@click.option("--output", type=click.Path(path_type=Path), help="Save every metric as a CSV file.")
def compare(first: str, second: str, data_dir: Path, output: Path | None) -> None:
    """Test whether two studies of the same people and folds differ. Name each as STUDY or STUDY/ATLAS."""
    from mdd_kedro.datasets.finished import open_pair
    from mdd_kedro.datasets.table import TableDataset
    from mdd_kedro.evaluation.studies import compare_studies, describe_comparison
    from mdd_kedro.evaluation.tables import origin

    try:
        studies = open_pair(data_dir, first, second)
        table = compare_studies(*studies)
    except StudyError as error:
        raise click.ClickException(str(error)) from None
    click.echo(describe_comparison(*studies, table))
    if output:
        TableDataset(str(output)).save(table.assign(data=origin(studies[0].record["simulated"])))


def main() -> None:
    commands.add_command(_run_command())
    commands(prog_name="mdd-kedro")


if __name__ == "__main__":
    main()
