"""From files to a checked cohort, its splits, and each fold's harmonisers."""

from kedro.pipeline import Node, Pipeline

from mdd_kedro.pipelines.preprocessing import checkup, planning, reading


def create_pipeline() -> Pipeline:
    to_read = ["cache", "candidates", "atlases", "parameters"]
    return Pipeline(
        [
            Node(
                reading.simulate_cohort,
                ["cache", "cohort_files", "parameters"],
                "simulated_cohort",
                name="simulate_cohort",
            ),
            Node(
                reading.read_candidates,
                ["cohort_files", "simulated_cohort", "parameters"],
                "candidates",
                name="read_cohort",
            ),
            Node(
                reading.load_atlases,
                ["cache", "candidates", "parameters"],
                "atlases",
                name="load_atlases",
            ),
            Node(
                reading.extract_structure, to_read, "region_features", name="read_structural_scans"
            ),
            Node(reading.extract_function, to_read, "connectivity", name="read_functional_scans"),
            Node(reading.extract_others, to_read, "other_modalities", name="read_other_modalities"),
            Node(
                reading.gather_modalities,
                ["region_features", "connectivity", "other_modalities"],
                "modalities",
                name="gather_modalities",
            ),
            Node(
                checkup.compare_scans,
                ["cache", "modalities"],
                "scan_comparisons",
                name="find_duplicates_and_outliers",
            ),
            Node(
                checkup.screen_cohort,
                ["candidates", "scan_comparisons", "params:exclude"],
                "findings",
                name="check_cohort",
            ),
            Node(
                checkup.describe_run,
                ["candidates", "findings", "modalities", "parameters"],
                "run_records",
                name="fingerprint_run",
            ),
            Node(
                checkup.list_findings,
                ["findings", "run_records"],
                ["checkup", "exclusions"],
                name="list_exclusions",
            ),
            Node(
                checkup.select_subjects,
                ["candidates", "checkup", "scan_comparisons", "params:exclude"],
                "subjects",
                name="select_subjects",
            ),
            Node(
                planning.split_cohort,
                ["subjects", "params:cv", "params:seed"],
                "splits",
                name="split_into_folds",
            ),
            Node(
                planning.plan_study,
                [
                    "candidates",
                    "subjects",
                    "splits",
                    "modalities",
                    "atlases",
                    "checkup",
                    "exclusions",
                    "parameters",
                ],
                "plan",
                name="choose_models",
            ),
            Node(
                planning.fit_harmonizers,
                ["plan", "cache"],
                "harmonizers",
                name="fit_harmonizers",
            ),
        ]
    )
