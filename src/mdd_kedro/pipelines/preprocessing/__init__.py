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
            Node(reading.extract_structure, to_read, "region_features", name="extract_structure"),
            Node(reading.extract_function, to_read, "connectivity", name="extract_function"),
            Node(reading.extract_others, to_read, "other_modalities", name="extract_others"),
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
                name="compare_scans",
            ),
            Node(
                checkup.screen_cohort,
                ["candidates", "scan_comparisons", "params:exclude"],
                "findings",
                name="screen_cohort",
            ),
            Node(
                checkup.describe_run,
                ["candidates", "findings", "modalities", "parameters"],
                "run_records",
                name="describe_run",
            ),
            Node(
                checkup.list_findings,
                ["findings", "run_records"],
                ["checkup", "exclusions"],
                name="list_findings",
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
                name="split_cohort",
            ),
            Node(
                planning.plan_study,
                ["candidates", "subjects", "splits", "modalities", "parameters"],
                "plan",
                name="plan_study",
            ),
            Node(
                planning.fit_harmonizers,
                ["plan", "cache"],
                "harmonizers",
                name="fit_harmonizers",
            ),
        ]
    )
