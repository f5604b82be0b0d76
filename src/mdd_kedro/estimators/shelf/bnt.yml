class: mdd_kedro.estimators.shelf.bnt.BrainNetworkTransformer
title: Brain Network Transformer
citation: Kan et al. 2022
reads: [functional]
training: {learning_rate: 1.0e-4, weight_decay: 1.0e-4}
