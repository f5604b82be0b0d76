class: mdd_kedro.estimators.shelf.svm.LinearSVM
regressor: mdd_kedro.estimators.shelf.svm.LinearSVR
title: Linear SVM
citation: Cortes and Vapnik 1995
search: {C: [0.1, 1, 10, 100]}
shareable: true
