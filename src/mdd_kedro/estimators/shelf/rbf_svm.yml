class: mdd_kedro.estimators.shelf.svm.RbfSVM
regressor: mdd_kedro.estimators.shelf.svm.RbfSVR
title: RBF SVM
citation: Cortes and Vapnik 1995
search: {C: [1, 10, 100], gamma: [0.1, 1]}
