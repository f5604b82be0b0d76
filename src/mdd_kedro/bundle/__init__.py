"""A trained model that can be moved to another machine and can score new people.

from mdd_kedro.bundle import Bundle

Bundle.load("data/06_models/mine/dose/bundle").predict("new_people.csv").probabilities
"""

from mdd_kedro.bundle.bundle import Bundle, Prediction

__all__ = ["Bundle", "Prediction"]
