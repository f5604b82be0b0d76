"""The rest of a fold as a researcher would write it: nibabel, nilearn, scikit-learn, neuroHarmonize.

It is given our regions' geometry ready-made, so that both sides cut the same patches.
"""

import copy
import warnings

import nibabel as nib
import numpy as np
import pandas as pd
import torch
from neuroHarmonize import harmonizationApply, harmonizationLearn
from nilearn.connectome import ConnectivityMeasure
from scipy.io import loadmat
from sklearn.covariance import EmpiricalCovariance
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from torch.nn import functional as F
from torch_geometric.loader import DataLoader

from benchmarks import textbook_models as models


def harmonize(values, subjects, train):
    """scikit-learn cannot tune a kernel on thousands of outputs, so it tunes on a subsample."""
    covariates = np.column_stack([subjects["age"], subjects["sex"] == "male"])
    rng = np.random.default_rng(0)
    varying = values[train].std(0) > 0
    y = values[:, varying]
    rows = rng.permutation(train)[:300]
    columns = rng.permutation(y.shape[1])[:50]
    kernel = ConstantKernel(0.1) * RBF([20, 2]) + WhiteKernel(0.9)
    with warnings.catch_warnings(action="ignore"):
        tuned = GaussianProcessRegressor(kernel, normalize_y=True).fit(
            covariates[rows], y[np.ix_(rows, columns)]
        )
    process = GaussianProcessRegressor(
        tuned.kernel_, optimizer=None, normalize_y=True, copy_X_train=False
    )
    residuals = y - process.fit(covariates[train], y[train]).predict(covariates) + y[train].mean(0)

    sites = pd.DataFrame({"SITE": subjects["site"]}, dtype=object)
    rest = np.setdiff1d(np.arange(len(y)), train)
    model, residuals[train] = harmonizationLearn(residuals[train], sites.iloc[train])
    residuals[rest] = harmonizationApply(residuals[rest], sites.iloc[rest], model)
    out = values.copy()
    out[:, varying] = residuals
    return out


def connectivity(series):
    measure = ConnectivityMeasure(
        EmpiricalCovariance(store_precision=False), kind="correlation", standardize=False
    )
    matrices = measure.fit_transform(series).astype(np.float32)
    return np.arctanh(matrices - np.eye(matrices.shape[1], dtype=np.float32))


def functional_graphs(matrices):
    return [models.knn_graph(matrix, matrix) for matrix in torch.from_numpy(matrices)]


def predict(network, items, rows, device):
    with torch.no_grad():
        loader = DataLoader([items[i] for i in rows], 16)
        logits = [network.eval()(*(one.to(device) for one in inputs)) for *inputs, _ in loader]
    return torch.cat(logits).cpu()


def fit(network, items, split, optimiser, epochs, device):
    optimizer = models.adam(network.to(device), optimiser)
    best_loss = np.inf
    loader = DataLoader([items[i] for i in split.train], 16, shuffle=True)
    labels = torch.tensor([items[i][-1] for i in split.validation])
    for _ in range(epochs):
        network.train()
        for *inputs, label in loader:
            models.step(network, optimizer, [one.to(device) for one in inputs], label.to(device))
        loss = F.cross_entropy(predict(network, items, split.validation, device), labels)
        if loss < best_loss:
            best_loss = loss
            best = copy.deepcopy(network.state_dict())
    network.load_state_dict(best)
    return network.eval()


def structural_graphs(subjects, layout, pooling, split, params, device):
    """The patches stay on the device, which spares a GPU the copy of each batch."""
    maps = (nib.load(path).get_fdata(dtype=np.float32) for path in subjects["gm"])
    voxels = harmonize(np.stack([pooling @ one.ravel("F") for one in maps]), subjects, split.train)
    voxels -= voxels[split.train].mean(0)
    patches = torch.from_numpy(layout.patches(voxels / voxels[split.train].std())).to(device)
    items = list(zip(patches, subjects["label"].astype(int), strict=True))
    vit = fit(models.ViT(layout.n_regions, params), items, split, params, params.epochs, device)
    with torch.no_grad():
        return [
            models.structural_graph(one)
            for batch in patches.split(16)
            for one in vit.encode(batch)[:, 1:].cpu()
        ]


def fold(subjects, series_paths, columns, layout, pooling, split, params):
    """From files to the test probabilities of the paper's four models."""
    structure = structural_graphs(subjects, layout, pooling, split, params.vit, params.device)
    matrices = connectivity([loadmat(path)["ROISignals"][:140, columns] for path in series_paths])
    i, j = np.triu_indices(layout.n_regions, 1)
    matrices[:, i, j] = matrices[:, j, i] = harmonize(matrices[:, i, j], subjects, split.train)
    function = functional_graphs(
        (matrices - matrices[split.train].mean()) / matrices[split.train].std()
    )

    both = [structure, function]
    results = {}
    for name, graphs in {
        "cross_attention": both,
        "concat": both,
        "structural": both[:1],
        "functional": both[1:],
    }.items():
        items = list(zip(*graphs, subjects["label"].astype(int), strict=True))
        network = models.Classifier(name, [g[0].x.shape[1] for g in graphs], params.fusion)
        optimiser = models.optimiser(params.fusion, name)
        fit(network, items, split, optimiser, params.fusion.epochs, params.device)
        results[name] = predict(network, items, split.test, params.device).softmax(1)[:, 1].numpy()
    return results
