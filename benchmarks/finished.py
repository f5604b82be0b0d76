"""Opens what a finished study has stored."""

from mdd_kedro.datasets.cached import CachedPartitions
from mdd_kedro.datasets.table import TableDataset
from mdd_kedro.pipelines.plan import AtlasData
from mdd_kedro.pipelines.stored_modalities import StoredModality
from mdd_kedro.validation.splits import from_table


def stored_stage(data_dir, study, atlas, layer, name):
    return CachedPartitions(f"{data_dir}/{layer}/{study}/{name}", atlas, name).load()


def finished_series(data_dir, study, atlas):
    """The time series and the splits of a finished study."""
    subjects = TableDataset(f"{data_dir}/03_primary/{study}/{atlas}/subjects.csv").load()
    splits = TableDataset(f"{data_dir}/05_model_input/{study}/{atlas}/splits.csv").load()
    entry = stored_stage(data_dir, study, atlas, "04_feature", "connectivity")["functional"]
    data = AtlasData(atlas, subjects, {"functional": StoredModality(entry, atlas)})
    return data, from_table(splits, subjects)
