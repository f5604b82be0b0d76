import gzip

import nibabel as nib
import numpy as np
import pytest
import torch
from nilearn import datasets

from benchmarks.samples import builtin_atlas
from mdd_kedro.data.atlases.atlas import Atlas
from mdd_kedro.data.cohort.images import GRID, Grid, grey_matter_template
from mdd_kedro.data.scans.duplicates import find_duplicates, sketch_columns
from mdd_kedro.data.scans.voxels import PREVIEW, GreyMatterReader, patch_layout, trilinear
from mdd_kedro.errors import FlawedScan
from mdd_kedro.nn.vit import RegionViT
from mdd_kedro.parameters.models import VitParams


@pytest.fixture(scope="module")
def reader():
    return GreyMatterReader([builtin_atlas("dose")], grey_matter_template(PREVIEW), 0.3)


@pytest.fixture(scope="module")
def lopsided():
    """The template, thinner towards the left, so that a flip shows."""
    ramp = np.linspace(1.3, 0.7, 121, dtype=np.float32)[:, None, None]
    return nib.Nifti1Image(grey_matter_template(GRID) * ramp, GRID.affine)


def saved(image, path):
    image.to_filename(path)
    return path


def test_a_region_is_centred_and_a_large_one_shrunk():
    labels = np.zeros(GRID.shape, np.int32)
    labels[10:14, 20:26, 30:32] = 1
    labels[40:104, 50:66, 60:68] = 2
    layout, pooling = patch_layout(
        Atlas("boxes", ["small", "large"], volumes=[(labels, GRID.affine)])
    )
    volume = np.random.default_rng(0).random(GRID.shape)
    small, large = (
        p.reshape(32, 32, 32, order="F")
        for p in layout.patches((pooling @ volume.ravel("F"))[None])[0]
    )
    np.testing.assert_allclose(
        small, np.pad(volume[10:14, 20:26, 30:32], [(14, 14), (13, 13), (15, 15)])
    )
    halved = volume[40:104, 50:66, 60:68].reshape(32, 2, 8, 2, 4, 2).mean((1, 3, 5))
    np.testing.assert_allclose(large, np.pad(halved, [(0, 0), (12, 12), (14, 14)]))


def test_interpolation_matches_nilearn():
    affine = np.array([[2, 0, 0, -96.5], [0, 2, 0, -132.5], [0, 0, 2, -78.5], [0, 0, 0, 1]])
    image = nib.Nifti1Image(np.random.default_rng(0).random((97, 115, 97)), affine)
    ours = trilinear(PREVIEW.millimetres(np.arange(PREVIEW.size)), Grid.of(image.shape, affine))
    expected = PREVIEW.resample(image, "linear").ravel("F")
    np.testing.assert_allclose(ours @ image.get_fdata().ravel("F"), expected, atol=1e-5)


@pytest.mark.parametrize(
    "storage", ["flipped", "permuted", "integers", "gzip", "nifti2", "one volume of 4D"]
)
def test_storage_does_not_change_the_features(reader, lopsided, tmp_path, storage):
    (expected,) = reader.read(saved(lopsided, tmp_path / "plain.nii"))[1]
    other = {
        "flipped": lopsided.as_reoriented([[0, -1], [1, 1], [2, 1]]),
        "permuted": lopsided.as_reoriented([[2, 1], [0, -1], [1, 1]]),
        "integers": nib.Nifti1Image(lopsided.get_fdata(), GRID.affine, dtype=np.int16),
        "gzip": lopsided,
        "nifti2": nib.Nifti2Image(lopsided.dataobj, GRID.affine),
        "one volume of 4D": nib.Nifti1Image(lopsided.dataobj[..., None], GRID.affine),
    }[storage]
    (features,) = reader.read(saved(other, tmp_path / f"other.nii{'.gz' * (storage == 'gzip')}"))[1]
    np.testing.assert_allclose(features, expected, atol=5e-5 if storage == "integers" else 0)


def flawed_map(kind, good):
    values = np.array(good.dataobj)
    affine = good.affine.copy()
    if kind == "white matter":
        return datasets.load_mni152_wm_template(2)
    if kind == "T1":
        return datasets.load_mni152_template(2)
    if kind == "two orientations":
        image = nib.Nifti1Image(values, affine)
        image.set_qform(np.diag([-1, 1, 1, 1]) @ affine, code=1)
        return image
    affine[:3, 3] += 15 * (kind == "displaced")
    values *= {"per cent": 100, "NaN": np.nan, "empty": 0, "tripled": 3, "faint": 0.01}.get(kind, 1)
    return nib.Nifti1Image(values, None if kind == "no affine" else affine)


@pytest.mark.parametrize(
    ("kind", "check"),
    [
        ("white matter", "not in MNI space"),
        ("T1", "not in MNI space"),
        ("displaced", "not in MNI space"),
        ("empty", "not in MNI space"),
        ("no affine", "not in MNI space"),
        ("per cent", "not grey matter"),
        ("NaN", "non-finite values"),
        ("tripled", "wrong scale"),
        ("faint", "wrong scale"),
        ("two orientations", "left and right unknown"),
    ],
)
def test_wrong_maps_are_flawed(reader, lopsided, tmp_path, kind, check):
    with pytest.raises(FlawedScan) as caught:
        reader.read(saved(flawed_map(kind, lopsided), tmp_path / "map.nii"))
    assert caught.value.check == check


def test_nan_outside_the_brain_is_no_grey_matter(reader, lopsided, tmp_path):
    values = np.asarray(lopsided.dataobj)
    masked = [
        nib.Nifti1Image(np.where(values > 0.1, values, fill), GRID.affine) for fill in (0, np.nan)
    ]
    expected, features = (reader.read(saved(image, tmp_path / "map.nii"))[1] for image in masked)
    np.testing.assert_array_equal(features, expected)


def test_damaged_and_oversized_files_are_flawed(reader, lopsided, tmp_path):
    packed = gzip.compress(lopsided.to_bytes(), 1)
    huge = lopsided.header.copy()
    huge.set_data_shape((30000, 30000, 30000))
    contents = {
        "cut off|ends before": packed[: len(packed) // 2],
        "unreadable": packed[:-8] + bytes(8),
        "not a NIfTI": gzip.compress(b"hello"),
        "the limit is": gzip.compress(huge.binaryblock + bytes(400)),
    }
    for message, content in contents.items():
        (tmp_path / "map.nii.gz").write_bytes(content)
        with pytest.raises(FlawedScan, match=message):
            reader.read(tmp_path / "map.nii.gz")


def test_real_maps_go_through_every_atlas_and_the_vit(real_data):
    atlases = [builtin_atlas(name, real_data / "atlases") for name in ("dose", "aal", "ho", "ck")]
    reader = GreyMatterReader(atlases, grey_matter_template(PREVIEW), 0.3)
    previews, features = zip(
        *map(reader.read, sorted(real_data.glob("grey_matter/*.nii.gz"))), strict=True
    )
    assert not find_duplicates(np.stack(previews)[:, sketch_columns(len(reader.brain))])
    for atlas, layout, values in zip(
        atlases, reader.layouts, map(np.stack, zip(*features, strict=True)), strict=True
    ):
        assert values.mean() > 0.4  # regions lie on grey matter
        with torch.no_grad():
            embeddings = RegionViT(layout, VitParams()).embed(torch.from_numpy(values))
        assert embeddings.shape == (10, len(atlas.names), 128) and (embeddings.std(0) > 0).all()
