"""Prints, for each network, how its fold on the stand-in device compares with that on the CPU."""

import json
import sys

import numpy as np
import torch

from mdd_kedro.estimators.training import runtime
from mdd_kedro.estimators.training.loop import Trainer
from mdd_kedro.testing.toy import toy_sample
from tests.gpu import stand_in
from tests.helpers import changed, first_fold, model_named

SHELF = {name: {"training": {"epochs": 1}} for name in ("gcn", "bnt", "brainnetcnn")}
PARAMS = changed(
    estimators=SHELF, vit__epochs=1, fusion__epochs=2, fusion__edge_weights=True, ensemble__epochs=1
)
in_steps = []
plain_step = Trainer.step


def counted_step(trainer, rows):
    before = stand_in.copies.copy()
    loss = plain_step(trainer, rows)
    in_steps.append(stand_in.copies - before)
    return loss


def outputs(name, device):
    runtime.find_device = lambda _: device
    sample = toy_sample(48)
    fold = first_fold(sample, PARAMS)
    model = model_named(name, sample, PARAMS)
    predicted = fold.predict(model)
    fitted = fold.fit(model)
    loaded = model.load(fitted.to_arrays(), fold.testing)
    explained = loaded.explain(fold.testing)
    return np.r_[predicted, loaded.predict(fold.testing), explained["functional.regions"].ravel()]


def compare(name):
    on_cpu = outputs(name, torch.device("cpu"))
    in_steps.clear()
    with stand_in.switched_on():
        on_device = outputs(name, stand_in.DEVICE)
    return {
        "difference": float(np.abs(on_device - on_cpu).max()),
        "steps": len(in_steps),
        "copies in steps": sum(own.total() for own in in_steps),
        "copies in all": stand_in.copies.total(),
    }


if __name__ == "__main__":
    Trainer.step = counted_step
    print(json.dumps({name: compare(name) for name in sys.argv[1:]}))
