"""What the adapters for scikit-learn and for PyTorch have in common."""

from collections.abc import Collection, Sequence
from itertools import product
from typing import Any

from mdd_kedro.data.cohort.question import Question
from mdd_kedro.engine.code_fingerprint import Name
from mdd_kedro.errors import listed
from mdd_kedro.estimators.adapters.importing import code_names
from mdd_kedro.parameters import Parameters
from mdd_kedro.parameters.dotted import flatten
from mdd_kedro.parameters.models import EstimatorParams
from mdd_kedro.validation.model import Model, Study


class Adapter(Model):
    """A model that is declared under ``estimators``.

    ``trust`` names the code that loading it may import. It is ``None`` within the study that
    declared it.
    """

    unused: tuple[str, ...] = ()  # fields of the declaration that mean nothing to this adapter

    def __init__(
        self,
        name: str,
        declared: EstimatorParams,
        modalities: Sequence[str],
        trust: Collection[str] | None = None,
    ) -> None:
        self.name = name
        self.title = declared.title or name
        self.reads = tuple(declared.reads or modalities)
        self.declared = declared
        self.trust = trust
        self.is_shareable = bool(declared.shareable)  # support vectors are people's features

    def settings(self, params: Parameters) -> dict[str, Any]:
        own = self.declared.model_dump(exclude={"title", "citation", "shareable", *self.unused})
        return super().settings(params) | flatten(own | {"reads": list(self.reads)})

    def code(self) -> tuple[Name, ...]:
        return (*super().code(), *code_names(self.declared.model_dump()))

    def source_for(self, question: Question) -> Any:
        return (question.is_score and self.declared.regressor) or self.declared.source

    def candidates(self) -> list[dict[str, Any]]:
        """Every combination of the searched values. Without a search, there is one: no change."""
        search = self.declared.search
        return [dict(zip(search, values, strict=True)) for values in product(*search.values())]

    def introduction(self, study: Study) -> str:
        """The start of its methods sentence: what it is, and what it read."""
        source = self.source_for(study.question)
        kind = (
            source
            if isinstance(source, str)
            else getattr(source, "__name__", type(source).__name__)
        )
        detail = study.cite(self.declared.citation) if self.declared.citation else f"({kind})"
        return f"{self.title} {detail} read the harmonised {listed(self.reads)}"

    def searched(self) -> str:
        """The search, as words that can follow the introduction."""
        ranges = (
            f"{name} among {', '.join(map(str, own))}" for name, own in self.declared.search.items()
        )
        return "; ".join(ranges)


def search_log(candidates: list[dict[str, Any]], losses: list[float], best: int) -> dict[str, Any]:
    """The trials of a search and its choice, as MLflow gets them."""
    if len(candidates) == 1:
        return {}
    texts = [{name: str(value) for name, value in one.items()} for one in candidates]
    trials = [
        {"settings": one, "inner_loss": loss} for one, loss in zip(texts, losses, strict=True)
    ]
    return {
        "chosen": {f"chosen.{name}": text for name, text in texts[best].items()},
        "trials": trials,
    }
