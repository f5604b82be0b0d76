class: mdd_kedro.estimators.shelf.brainnetcnn.BrainNetCNN
title: BrainNetCNN
citation: Kawahara et al. 2017
reads: [functional]
training: {learning_rate: 1.0e-4, weight_decay: 5.0e-4}
