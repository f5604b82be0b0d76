"""What each member adds to the ensemble: restacks finished studies, one more member at a time.

python -m benchmarks.ablation data ck seed1 seed2 seed3
"""

import sys

import pandas as pd

from mdd_kedro.datasets.cached import CachedPartitions
from mdd_kedro.datasets.table import TableDataset
from mdd_kedro.evaluation.metrics import auc
from mdd_kedro.training.ensemble import fit_stack, stacked
from mdd_kedro.training.splits import from_table

ORDER = [
    "tangent",
    "fisher_z",
    "slow_tangent",
    "dynamics",
    "tangent_by_age",
    "structural",
    "network",
]


def cumulative_aucs(data_dir, atlas, study):
    subjects = TableDataset(f"{data_dir}/03_primary/{study}/{atlas}/subjects.csv").load()
    splits = TableDataset(f"{data_dir}/05_model_input/{study}/{atlas}/splits.csv").load()
    ensembles = CachedPartitions(f"{data_dir}/06_models/{study}/ensembles", atlas, "").load()
    labels, rows = subjects["label"].to_numpy(), []
    for split in from_table(splits, subjects):
        entry, columns, row = ensembles[f"{atlas}/{split.fold}/ensemble"], [], {}
        members = [*entry["model.kinds"].tolist(), "network"]
        for member in (member for member in ORDER if member in members):
            columns.append(members.index(member))
            stack = fit_stack(entry["held_out"][:, columns], labels[split.known])
            row[member] = auc(labels[split.test], stacked(entry["test_scores"][:, columns], stack))
        rows.append(row)
    return pd.DataFrame(rows).mean()


if __name__ == "__main__":
    data_dir, atlas, *studies = sys.argv[1:]
    table = pd.DataFrame({study: cumulative_aucs(data_dir, atlas, study) for study in studies})
    print(table.assign(mean=table.mean(axis=1)).round(4).to_string())
