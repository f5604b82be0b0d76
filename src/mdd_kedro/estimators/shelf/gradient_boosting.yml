class: sklearn.ensemble.GradientBoostingClassifier
regressor: sklearn.ensemble.GradientBoostingRegressor
title: Gradient boosting
citation: Friedman 2001
args: {n_estimators: 300, learning_rate: 0.03, max_depth: 3, min_samples_leaf: 2, max_features: sqrt, subsample: 0.5}
shareable: true
