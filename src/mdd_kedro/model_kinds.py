"""The models that a study can run."""

MODALITIES = {
    "cross_attention": ("structural", "functional"),
    "concat": ("structural", "functional"),
    "structural": ("structural",),
    "functional": ("functional",),
    "covariates": (),
    "linear_structural": ("structural",),
    "linear_functional": ("functional",),
}
"""What each model reads, in the order in which results list them."""

NETWORKS = ("cross_attention", "concat", "structural", "functional")
BASELINES = ("covariates", "linear_structural", "linear_functional")
