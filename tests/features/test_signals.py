import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn.maskers import NiftiLabelsMasker, NiftiSpheresMasker

from benchmarks.samples import builtin_atlas
from mdd_kedro.atlases.atlas import Atlas
from mdd_kedro.cohort.images import Grid
from mdd_kedro.errors import FlawedScan
from mdd_kedro.features.signals import SignalReader, prepare
from mdd_kedro.parameters import BoldParams

FOUR_MM = Grid.standard((46, 55, 46), 4.0)


@pytest.fixture(scope="module")
def bold(tmp_path_factory):
    image = nib.Nifti1Image(
        100 + np.random.default_rng(0).normal(size=(*FOUR_MM.shape, 60)).astype("f"), FOUR_MM.affine
    )
    image.header.set_zooms((4, 4, 4, 2))
    path = tmp_path_factory.mktemp("bold") / "bold.nii"
    image.to_filename(path)
    return path


def boxes(affine, shape):
    labels = np.zeros(shape, np.int32)
    labels[2:7, 3:9, :2], labels[8:14, 3:9, 1:], labels[3:12, 11:18] = 30, 4, 11
    return Atlas("boxes", list("abc"), volumes=[(labels, affine)]), nib.Nifti1Image(labels, affine)


def test_labels_with_denoising_equal_nilearns_masker(bold, tmp_path):
    coarse = Grid.standard((21, 25, 21), 9.0)
    atlas, labels = boxes(coarse.affine, coarse.shape)
    confounds = pd.DataFrame(
        np.random.default_rng(1).normal(size=(60, 3)), columns=["csf", "rot_x", "other"]
    )
    confounds.to_csv(tmp_path / "confounds.tsv", sep="\t", index=False)
    options = {"detrend": True, "high_pass": 0.01, "low_pass": 0.1}
    reader = SignalReader([atlas], BoldParams(confounds=["csf", "rot_?"], **options))
    masker = NiftiLabelsMasker(labels, t_r=2, standardize=None, **options)
    expected = masker.fit_transform(bold, confounds=confounds[["csf", "rot_x"]])
    np.testing.assert_allclose(
        reader.read(bold, ["boxes"], str(tmp_path / "confounds.tsv"))[0], expected, atol=1e-4
    )


def test_spheres_equal_nilearns_masker(bold):
    atlas = builtin_atlas("dose")
    expected = NiftiSpheresMasker(
        atlas.centres, 5, allow_overlap=True, standardize=None
    ).fit_transform(bold)
    np.testing.assert_allclose(
        SignalReader([atlas], BoldParams()).read(bold, ["dose"])[0], expected, atol=1e-4
    )


def test_a_real_4d_image_equals_nilearns_masker(real_data):
    image = nib.load(path := real_data / "formats/functional.nii")
    atlas, labels = boxes(image.affine, image.shape[:3])
    expected = NiftiLabelsMasker(labels, standardize=None).fit_transform(image)
    np.testing.assert_allclose(
        SignalReader([atlas], BoldParams()).read(path, ["boxes"])[0], expected, rtol=1e-6
    )


def test_real_fmriprep_confounds_are_regressed_out(real_data, tmp_path):
    (path,) = real_data.glob("formats/*confounds*.tsv")
    motion, rng = pd.read_csv(path, sep="\t")["trans_x"].to_numpy(), np.random.default_rng(0)
    atlas, _ = boxes(np.eye(4), (17, 21, 3))
    values = rng.normal(size=(17, 21, 3, len(motion))) + motion / motion.std()
    nib.Nifti1Image(values, np.eye(4)).to_filename(tmp_path / "bold.nii")
    reader = SignalReader([atlas], BoldParams())
    raw, clean = (
        reader.read(tmp_path / "bold.nii", ["boxes"], c)[0][:, 0] for c in ("", str(path))
    )
    assert np.corrcoef(raw, motion)[0, 1] > 0.9 and abs(np.corrcoef(clean, motion)[0, 1]) < 1e-4


def test_a_region_outside_the_image_is_dead_and_keeps_its_place(bold):
    atlas = Atlas("far", list("abc"), centres=np.array([[0, 0, 0], [400, 0, 0], [20, 0, 0]], float))
    (signals,) = SignalReader([atlas], BoldParams(detrend=True)).read(bold, ["far"])
    assert [flaw.reason for flaw in prepare(signals, None, 50)[1]] == [
        "has 1 dead regions (numbers 2)"
    ]


def test_a_transposed_series_is_refused_not_guessed(tmp_path):
    np.save(tmp_path / "series.npy", np.ones((160, 116)))
    with pytest.raises(FlawedScan, match="Transpose"):
        SignalReader([builtin_atlas("dose")], BoldParams()).read(tmp_path / "series.npy", ["dose"])
