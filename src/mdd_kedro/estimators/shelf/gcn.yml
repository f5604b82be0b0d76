class: mdd_kedro.estimators.shelf.gcn.GCN
title: GCN
citation: Kipf and Welling 2017
reads: [functional]
