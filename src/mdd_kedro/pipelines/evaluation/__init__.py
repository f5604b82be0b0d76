"""Metrics, statistics, the paper's tables and the report."""

from kedro.pipeline import Node, Pipeline

from mdd_kedro.evaluation.tables import TABLES
from mdd_kedro.pipelines.evaluation import reporting, statistics

_IN_REPORT = [
    "all_predictions",
    "checkup",
    *TABLES,
    "site_recognition",
    "permutation_test",
    "atlas_comparison",
    "atlas_tests",
    "audit",
    "learning_curve",
    "region_importance",
    "connection_importance",
    "modality_importance",
    "cross_attention_weights",
]


def create_pipeline() -> Pipeline:
    return Pipeline(
        [
            Node(
                statistics.evaluate_models,
                ["plan", "all_predictions", "ablated_predictions"],
                TABLES,
                name="evaluate_models",
            ),
            Node(
                statistics.recognise_sites,
                ["plan", "cache", "harmonizers"],
                "site_classifiers",
                name="recognise_sites",
            ),
            Node(
                statistics.tabulate_sites,
                ["plan", "site_classifiers"],
                "site_recognition",
                name="tabulate_sites",
            ),
            Node(
                statistics.permute_labels,
                ["plan", "cache"],
                "permutations",
                name="permute_labels",
            ),
            Node(
                statistics.test_permutations,
                ["plan", "summary", "permutations"],
                "permutation_test",
                name="test_permutations",
            ),
            Node(
                statistics.compare_atlases,
                ["plan", "all_predictions"],
                ["atlas_comparison", "atlas_tests"],
                name="compare_atlases",
            ),
            Node(
                statistics.tabulate_study,
                ["metrics", "metrics_of_study", "run_records_of_study"],
                "study_tables",
                name="tabulate_study",
            ),
            Node(
                reporting.render_reports,
                {name: name for name in ("plan", "cache", "atlases", "fits", *_IN_REPORT)},
                "rendered_reports",
                name="render_reports",
            ),
            Node(
                reporting.publish_reports,
                "rendered_reports",
                ["report", "figures", "overview_figure", "roc_figure"],
                name="publish_reports",
            ),
            Node(
                reporting.show_results,
                ["plan", "summary", "verdicts", "predictions", "report", "study_tables"],
                None,
                name="show_results",
            ),
        ]
    )
