"""A seeded cohort in REST-meta-MDD's layout, with known age, sex, site and patient effects."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import savemat

from mdd_kedro.arrays import Array
from mdd_kedro.data.cohort.dpabi import COLUMNS
from mdd_kedro.data.cohort.images import GRID, grey_matter_template
from mdd_kedro.data.cohort.rest_meta_mdd import SIMULATED_MODALITIES, SIMULATION_MARK
from mdd_kedro.data.cohort.simulated_brains import (
    COARSE,
    Subject,
    as_nifti,
    confounds,
    spheres,
    upsampled,
)
from mdd_kedro.data.cohort.simulated_modalities import is_lacking, write_modalities
from mdd_kedro.engine.progress import map_subjects
from mdd_kedro.parameters.reading import SimulationParams

PLANTED = {"structural": np.arange(4, 160, 13), "functional": np.arange(9, 160, 13)}
"""The Dosenbach nodes in which patients differ. Other atlases' series use the same numbers."""

_TIME_POINTS = 150
_WIDTH = 1568
_NETWORKS = 7
_GM_NOISE = 0.1


def _phenotypes(params: SimulationParams) -> pd.DataFrame:
    rng = np.random.default_rng([params.seed, 0])
    sites = []
    for site, lean in enumerate(np.linspace(-1, 1, params.sites) if params.sites > 1 else [0]):
        n = len(range(site, params.subjects, params.sites))
        label = (np.arange(n) < round(n * (0.5 + lean * params.patient_share_spread))).astype(int)
        number = np.where(label, np.cumsum(label), np.cumsum(1 - label))
        ids = [f"S{site + 1}-{2 - y}-{i:04d}" for y, i in zip(label, number, strict=True)]
        sites.append(pd.DataFrame({"ID": ids, "site": site, "label": label}))
    table = pd.concat(sites, ignore_index=True)
    return table.assign(Sex=rng.integers(1, 3, len(table)), Age=rng.integers(18, 66, len(table)))


class _Simulator:
    """Holds what all subjects share. Each subject then draws from a generator of its own."""

    def __init__(self, params: SimulationParams) -> None:
        self.params = params
        rng = np.random.default_rng([params.seed, 1])
        self.template = grey_matter_template(GRID).T.copy()
        self.template[self.template < 0.01] = 0
        self.spheres = spheres()
        self.gm_patterns = rng.standard_normal((2 + params.sites, COARSE.size))
        self.loadings = 0.8 * np.eye(_NETWORKS)[rng.integers(_NETWORKS, size=_WIDTH)].T + 0.1
        self.loading_patterns = rng.standard_normal((2 + params.sites, _NETWORKS, _WIDTH))
        self.site_noise = np.exp(0.15 * params.site_effect * rng.standard_normal(params.sites))
        nodes = PLANTED["functional"]
        self.planted = np.concatenate(
            [c.start + nodes[nodes < c.stop - c.start] for c in COLUMNS.values()]
        )

    def grey_matter(self, subject: Subject, rng: np.random.Generator) -> bytes:
        severity = subject["label"] + 0.5 * rng.standard_normal()
        field = self.site_noise[subject["site"]] * rng.standard_normal(COARSE.size)
        field += confounds(subject, self.gm_patterns, self.params.site_effect)
        field -= (
            1.5
            * self.params.structural_effect
            * severity
            * self.spheres[PLANTED["structural"]].max(0)
        )
        field += 1.5 * subject["coupled"] @ self.spheres
        volume = upsampled((1000 + 1000 * _GM_NOISE * field).clip(0), GRID)
        return as_nifti(volume * self.template, GRID)

    def signals(self, subject: Subject, rng: np.random.Generator) -> Array:
        severity = max(0, 0.5 + subject["label"] + 0.5 * rng.standard_normal())
        loadings = self.loadings + 0.15 * rng.standard_normal(self.loadings.shape)
        loadings += 0.15 * confounds(subject, self.loading_patterns, self.params.site_effect)
        loadings[:, COLUMNS["dose"]] *= np.exp(
            0.3 * (2 * subject["label"] - 1) * subject["coupled"]
        )
        signals = rng.standard_normal((_TIME_POINTS, _WIDTH), np.float32)
        signals *= self.site_noise[subject["site"]]
        signals += rng.standard_normal((_TIME_POINTS, _NETWORKS)) @ loadings
        shared = rng.standard_normal((_TIME_POINTS, 1))
        signals[:, self.planted] += np.sqrt(2 * self.params.functional_effect * severity) * shared
        return signals


def _write_workbook(table: pd.DataFrame, path: Path, rng: np.random.Generator) -> None:
    table = table.assign(**{"Education (years)": rng.integers(6, 20, len(table))})
    columns = ["ID", "Sex", "Age", "Education (years)"]
    patients = table.loc[table["label"] == 1, columns]
    for question in ("If first episode?", "On medication?"):
        patients[question] = rng.choice([1, -1, -9999], len(patients), p=[0.45, 0.4, 0.15])
    with pd.ExcelWriter(path, engine="openpyxl") as workbook:
        patients.to_excel(workbook, sheet_name="MDD", index=False)
        table.loc[table["label"] == 0, columns].to_excel(
            workbook, sheet_name="Controls", index=False
        )


def simulate(
    folder: Path, params: SimulationParams, kinds: Mapping[str, str] | None = None
) -> None:
    """Write the cohort into ``folder``. ``kinds`` names further modalities, and the kind of each."""
    table = _phenotypes(params)
    simulator = _Simulator(params)
    function = folder / "REST-meta-MDD-Phase1-Sharing"
    signals = function / "Results/ROISignals_FunImgARCWF"
    maps = folder / "REST-meta-MDD-VBM-Phase1-Sharing/mwc1"
    for place in (signals, maps):
        place.mkdir(parents=True, exist_ok=True)
    (folder / SIMULATION_MARK).write_text(f"Simulated data, from no real person: {params}\n")
    workbook = folder / "REST-meta-MDD-PhenotypicData_WithHAMDSubItem_V4.xlsx"
    _write_workbook(table, workbook, np.random.default_rng([params.seed, 2]))

    def write(row: int) -> None:
        subject = table.iloc[row].to_dict()
        rng = np.random.default_rng([params.seed, 3, row])
        # A random trait per region adds grey matter. It strengthens the region's connections in
        # patients and weakens them in controls, so neither modality alone tells the two apart.
        subject["coupled"] = params.coupling_effect * np.random.default_rng(
            [params.seed, 4, row]
        ).standard_normal(160)
        name = subject["ID"]
        grey_matter = simulator.grey_matter(subject, rng)
        series = simulator.signals(subject, rng)
        if not is_lacking(subject, "structural", params):
            (maps / f"{name}.nii.gz").write_bytes(grey_matter)
        if not is_lacking(subject, "functional", params):
            savemat(signals / f"ROISignals_{name}.mat", {"ROISignals": series})
        motion = function / "RealignParameter" / name / f"FD_Jenkinson_{name}.txt"
        motion.parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(motion, rng.exponential(rng.uniform(0.04, 0.14), _TIME_POINTS), "%.5f")

    map_subjects(write, len(table), "Simulating subjects")
    write_modalities(folder / SIMULATED_MODALITIES, table, kinds or {}, params)
