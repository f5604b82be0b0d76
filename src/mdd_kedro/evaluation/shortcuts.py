"""What common shortcuts would have reported. Everything here leaks on purpose.

No network or prediction leaves this module, only metrics, and no other module imports its fits.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mdd_kedro.arrays import Array, Rows
from mdd_kedro.data.cohort.availability import concerning
from mdd_kedro.data.cohort.question import Question
from mdd_kedro.estimators.graph_networks import GraphNetwork
from mdd_kedro.estimators.shared_steps import FittedHarmonization, Harmonization
from mdd_kedro.estimators.training.averaging import AveragingTrainer
from mdd_kedro.estimators.training.classifier import network_inputs
from mdd_kedro.estimators.training.graph_start import started_classifier
from mdd_kedro.estimators.training.loop import network_scores
from mdd_kedro.estimators.training.runtime import Runtime
from mdd_kedro.evaluation.audit import FIXED_TEST_FITS
from mdd_kedro.evaluation.metrics import scores, with_people
from mdd_kedro.evaluation.shuffles import shuffle_labels
from mdd_kedro.evaluation.yardstick import yardstick
from mdd_kedro.harmonize.combat import ComBat, SiteMoments
from mdd_kedro.harmonize.harmonizer import Covariates, Harmonizer
from mdd_kedro.modalities.sample import Sample
from mdd_kedro.parameters import Parameters
from mdd_kedro.validation.fold import Fold
from mdd_kedro.validation.links import fit_link
from mdd_kedro.validation.predictions import fold_predictions
from mdd_kedro.validation.splits import Split, deal, make_splits

Row = dict[str, Any]


@dataclass(frozen=True)
class _KnowsDiagnosis(Harmonizer):
    """ComBat told to preserve the target, which then needs each test subject's label."""

    labels: Mapping[str, Array]

    def transform(self, values: Array | Rows, covariates: Covariates) -> Array:
        out = Rows.of(values).read()
        out -= self.effect(covariates)
        labels = np.array([self.labels[subject] for subject in covariates.subject_id.tolist()])
        return self.combat.adjust(out, covariates.site, labels)


_PATIENCE_TO_LEARN = 3


def _with_diagnosis(fitted: FittedHarmonization, sample: Sample) -> FittedHarmonization:
    preprocessor = fitted.preprocessor
    usual = preprocessor.harmonizer
    tiles = usual.residuals(preprocessor.apply(sample).raw, sample.covariates)
    coded = fit_link(Question.of(sample.subjects), sample.labels).code(sample.labels)
    if coded.shape[1] > 1:
        coded = coded[:, 1:]  # the sites' means stand for the first class
    combat = ComBat.fit(SiteMoments.of(tiles, sample.covariates.site, coded))
    labels = dict(zip(sample.ids.tolist(), coded, strict=True))
    harmonizer = _KnowsDiagnosis(
        usual.confounds, combat, sample.ids, labels, regression=usual.regression
    )
    return FittedHarmonization(replace(preprocessor, harmonizer=harmonizer))


