"""``kedro run``, with forgiving ``--params`` and short messages for a user's mistakes."""

import copy
import errno
import logging
import re
import sys
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import click
from kedro.framework.cli.project import run as kedro_run

from mdd_kedro.config.params_text import DRY_RUN, parse_params
from mdd_kedro.engine.resources import collect_garbage_rarely
from mdd_kedro.errors import StudyError

_STARTING_POINTS = {
    "from_nodes": "--from-nodes",
    "from_inputs": "--from-inputs",
    "node_names": "--nodes",
    "namespaces": "--namespaces",
    "tags": "--tags",
}


def _options() -> list[click.Parameter]:
    """Kedro's own options, with another parser for ``--params``."""
    options = [copy.copy(option) for option in kedro_run.params]
    for option in options:
        assert isinstance(option, click.Option)
        if option.name == "params":
            option.callback = lambda _c, _p, value: (
                value if isinstance(value, dict) else parse_params(value)
            )
            option.help = "Such as cohort=/data,atlas=aal,models=[concat,functional]"
        elif option.name == "pipeline":
            option.help = "The pipeline to run, with whatever it needs that is missing or stale."
    explanation = (
        "Read and check the cohort, then list what is left to fit, with its time, memory and disk."
    )
    return [*options, click.Option(["--dry-run"], is_flag=True, help=explanation)]


def _is_out_of_space(error: BaseException) -> bool:
    """NumPy reports a write that was cut short in words only, without the system's code."""
    return isinstance(error, OSError) and (
        error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        or re.search(r"\d+ requested and \d+ written", str(error)) is not None
    )


def _explain(error: BaseException | None) -> str | None:
    """Find a cause that the user can fix among the errors that Kedro wraps around it."""
    while error is not None:
        if isinstance(error, StudyError):
            return str(error)
        if _is_out_of_space(error):
            return "The disk is full. Free some space and run the same command; finished folds are kept."
        if isinstance(error, OSError) and error.strerror:
            place = error.filename or "the disk"
            return f"Cannot use {place}: {error.strerror}. Check data_dir and permissions."
        error = error.__cause__ or error.__context__
    return None


def _show_progress_only() -> None:
    logging.getLogger("kedro").setLevel(logging.CRITICAL)
    logger = logging.getLogger("mdd_kedro")
    handler = logging.StreamHandler(sys.stdout)
    logger.handlers = [handler]
    logger.propagate = False
    logger.setLevel(logging.INFO)


def _require_whole_steps(options: dict[str, Any]) -> None:
    """Steps hand each other their work in memory, and share out their folds among workers themselves."""
    for name, flag in _STARTING_POINTS.items():
        if options[name]:
            raise click.UsageError(
                f"{flag} is not needed: a run skips every step that is up to date. To stop early, "
                "use --pipeline or --to-nodes."
            )
    runner = (options["runner"] or "SequentialRunner").rpartition(".")[2]
    if runner != "SequentialRunner" or options["is_async"] or options["runner_params"]:
        raise click.UsageError(
            "Only the default runner is possible. Folds run side by side already; "
            "--params workers=<number> says how many."
        )


def _require_environment(options: dict[str, Any]) -> None:
    conf = Path(options["conf_source"] or "conf")
    if options["env"] and conf.is_dir() and not (conf / options["env"]).is_dir():
        known = ", ".join(sorted(folder.name for folder in conf.glob("*/")))
        raise click.UsageError(f"There is no environment '{options['env']}'. Choose from {known}.")


def _require_known(what: str, names: Iterable[str], known: Collection[str]) -> None:
    if unknown := [name for name in names if name not in known]:
        shown = ", ".join(name for name in known if name != "__default__")
        raise click.UsageError(f"There is no {what} '{unknown[0]}'. Choose from {shown}.")


@click.group(name="mdd_kedro")
def cli() -> None:
    """Commands that replace Kedro's own."""


@cli.command(params=_options())
def run(**options: Any) -> None:
    """Run the study, or one pipeline of it."""
    from kedro.framework.project import pipelines

    collect_garbage_rarely()
    _show_progress_only()
    names = [*options["pipelines"], *filter(None, (options["pipeline"] or "").split(","))]
    _require_known("pipeline", names, list(pipelines))
    _require_whole_steps(options)
    _require_environment(options)
    chosen = [pipelines[name] for name in names or ["__default__"]]
    for own in chosen:
        _require_known("node", options["to_nodes"], [node.name for node in own.nodes])
        _require_known("output", options["to_outputs"], sorted(own.all_outputs()))
    if DRY_RUN in options["params"]:
        raise click.UsageError(f"{DRY_RUN} is no parameter. Use --dry-run.")
    if options.pop("dry_run"):
        if not all("plan" in own.all_outputs() for own in chosen):
            raise click.UsageError("--dry-run is for pipelines that fit models.")
        options |= {
            "params": options["params"] | {DRY_RUN: True},
            "to_outputs": ["plan"],
            "to_nodes": [],
        }
    assert kedro_run.callback is not None
    try:
        # Results carry fingerprints; Kedro's test for mere existence would reuse stale ones.
        options |= {"pipeline": None, "only_missing_outputs": False}
        for name in names or ["__default__"]:  # one by one: they share steps under other names
            if kedro_run.callback(**options | {"pipelines": [name]}).get("report_is_stale"):
                kedro_run.callback(**options | {"pipelines": ["__default__"]})
    except KeyboardInterrupt:
        click.echo("Stopped. The same command continues from here.", err=True)
        sys.exit(130)
    except Exception as error:
        if (message := _explain(error)) is None:
            raise
        raise click.ClickException(message) from None
    finally:
        from mdd_kedro.settings import HOOKS

        HOOKS[0].release()
