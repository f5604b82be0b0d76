"""What each common shortcut would have reported on this cohort."""

from kedro.pipeline import Node, Pipeline

from mdd_kedro.pipelines.audit import nodes


def create_pipeline() -> Pipeline:
    return Pipeline(
        [
            Node(nodes.run_shortcuts, ["plan", "cache"], "audit_fits", name="run_shortcuts"),
            Node(nodes.tabulate_audit, ["plan", "audit_fits"], "audit", name="tabulate_audit"),
            Node(
                nodes.show_audit,
                ["plan", "audit", "run_records"],
                "report_is_stale",
                name="show_audit",
            ),
        ]
    )
