"""Whether the paper's networks learn an effect that a ridge finds. All cohorts are simulated.

python -m benchmarks.networks dose --effects broad focal function coupling
python -m benchmarks.networks aal --atlas-dir <folder> --noise-like <folder of grey-matter maps>

A cohort of 240 has no effect until one is planted in 12 regions of one modality. The other is noise.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import fft
from sklearn.metrics import roc_auc_score

from benchmarks.samples import builtin_atlas, read_sample
from mdd_kedro.arrays import Rows
from mdd_kedro.config.params_text import parse_params
from mdd_kedro.config.validation import validate
from mdd_kedro.data.cohort.simulate import simulate
from mdd_kedro.data.scans.connectivity import Series
from mdd_kedro.data.scans.layout import PATCH_SIDE
from mdd_kedro.estimators.registry import choose_models
from mdd_kedro.modalities.timeseries import TimeSeries
from mdd_kedro.parameters.reading import SimulationParams
from mdd_kedro.validation.fold import Fold
from mdd_kedro.validation.splits import make_splits

PEOPLE = 240


def replace_maps(cohort, real_maps, rng):
    """Give everyone the real maps' mean, and noise with their variance and their spatial spectrum."""
    images = [nib.load(path) for path in sorted(real_maps.glob("*.nii*"))]
    volumes = np.stack([image.get_fdata(dtype=np.float32) for image in images])
    mean = volumes.mean(0)
    sd = volumes.std(0)
    spectrum = np.sqrt(np.square(np.abs(fft.rfftn(volumes - mean, axes=(1, 2, 3)))).mean(0))
    for path in sorted(cohort.glob("*/mwc1/*.nii.gz")):
        white = fft.rfftn(rng.standard_normal(mean.shape, np.float32))
        noise = fft.irfftn(spectrum * white, mean.shape)
        volume = (mean + sd * noise / noise.std()).clip(0)
        nib.Nifti1Image(volume, images[0].affine).to_filename(path)


def cohort(atlas, seed, coupling, real_maps):
    params = SimulationParams(
        subjects=PEOPLE,
        structural_effect=0,
        functional_effect=0,
        coupling_effect=coupling,
        seed=seed,
    )
    with tempfile.TemporaryDirectory() as folder:
        simulate(Path(folder), params)
        if real_maps:
            replace_maps(Path(folder), real_maps, np.random.default_rng(seed))
        return read_sample(Path(folder), atlas)


def _planted_regions(regions):
    return np.linspace(4, regions - 5, 12, dtype=int)


def with_less_grey_matter(sample, sds, share):
    """Patients lose ``sds`` in the ``share`` of each region's voxels nearest to its centre."""
    maps = sample["structural"]
    values = maps.values.read()
    columns = maps.region_columns()
    for own in (columns[i] for i in _planted_regions(len(columns))):
        places = np.column_stack(np.unravel_index(maps.layout.positions[own], [PATCH_SIDE] * 3))
        inner = own[
            np.linalg.norm(places - places.mean(0), axis=1).argsort()[: int(share * len(own))]
        ]
        values[:, inner] -= sds * np.outer(sample.labels, values[:, inner].std(0))
    changed = replace(maps, values=Rows.of(values))
    return replace(sample, modalities=sample.modalities | {"structural": changed})


def with_shared_signal(sample, sds, rng):
    series = [sample["functional"].series[row].copy() for row in range(len(sample))]
    for own, label in zip(series, sample.labels, strict=True):
        own[:, _planted_regions(own.shape[1])] += (
            label * sds * own.std() * rng.normal(size=(len(own), 1))
        )
    changed = TimeSeries.of(Series.stack(series))
    return replace(sample, modalities=sample.modalities | {"functional": changed})


def planted(sample, effect, size, seed):
    if effect == "function":
        return with_shared_signal(sample, size, np.random.default_rng(seed))
    if effect == "broad":
        return with_less_grey_matter(sample, size, 1)
    return with_less_grey_matter(sample, 2 * size, 0.2)


def fold_aucs(sample, split, params):
    fold = Fold(sample, split, params)
    labels = sample.labels[split.test]
    models = choose_models(params, sample)
    return {model.name: roc_auc_score(labels, fold.predict(model)) for model in models}


def mean_aucs(sample, models, options, folds):
    params = validate({"models": models, "cv": {"folds": 3}} | parse_params(options.params))
    splits = make_splits(sample.subjects, params.cv, options.seed)[:folds]
    aucs = Parallel(options.jobs)(delayed(fold_aucs)(sample, one, params) for one in splits)
    return pd.DataFrame(aucs).mean().round(3).to_dict()


def with_least_effect(sample, effect, options):
    """The effect grows in steps of a fifth until the modality's ridge reaches 0.98."""
    ridge = "linear_functional" if effect == "function" else "linear_structural"
    for size in 0.3 * 1.2 ** np.arange(12):
        own = planted(sample, effect, size, options.seed)
        aucs = mean_aucs(own, [ridge], options, options.folds)
        if aucs[ridge] >= 0.98:
            break
    return own, {"size": round(float(size), 2)} | aucs


def main(options):
    atlas = builtin_atlas(options.atlas, options.atlas_dir)
    plain = None
    for effect in options.effects:
        if effect == "coupling":
            sample, ridge = cohort(atlas, options.seed, 0.5, None), {}
        else:
            plain = plain or cohort(atlas, options.seed, 0, options.noise_like)
            sample, ridge = with_least_effect(plain, effect, options)
        alone = {"coupling": [], "function": ["functional"]}.get(effect, ["structural"])
        aucs = mean_aucs(sample, [*options.models, *alone], options, options.folds)
        print("SIMULATED", effect, ridge | aucs, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("atlas")
    parser.add_argument("--atlas-dir")
    effects = ["broad", "focal", "function", "coupling"]
    parser.add_argument("--effects", nargs="+", choices=effects, default=effects[:3])
    parser.add_argument("--models", nargs="+", default=["cross_attention", "concat"])
    parser.add_argument("--noise-like", type=Path, help="a folder of real grey-matter maps")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--folds", type=int, default=3, help="how many of the three to run")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--params", default="")
    main(parser.parse_args())
