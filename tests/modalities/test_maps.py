"""Maps other than grey matter: signed, in arbitrary units, misplaced, and REST-meta-MDD's by name."""

import shutil

import nibabel as nib
import numpy as np
import pytest
from nilearn.image import resample_img

from benchmarks.samples import builtin_atlas, read_taken
from mdd_kedro.data.cohort.images import GRID, grey_matter_template
from mdd_kedro.data.cohort.simulate import simulate
from mdd_kedro.data.scans.voxels import PREVIEW
from mdd_kedro.errors import StudyError
from mdd_kedro.parameters.reading import SimulationParams
from mdd_kedro.testing import check_modality

ATLAS = builtin_atlas("dose")
ALFF = {"alff": {"kind": "map"}}


@pytest.fixture(scope="module")
def download(tmp_path_factory):
    """Signed maps alone."""
    folder = tmp_path_factory.mktemp("maps") / "REST-meta-MDD"
    simulate(folder, SimulationParams(subjects=24, sites=2), {"alff": "map"})
    shutil.rmtree(folder / "REST-meta-MDD-VBM-Phase1-Sharing")
    shutil.rmtree(folder / "REST-meta-MDD-Phase1-Sharing/Results/ROISignals_FunImgARCWF")
    return folder


@pytest.fixture
def copy(download, tmp_path):
    return shutil.copytree(download, tmp_path / "REST-meta-MDD")


def maps_in(folder):
    return sorted((folder / "simulated/alff").iterdir())


def rewrite(path, change=lambda values: values, shift=0, target=None):
    image = nib.load(path)
    affine = image.affine.copy()
    affine[:3, 3] += shift
    nib.Nifti1Image(change(image.get_fdata()).astype(np.float32), affine).to_filename(
        target or path
    )


def flaws(taken):
    return [f.check for f in sorted(taken.findings) if f.action == "flawed"]


def test_a_signed_map_is_read_as_nilearn_resamples_it(download):
    taken = read_taken(download, ATLAS, modalities=ALFF)[1]["alff"]
    resampled = resample_img(maps_in(download)[0], GRID.affine, GRID.shape, "linear")
    voxels = resampled.get_fdata().ravel("F")[ATLAS.voxels(GRID)[0]]
    first = taken.modality.values.read()[0]
    np.testing.assert_allclose(np.sort(first[: len(voxels)]), np.sort(voxels), atol=2e-3)
    assert first.min() < -1 and not taken.findings
    check_modality(taken.modality)


def test_each_flaw_of_a_map_is_named(copy):
    files = maps_in(copy)
    rewrite(files[0], np.abs)
    rewrite(files[1], lambda values: 100 * values)
    rewrite(files[2], shift=[0, 35, 25])
    rewrite(files[3], lambda values: 0 * values)
    rewrite(files[4], lambda values: np.stack([values] * 2, 3))
    rewrite(files[5], lambda values: values * (np.arange(61) > 28))
    rewrite(files[6], lambda values: np.where(values == 0, np.nan, values))  # only masked
    files[7].write_bytes(files[7].read_bytes()[:5000])
    assert flaws(read_taken(copy, ATLAS, modalities=ALFF)[1]["alff"]) == [
        "other kind of map",
        "wrong scale",
        "not in MNI space",
        "empty map",
        "wrong shape",
        "poor coverage",
        "cut-off file",
    ]


@pytest.mark.parametrize("where", ["everywhere", "white matter"])
def test_a_map_need_not_be_masked_or_cover_the_cortex(copy, where):
    template = grey_matter_template(PREVIEW)
    mask = 1 if where == "everywhere" else (template > 0.05) & (template < 0.3)
    for file in maps_in(copy):
        rewrite(file, lambda values: (np.abs(values) + 0.2) * mask)
    assert not flaws(read_taken(copy, ATLAS, modalities=ALFF)[1]["alff"])


def as_downloaded(folder):
    results = folder / "REST-meta-MDD-Phase1-Sharing/Results"
    names = {
        "ALFF_FunImgARCW/ALFFMap": lambda values, gain: gain * np.abs(values),
        "ALFF_FunImgARglobalCW/ALFFMap": lambda values, gain: values**2,
        "fALFF_FunImgARCW/fALFFMap": lambda values, gain: np.abs(values) / 10,
        "ReHo_FunImgARCWF/mReHoMap": lambda values, gain: np.abs(values),
        "ReHo_FunImgARCWF/zReHoMap": lambda values, gain: values,
    }
    for i, file in enumerate(maps_in(folder)):
        for name, change in names.items():
            target = results / f"{name}_{file.name}"
            target.parent.mkdir(exist_ok=True)
            rewrite(
                file, lambda values, f=change, gain=100 ** (i % 2): f(values, gain), target=target
            )
    shutil.rmtree(folder / "simulated")


def test_rest_meta_mdds_maps_are_found_by_name(copy):
    as_downloaded(copy)
    declared = {name: {"kind": "map"} for name in ("ALFF", "falff", "reho", "mReHo")}
    cohort, taken = read_taken(copy, ATLAS, modalities=declared)
    assert cohort.wanted.all() and not any(map(flaws, taken.values()))
    values = {name: own.modality.values.read() for name, own in taken.items()}
    assert values["reho"].min() < 0 <= values["mReHo"].min()
    np.testing.assert_allclose(10 * values["falff"], values["mReHo"], atol=1e-4)
    assert np.ptp(values["ALFF"].mean(1)) < 0.5  # raw ALFF is freed of the scanner's gain
    notes = read_taken(copy, ATLAS, modalities={"reho": {"kind": "map"}})[0].findings
    assert any("ALFF and fALFF are read only if declared" in one.reason for one in notes)
    with pytest.raises(StudyError, match="no folder VMHC_FunImg"):
        read_taken(copy, ATLAS, modalities={"vmhc": {"kind": "map"}})


def test_alff_is_not_taken_for_grey_matter(study, tmp_path, simulated):
    rows = [f"{i},{'patient' if i % 2 else 'control'},30,F" for i in range(20)]
    (tmp_path / "cohort.csv").write_text("\n".join(["id,dx,age,sex", *rows]))
    for i, source in zip(range(20), simulated.glob("**/mwc1/*.nii.gz"), strict=False):
        shutil.copy(source, tmp_path / f"mALFFMap_{i}.nii.gz")
    message = study.fail(cohort=tmp_path / "cohort.csv", inputs__gm="mALFFMap_{subject_id}.nii.gz")
    assert "is ALFF by its name" in message and "kind=map" in message
