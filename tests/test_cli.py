import re
import subprocess
import sys
from contextlib import chdir

import pytest
import yaml
from click.testing import CliRunner
from kedro.framework.startup import bootstrap_project

from mdd_kedro.cli import run
from mdd_kedro.config.params_text import parse_params
from mdd_kedro.parameters import Parameters
from mdd_kedro.parameters.dotted import flatten
from mdd_kedro.pipeline_registry import register_pipelines
from tests.helpers import ROOT, Study, write_cohort


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "estimators.a.args.C=1e-3,estimators.a.search.k=[2,rbf,'3',True]",
            {"estimators": {"a": {"args": {"C": 0.001}, "search": {"k": [2, "rbf", "3", True]}}}},
        ),
        ("atlas:dose", {"atlas": "dose"}),
        (
            "models=[concat, functional],cv.folds:5",
            {"models": ["concat", "functional"], "cv": {"folds": "5"}},
        ),
        ("atlas=aal,ho,study=007", {"atlas": ["aal", "ho"], "study": "007"}),
        ("cohort=/Smith, J/a.csv,seed=1", {"cohort": "/Smith, J/a.csv", "seed": "1"}),
        ("cohort='/a,b=c/d.csv',seed=1", {"cohort": "/a,b=c/d.csv", "seed": "1"}),
        ('structural_tables=["a,b.csv", c.csv]', {"structural_tables": ["a,b.csv", "c.csv"]}),
        ("cohort=/O'Neil/[1]/a.csv,study=it's", {"cohort": "/O'Neil/[1]/a.csv", "study": "it's"}),
        (r"cohort=C:\my data\a=b.csv", {"cohort": r"C:\my data\a=b.csv"}),
        (
            "inputs.gm=mri/mwp1{subject_id}.nii,study=null",
            {"inputs": {"gm": "mri/mwp1{subject_id}.nii"}, "study": None},
        ),
    ],
)
def test_params(text, expected):
    assert parse_params(text) == expected


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"cohort": "/no/such/place"}, "cohort=/no/such/place does not exist"),
        ({"cohort": ""}, "does not exist"),
        ({"cohort": ROOT / "docs"}, "is not a REST-meta-MDD"),
        ({"atlass": "aal"}, "Did you mean atlas?"),
        ({"folds": 3}, "Did you mean cv.folds?"),
        ({"cv__folds": 1}, "cv.folds=1"),
        ({"models": "svm"}, "Choose from"),
        ({"study": "../elsewhere"}, "not a folder name"),
        ({"estimators__mine__klass": "x"}, "Did you mean estimators.mine.class?"),
        ({"estimators__ensemble__class": "sklearn.svm.SVC"}, "named ensemble already"),
        ({"explain__models": "crossattention"}, "no model 'crossattention'"),
        ({"vit__heads": 7}, "7 heads"),
    ],
)
def test_a_mistake_gets_a_short_message(study, params, message):
    output = study.fail(**params)
    assert message in output and len(output.splitlines()) == 1


def test_mistakes_that_show_only_beside_the_cohort(study, simulated, tmp_path):
    assert "Choose from preprocessing" in study.fail("training")
    assert "atlas=dos is unknown" in study.fail(cohort=simulated, atlas="dos")
    assert "has no aal.nii" in study.fail(cohort=simulated, atlas="aal", atlas_dir=tmp_path)
    assert "device=cuda:99" in study.fail(cohort=simulated, device="cuda:99")


def test_the_configuration_and_the_docs_have_every_parameter():
    configured = yaml.safe_load((ROOT / "conf/base/parameters.yml").read_text())
    assert Parameters(**configured) == Parameters() and set(configured) == set(
        Parameters.model_fields
    )
    documented = set(re.findall(r"\w+", (ROOT / "docs/parameters.md").read_text()))
    assert {
        name.split(".")[-1] for name in flatten(Parameters().model_dump())
    } - documented == set()


def test_telemetry_is_off():
    check = (
        "import mdd_kedro; from mlflow.telemetry.utils import MLFLOW_DISABLE_TELEMETRY as off;"
        "from kedro_telemetry.plugin import _check_for_telemetry_consent as consent;"
        "assert off.get() and consent(None) is False"
    )
    subprocess.run(
        [sys.executable, "-S", "-c", f"import sys; sys.path = {sys.path}; {check}"],
        env={},
        check=True,
    )


def test_paths_with_a_comma_work_after_the_shell_has_removed_their_quotes(tmp_path):
    study = Study(tmp_path / "out, 2", **write_cohort(tmp_path / "Leeds, York"))
    study.run(models="linear_structural")
    assert len(study.table("predictions")) == 36


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--from-nodes", "fusion.fit_baselines"], "a run skips every step that is up to date"),
        (["--nodes", "x"], "a run skips every step that is up to date"),
        (["--runner", "ParallelRunner"], "workers=<number> says how many"),
        (["--async"], "Only the default runner"),
        (["--env", "slrum"], "no environment 'slrum'. Choose from base, local, slurm"),
        (["--to-nodes", "check_cohort"], "preprocessing.check_cohort"),
    ],
)
def test_an_option_of_kedros_that_cannot_work_is_refused_in_a_sentence(options, message):
    bootstrap_project(ROOT)
    with chdir(ROOT):
        result = CliRunner().invoke(run, options, catch_exceptions=False)
    assert result.exit_code == 2 and message in result.output


def test_a_run_can_stop_at_a_node(tmp_path):
    study = Study(tmp_path / "data", **write_cohort(tmp_path / "cohort"))
    bootstrap_project(ROOT)
    with chdir(ROOT):
        result = CliRunner().invoke(
            run, [*study.arguments(None), "--to-nodes", "preprocessing.list_exclusions"]
        )
    assert result.exit_code == 0 and not (study.folder() / "predictions.csv").exists()
    assert (study.folder() / "checkup.csv").exists()


def test_every_node_says_what_it_does():
    nodes = {node for pipeline in register_pipelines().values() for node in pipeline.nodes}
    assert [node.name for node in nodes if not node.func.__doc__] == []
