"""Simulated cohorts whose design could pass for a finding. Without ``effect``, there is none.

Signals mix a few shared sources. Site, age, sex, motion and the person each change the mixture, so
connectivity depends on them in ways that a shift of each edge does not undo.
"""

import numpy as np
import pandas as pd

from mdd_kedro.data.cohort.question import Question
from mdd_kedro.data.cohort.relatives import find_relatives
from mdd_kedro.data.scans.connectivity import Series
from mdd_kedro.modalities.sample import Sample
from mdd_kedro.modalities.timeseries import TimeSeries
from mdd_kedro.testing.toy import toy_measures

REGIONS = 24
_SOURCES = 6
_TIME_POINTS = 120
_MEASURES = 3
_AFFECTED = 6


def _even(rng, n=120):
    return pd.DataFrame(
        {
            "subject_id": [f"sub-{i:03d}" for i in range(n)],
            "label": np.arange(n) % 2,
            "age": rng.uniform(18, 65, n).round(1),
            "sex": rng.choice(["male", "female"], n),
            "site": "A",
            "mean_fd": rng.lognormal(-2.3, 0.4, n).round(3),
        }
    )


def _one_scanner_each(rng):
    people = _even(rng)
    return people.assign(site=np.where(people["label"], "clinic", "campus"))


def _older_patients(rng):
    people = _even(rng)
    return people.assign(age=(rng.normal(32, 7, 120) + 20 * people["label"]).clip(18).round(1))


def _middle_aged_patients(rng):
    people = _even(rng)
    return people.assign(age=people["age"].mask(people["label"] == 1, rng.normal(42, 5, 120)))


def _uneven_sites(rng):
    label = np.r_[np.ones(40, int), np.arange(40) % 2, np.zeros(40, int)]
    return _even(rng).assign(site=np.repeat(list("ABC"), 40), label=label)


def _female_patients(rng):
    people = _even(rng)
    is_female = rng.random(120) < np.where(people["label"], 0.85, 0.25)
    return people.assign(sex=np.where(is_female, "female", "male"))


def _restless_patients(rng):
    people = _even(rng)
    return people.assign(mean_fd=people["mean_fd"] * (1 + people["label"]))


def _matched_pairs(rng):
    people = _even(rng)
    pair = np.arange(120) // 2
    matched = {name: people[name].to_numpy()[2 * pair] for name in ("age", "sex")}
    return people.assign(**matched, family=pair.astype(str))


def _few_patients(rng, n=120):
    return _even(rng, n).assign(label=(np.arange(n) % 5 == 0).astype(int))


