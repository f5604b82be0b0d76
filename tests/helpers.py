"""Small cohorts, and a way to run the real command on them."""

import re
import sys
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from click.testing import CliRunner
from kedro.framework.startup import bootstrap_project
from sklearn.metrics import roc_auc_score

from mdd_kedro.cli import run
from mdd_kedro.config.validation import validate
from mdd_kedro.data.cohort.question import COLUMNS, Question
from mdd_kedro.estimators.registry import built_in, choose_models, kinds_in
from mdd_kedro.parameters import Parameters
from mdd_kedro.parameters.dotted import flatten, nest
from mdd_kedro.testing.toy import toy_measures, toy_sample
from mdd_kedro.validation.fold import Fold
from mdd_kedro.validation.splits import make_splits

ROOT = Path(__file__).parents[1]
KEDRO = str(Path(sys.executable).with_name("kedro"))
_BUILT_IN = built_in(kinds_in(toy_sample(6)))
MODELS = [name for name, model in _BUILT_IN.items() if not model.stacks]
PORTABLE = [name for name, model in _BUILT_IN.items() if model.is_portable]
TINY = {
    "cv.folds": 3,
    "vit.epochs": 2,
    "vit.patience": 3,
    "vit.layers": 1,
    "vit.width": 16,
    "vit.heads": 2,
    "vit.mlp_width": 16,
    "fusion.epochs": 2,
    "fusion.width": 8,
    "fusion.gat_heads": 2,
    "fusion.attention_heads": 2,
    "ensemble.epochs": 2,
    "ensemble.inner_folds": 2,
    "workers": 1,
    "tracking.enabled": False,
}
SMALL = Parameters(
    cv={"folds": 3},
    vit={
        "epochs": 8,
        "patience": 3,
        "layers": 1,
        "width": 16,
        "heads": 2,
        "mlp_width": 16,
        "learning_rate": 1e-3,
    },
    fusion={"epochs": 6, "width": 16, "gat_heads": 2, "attention_heads": 2},
    ensemble={"epochs": 6, "inner_folds": 2},
    graph={"neighbours": 3},
    device="cpu",
)


class Study:
    """Runs ``kedro run`` in this process, with tiny networks. Write ``a__b`` for ``a.b``."""

    def __init__(self, data_dir, **params):
        self.data_dir = data_dir
        self.params = TINY | {"data_dir": data_dir, "study": "s"}
        self.params = self._with(params)

    def _with(self, params):
        return self.params | {name.replace("__", "."): value for name, value in params.items()}

    def arguments(self, pipeline="fusion", **params):
        text = ",".join(f"{name}={value}" for name, value in self._with(params).items())
        return [*(["--pipeline", pipeline] if pipeline else []), "--params", text]

    def _invoke(self, pipeline, params, *flags):
        bootstrap_project(ROOT)
        with chdir(ROOT):
            return CliRunner().invoke(
                run, [*flags, *self.arguments(pipeline, **params)], catch_exceptions=False
            )

    def run(self, pipeline="fusion", **params):
        result = self._invoke(pipeline, params)
        assert result.exit_code == 0, result.output
        return result.output

    def dry_run(self, pipeline="fusion", **params):
        result = self._invoke(pipeline, params, "--dry-run")
        assert result.exit_code == 0, result.output
        return result.output

    def fail(self, pipeline="fusion", **params):
        result = self._invoke(pipeline, params)
        assert result.exit_code != 0 and "Traceback" not in result.output, result.output
        return result.output

    def folder(self, atlas="*"):
        (folder,) = (self.data_dir / "08_reporting/s").glob(f"{atlas}/")
        return folder

    def table(self, name, atlas="*"):
        return pd.read_csv(self.folder(atlas) / f"{name}.csv", dtype={"subject_id": str})

    def fold_aucs(self):
        folds = self.table("predictions").groupby(["model", "fold"])
        return folds.apply(lambda fold: roc_auc_score(fold["label"], fold["probability"]))

    def page(self, name="report.html"):
        """The page's text, without its images and line breaks."""
        text = re.sub(r"base64,[^\"]*", "", (self.folder() / name).read_text())
        return " ".join(text.split())


def model_named(name, sample, params=SMALL):
    (model,) = choose_models(validate(params.model_dump() | {"models": name}), sample)
    return model


def first_fold(sample, params=SMALL, seed=0, **options):
    return Fold(sample, make_splits(sample.subjects, params.cv, seed)[0], params, **options)


def changed(params=SMALL, **settings):
    """Write ``a__b`` for ``a.b``."""
    dotted = {name.replace("__", "."): value for name, value in settings.items()}
    return validate(nest(flatten(params.model_dump()) | dotted))


def with_labels(sample, labels):
    return replace(sample, subjects=sample.subjects.assign(label=labels))


def with_measures(sample, values):
    structure = toy_measures(values.astype(np.float32))
    return replace(sample, modalities=sample.modalities | {"structural": structure})


def as_arguments(sample):
    """The sample as ``cross_validate`` takes it."""
    table = sample.subjects.drop(columns=["label", "person", "group", *COLUMNS], errors="ignore")
    question = Question.of(sample.subjects)
    table[question.target] = (
        np.array(question.classes)[sample.labels] if question.classes else sample.labels
    )
    structure = sample["structural"]
    series = sample["functional"].series
    return table, {
        "structural": pd.DataFrame(structure.values.read(), columns=structure.feature_names()),
        "functional": [series[row] for row in range(len(sample))],
    }


def write_cohort(folder, n=36, seed=0, regions=12, **columns):
    return write_sample(folder, toy_sample(n, seed, regions=regions), **columns)


def write_sample(folder, sample, **columns):
    """Write a cohort table of time series and tabulated measures; return parameters that read it."""
    table, modalities = as_arguments(sample)
    (folder / "series").mkdir(parents=True)
    for subject, series in zip(sample.ids, modalities["functional"], strict=True):
        np.save(folder / f"series/{subject}.npy", series)
    table["timeseries"] = [f"series/{subject}.npy" for subject in sample.ids]
    table.assign(**columns).to_csv(folder / "cohort.csv", index=False)
    modalities["structural"].set_axis(pd.Index(sample.ids, name="id")).to_csv(
        folder / "measures.csv"
    )
    return {
        "cohort": folder / "cohort.csv",
        "atlas": "custom",
        "structural_tables": folder / "measures.csv",
    }