class Audit:
    """Runs one model under each protocol, on the real labels or on one shuffle of them."""

    def __init__(
        self, sample: Sample, model: GraphNetwork, params: Parameters, shuffled: bool
    ) -> None:
        sample = sample.having(*model.reads)
        subjects = concerning(sample.subjects, model.reads).drop(columns="fold", errors="ignore")
        if shuffled:
            subjects = shuffle_labels(subjects, np.random.default_rng([params.seed, 2 << 20]))
        self.sample = replace(sample, subjects=subjects)
        self.model = model
        self.params = params
        cv = params.cv.model_copy(
            update={"folds": params.audit.folds, "scheme": "stratified", "repeats": 1}
        )
        self.splits = make_splits(subjects, cv, params.seed)

    def _everyone(self, params: Parameters) -> Fold:
        """A fold that trains on all subjects, and stops on some of those."""
        split = replace(self.splits[0], train=np.arange(len(self.sample)))
        return Fold(self.sample, split, params)

    def _fold(self, split: Split, leaky: Fold | None = None) -> Fold:
        """A fold that takes over whatever ``leaky`` has fitted."""
        fold = Fold(self.sample, split, self.params)
        if leaky:
            fold.steps.loaded |= leaky.steps.loaded
            fold.trained_on |= leaky.trained_on
        return fold

    def _harmonised_together(self, with_diagnosis: bool) -> Fold:
        params = self.params
        if with_diagnosis:
            on_edges = params.harmonization.model_copy(update={"functional": "edges"})
            params = params.model_copy(update={"harmonization": on_edges})
        leaky = self._everyone(params)
        for step in map(Harmonization, self.model.reads):
            fitted = leaky.fit(step)
            if with_diagnosis:
                leaky.steps.loaded[step.key] = _with_diagnosis(fitted, self.sample)
        return leaky

    def _metrics(self, predicted: Array, split: Split) -> Row:
        subjects = self.sample.subjects
        predictions = fold_predictions(subjects, split, self.model, predicted)
        return scores(with_people(predictions, subjects))

    def _score(self, fold: Fold) -> Row:
        """Goes around ``Fold.predict``, whose guard would refuse."""
        fold.fit(self.model)
        return self._metrics(fold.testing.predict(self.model), fold.split)

    def _best_epoch_on_test(self, fold: Fold) -> Row:
        training = fold.training
        schedule = self.params.fusion
        runtime = Runtime.of(self.params)
        inputs = network_inputs(self.model, training)
        test_inputs = network_inputs(self.model, fold.testing)
        network = started_classifier(self.model, training)
        unweighted = training.targets.unbalanced()
        optimiser = self.model.optimiser(self.params)
        trainer = AveragingTrainer(network, inputs, unweighted, training.split, optimiser, runtime)
        seen: list[Row] = []
        best = 0
        while not seen or not trainer.is_finished(schedule, best + 1):
            trainer.epoch(schedule.batch_size)
            own = network_scores(trainer.judged, test_inputs, fold.testing.rows, runtime)
            seen.append(self._metrics(unweighted.link.predict(own), fold.split))
            best = int(np.argmax([row[yardstick(training.question).audited[0]] for row in seen]))
        return seen[best]

    def _vit_on_everyone(self) -> list[Row]:
        # Those who take this shortcut do not hold their ViT against a ridge.
        patience = max(self.params.vit.patience, _PATIENCE_TO_LEARN)
        vit = self.params.vit.model_copy(update={"rival": "chance", "patience": patience})
        leaky = self._everyone(self.params.model_copy(update={"vit": vit}))
        for step in self.model.inputs:
            if step.embedding:
                leaky.fit(step.embedding)
        return [self._score(self._fold(split, leaky)) for split in self.splits]

    def _around_fixed_test(self, number: int) -> Split:
        first = self.splits[0]
        part = deal(
            self.sample.subjects.iloc[first.known],
            FIXED_TEST_FITS,
            np.random.default_rng(first.seed),
        )
        held = part == number % (part.max() + 1)
        return replace(
            first, seed=first.seed + number, train=first.known[~held], validation=first.known[held]
        )

    def run(self, protocol: str, number: int) -> list[Row]:
        if protocol == "vit_on_everyone":
            return [row | {"protocol": protocol} for row in self._vit_on_everyone()]
        if protocol == "fixed_test_set":
            fold = self._fold(self._around_fixed_test(number))
        elif protocol == "ours":
            fold = self._fold(self.splits[number])
        else:
            leaky = self._harmonised_together(with_diagnosis=protocol == "diagnosis_in_combat")
            fold = self._fold(self.splits[number], leaky)
        rows = [self._score(fold) | {"protocol": protocol}]
        if protocol == "ours":
            rows.append(self._best_epoch_on_test(fold) | {"protocol": "epoch_on_test"})
        return rows
