class: sklearn.linear_model.ElasticNet
title: Elastic net
citation: Zou and Hastie 2005
args: {l1_ratio: 0.1, tol: 0.001, selection: random, max_iter: 5000}
search: {alpha: [0.5, 0.2, 0.05]}
shareable: true
