"""The model card: what a bundle is for, whom it learned from, and how well it did."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from mdd_kedro.data.cohort.question import Question


def render_card(description: dict[str, Any]) -> str:
    loader = PackageLoader("mdd_kedro.bundle", ".")
    environment = Environment(
        loader=loader, undefined=StrictUndefined, trim_blocks=True, autoescape=True
    )
    question = Question.from_json(description["training"]["question"])
    return environment.get_template("model_card.md.jinja").render(description, q=question)
