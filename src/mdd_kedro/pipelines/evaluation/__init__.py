"""Metrics, statistics, the paper's tables and the report."""

from collections.abc import Collection

from kedro.pipeline import Node, Pipeline

from mdd_kedro.evaluation.tables import TABLES
from mdd_kedro.pipelines.evaluation import permutations, reporting, statistics

_IN_REPORT = [
    "all_predictions",
    *TABLES,
    "site_recognition",
    "permutation_test",
    "atlas_comparison",
    "atlas_tests",
]


def create_pipeline(further_tables: Collection[str] = (), prefix: str = "") -> Pipeline:
    """The report waits for the ``further_tables``, which other pipelines of the same run make.

    The ``prefix`` starts each node's name.
    """
    in_report = ["plan", "cache", "fits", "earlier_results", *_IN_REPORT, *further_tables]
    beside_report = ["references", "figures", "overview_figure", "roc_figure"]
    saved = [*beside_report, "study_tables", "mlflow_files"]
    return Pipeline(
        [
            Node(
                statistics.evaluate_models,
                ["plan", "all_predictions", "fits"],
                TABLES,
                name=f"{prefix}score_and_judge_models",
            ),
            Node(
                statistics.recognise_sites,
                ["plan", "cache", "fits"],
                "site_classifiers",
                name=f"{prefix}recognise_sites",
            ),
            Node(
                statistics.tabulate_sites,
                ["plan", "site_classifiers"],
                "site_recognition",
                name=f"{prefix}tabulate_sites",
            ),
            Node(
                permutations.permute_labels,
                ["plan", "cache", "fits"],
                "permutations",
                name=f"{prefix}permute_labels",
            ),
            Node(
                permutations.test_permutations,
                ["plan", "summary", "permutations"],
                "permutation_test",
                name=f"{prefix}test_permutations",
            ),
            Node(
                statistics.compare_atlases,
                ["plan", "all_predictions"],
                ["atlas_comparison", "atlas_tests"],
                name=f"{prefix}compare_atlases",
            ),
            Node(
                statistics.tabulate_study,
                ["metrics", "earlier_results"],
                "study_tables",
                name=f"{prefix}make_the_papers_tables",
            ),
            Node(
                reporting.render_reports,
                {name: name for name in in_report},
                "rendered_reports",
                name=f"{prefix}render_reports",
            ),
            Node(
                reporting.publish_reports,
                "rendered_reports",
                ["report", *beside_report],
                name=f"{prefix}publish_reports",
            ),
            Node(
                reporting.attach_results,
                ["plan", "fits", "rendered_reports", "references", "mlflow_runs"],
                "mlflow_files",
                name=f"{prefix}attach_report_to_mlflow",
            ),
            Node(
                reporting.show_results,
                ["plan", "summary", "verdicts", "all_predictions", *saved],
                None,
                name=f"{prefix}print_results",
            ),
        ]
    )
