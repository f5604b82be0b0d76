"""Using a bundle: scoring new people, and calibrating a new site."""

from kedro.pipeline import Node, Pipeline

from mdd_kedro.pipelines.predict import nodes

_OPEN = Node(
    nodes.open_inputs,
    ["bundle_files", "cohort_files", "parameters"],
    ["bundle", "new_cohort"],
    name="open_inputs",
)


def create_pipeline() -> Pipeline:
    tables = [
        "new_predictions",
        "new_flags",
        "new_exclusions",
        "new_explanation",
        "new_validation",
        "new_validation_report",
    ]
    return Pipeline(
        [
            _OPEN,
            Node(
                nodes.score_people,
                ["bundle", "new_cohort", "parameters"],
                ["new_scores", "prediction_records"],
                name="score_people",
            ),
            Node(
                nodes.tabulate_scores,
                ["bundle", "new_scores", "prediction_records", "params:explain"],
                tables,
                name="tabulate_scores",
            ),
        ]
    )


def create_calibration() -> Pipeline:
    inputs = ["bundle", "new_cohort", "params:structural_tables"]
    return Pipeline(
        [_OPEN, Node(nodes.calibrate_sites, inputs, "calibrated_bundles", name="calibrate_sites")]
    )