def _twice(rng):
    people = _even(rng, 60).loc[np.arange(120) // 2].reset_index(drop=True)
    return people.assign(brain=np.arange(120) // 2)


def _two_sessions(rng):
    people = _twice(rng)
    return people.assign(subject_id=people["subject_id"] + ["_ses-1", "_ses-2"] * 60)


def _families(rng):
    people = _twice(rng)
    return people.assign(family=people["subject_id"], subject_id=_even(rng)["subject_id"])


def _with_gaps(people, rng, of_patients, of_controls):
    """The given shares lack the functional scan, and half as many others the structural one."""
    chance = np.where(people["label"], of_patients, of_controls)
    draw = rng.random(len(people))
    return people.assign(
        missing_structural=(1 - draw < chance / 2).astype(float),
        missing_functional=(draw < chance).astype(float),
    )


def _scored(people, rng, shift=0, spread=5):
    """HAMD, in whole points."""
    label = rng.normal(20 + shift, spread, len(people)).round()
    return people.assign(label=label, **Question("HAMD", ()).columns)


def _at_three_sites(rng):
    return _even(rng).assign(site=np.repeat(list("ABC"), 40))


def _score_with(column, slope):
    def design(rng):
        people = _even(rng)
        return _scored(people, rng, slope * (people[column] - people[column].mean()))

    return design


def _skewed_scores(rng):
    """As the duration of an illness is: a long tail, which is longer at some sites and with age."""
    people = _scored(_at_three_sites(rng), rng)
    return people.assign(label=rng.lognormal(np.repeat([1, 2, 3], 40) + people["age"] / 50, 1))


def _scores_of_two_sessions(rng):
    return _scored(_two_sessions(rng), rng, np.repeat(rng.normal(0, 5, 60), 2), 2)


def _severe_cases_miss_scans(rng):
    people = _with_gaps(_even(rng), rng, 0.5, 0.1)
    return _scored(people, rng, 8 * people["label"])


def _in_three_classes(people, label=None):
    label = np.arange(len(people)) % 3 if label is None else label
    return people.assign(label=label, **Question("subtype", ("a", "b", "c")).columns)


def _classes_at_uneven_sites(rng):
    shares = np.repeat([[0.6, 0.3, 0.1], [0.1, 0.6, 0.3], [0.4, 0.1, 0.5]], 40, 0)
    return _in_three_classes(_at_three_sites(rng), rng.multinomial(1, shares).argmax(1))


def _classes_of_different_ages(rng):
    people = _in_three_classes(_even(rng))
    return people.assign(age=rng.normal(30 + 8 * people["label"], 8).clip(18).round(1))


def _one_restless_class(rng):
    people = _in_three_classes(_even(rng))
    return people.assign(mean_fd=people["mean_fd"] * (1 + (people["label"] == 2)))


def _one_class_with_its_own_scanner(rng):
    people = _in_three_classes(_even(rng))
    return people.assign(site=np.where(people["label"] == 2, "clinic", "campus"))


OF_TWO_CLASSES = {
    "even": _even,
    "one scanner each": _one_scanner_each,
    "older patients": _older_patients,
    "middle-aged patients": _middle_aged_patients,
    "uneven sites": _uneven_sites,
    "female patients": _female_patients,
    "restless patients": _restless_patients,
    "matched pairs": _matched_pairs,
    "two sessions": _two_sessions,
    "families": _families,
    "few patients": _few_patients,
    "thirty people": lambda rng: _even(rng, 30),
    "patients miss scans": lambda rng: _with_gaps(_even(rng), rng, 0.5, 0.1),
    "few patients, who miss scans": lambda rng: _with_gaps(_few_patients(rng, 200), rng, 0.4, 0.05),
}
OF_SCORES = {
    "scores": lambda rng: _scored(_even(rng), rng),
    "sites differ in severity": lambda rng: _scored(
        _at_three_sites(rng), rng, np.repeat([-7, 0, 7], 40)
    ),
    "one severity per site": lambda rng: _scored(
        _at_three_sites(rng), rng, np.repeat([-7, 0, 7], 40), 0.5
    ),
    "severity rises with age": _score_with("age", 0.4),
    "severity rises with motion": _score_with("mean_fd", 110),
    "skewed scores": _skewed_scores,
    "scores of two sessions": _scores_of_two_sessions,
    "scores of thirty people": lambda rng: _scored(_even(rng, 30), rng),
    "severe cases miss scans": _severe_cases_miss_scans,
}
OF_THREE_CLASSES = {
    "three classes": lambda rng: _in_three_classes(_even(rng)),
    "classes at uneven sites": _classes_at_uneven_sites,
    "classes of different ages": _classes_of_different_ages,
    "one restless class": _one_restless_class,
    "one rare class": lambda rng: _in_three_classes(_even(rng), np.repeat([0, 1, 2], [60, 48, 12])),
    "one class with its own scanner": _one_class_with_its_own_scanner,
    "three classes of twelve": lambda rng: _in_three_classes(_even(rng, 36)),
}
BY_TASK = {"binary": OF_TWO_CLASSES, "regression": OF_SCORES, "multiclass": OF_THREE_CLASSES}
DESIGNS = OF_TWO_CLASSES | OF_SCORES | OF_THREE_CLASSES


def _variation(people, shape, rng):
    """What site, age, sex, motion and the person add, in units of the person's own part."""
    causes = np.column_stack(
        [
            0.6 * pd.get_dummies(people["site"]).to_numpy(float),
            0.8 * (people["age"] - 40) / 12,
            0.6 * (people["sex"] == "male"),
            0.6 * (people["mean_fd"] - 0.1) / 0.06,
        ]
    )
    shared = np.tensordot(causes, rng.normal(size=(causes.shape[1], *shape)), 1)
    own = rng.normal(size=(len(people), *shape))
    return shared + own[people.get("brain", np.arange(len(people)))]


def cohort(design, seed, effect=0.0):
    rng = np.random.default_rng([list(DESIGNS).index(design), seed])
    people = DESIGNS[design](rng)
    label = people["label"].to_numpy()
    if design not in OF_TWO_CLASSES:  # from 0 to 2
        label = 2 * people["label"].rank(pct=True).to_numpy()

    shape = (_SOURCES, REGIONS)
    mixtures = 0.4 * rng.normal(size=shape) + 0.25 * _variation(people, shape, rng)
    signals = rng.normal(size=(len(people), _TIME_POINTS, _SOURCES)) @ mixtures
    signals += rng.normal(size=signals.shape)
    common = rng.normal(size=(len(people), _TIME_POINTS, 1))
    signals[..., :_AFFECTED] += 0.8 * effect * label[:, None, None] * common
    series = Series.stack(list(signals.astype(np.float32)))

    measures = _variation(people, (REGIONS * _MEASURES,), rng)
    measures += 0.5 * rng.normal(size=measures.shape)
    measures[:, : _AFFECTED * _MEASURES] -= effect * label[:, None]

    columns = {"family": people["family"]} if "family" in people else {}
    subjects, _ = find_relatives(
        people.drop(columns=["family", "brain"], errors="ignore"), columns, set()
    )
    structure = toy_measures(measures.astype(np.float32))
    return Sample(subjects, {"structural": structure, "functional": TimeSeries.of(series)})
