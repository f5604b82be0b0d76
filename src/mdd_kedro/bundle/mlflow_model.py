"""Lets ``mlflow.pyfunc.load_model`` open a bundle. MLflow finds ``_load_pyfunc`` by that name."""

from typing import Any

import pandas as pd

from mdd_kedro.bundle import Bundle


class BundleModel:
    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle

    def predict(
        self, model_input: pd.DataFrame, params: dict[str, Any] | None = None
    ) -> pd.DataFrame:
        """Score a cohort table. An optional column ``structural_tables`` names tables of measures.

        Someone who cannot be scored gets one row without a prediction, the reason under ``flags``.
        """
        tables = (
            model_input.get("structural_tables", pd.Series(dtype=str)).dropna().unique().tolist()
        )
        result = self.bundle.predict(model_input, tables)
        flags = result.flags.groupby("subject_id")["flag"].agg(lambda own: "; ".join(own.unique()))
        scored = result.probabilities
        scored = scored.assign(flags=scored["subject_id"].map(flags).fillna(""))
        scored = scored.join(result.predictions.filter(["decision"]))
        scored["overlap_checked"] = result.overlap_checked
        return pd.concat(
            [scored, result.exclusions.rename(columns={"reason": "flags"})], ignore_index=True
        )


def _load_pyfunc(path: str, model_config: dict[str, Any] | None = None) -> BundleModel:
    return BundleModel(Bundle.load(path, trust=(model_config or {}).get("trust", [])))
