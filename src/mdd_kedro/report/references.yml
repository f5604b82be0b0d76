# By the words that the code cites: authors; title; journal or conference; year; volume; pages.
Alotaibi and Alhothali 2026:
  [Alotaibi N. M. and Alhothali A. M., A dual cross-attention graph learning framework for multimodal MRI-based major depressive disorder detection, "arXiv:2604.10116", 2026]
Benjamini and Hochberg 1995:
  [Benjamini Y. and Hochberg Y., "Controlling the false discovery rate: a practical and powerful approach to multiple testing", Journal of the Royal Statistical Society B, 1995, 57, 289-300]
Berrett et al. 2020:
  [Berrett T. B. and Wang Y. and Barber R. F. and Samworth R. J., The conditional permutation test for independence while controlling for confounders, Journal of the Royal Statistical Society B, 2020, 82, 175-197]
Collins et al. 2024:
  [Collins G. S. and Moons K. G. M. and Dhiman P. and others, "TRIPOD+AI statement: updated guidance for reporting clinical prediction models that use regression or machine learning methods", BMJ, 2024, 385, e078378]
Cortes and Vapnik 1995:
  [Cortes C. and Vapnik V., Support-vector networks, Machine Learning, 1995, 20, 273-297]
DeLong et al. 1988:
  [DeLong E. R. and DeLong D. M. and Clarke-Pearson D. L., "Comparing the areas under two or more correlated receiver operating characteristic curves: a nonparametric approach", Biometrics, 1988, 44, 837-845]
Di Martino et al. 2014:
  [Di Martino A. and Yan C.-G. and Li Q. and others, "The autism brain imaging data exchange: towards a large-scale evaluation of the intrinsic brain architecture in autism", Molecular Psychiatry, 2014, 19, 659-667]
Dosenbach et al. 2010:
  [Dosenbach N. U. F. and Nardos B. and Cohen A. L. and others, Prediction of individual brain maturity using fMRI, Science, 2010, 329, 1358-1361]
Dosovitskiy et al. 2021:
  [Dosovitskiy A. and Beyer L. and Kolesnikov A. and others, "An image is worth 16x16 words: transformers for image recognition at scale", International Conference on Learning Representations, 2021]
Friedman 2001:
  [Friedman J. H., "Greedy function approximation: a gradient boosting machine", Annals of Statistics, 2001, 29, 1189-1232]
Haufe et al. 2014:
  [Haufe S. and Meinecke F. and Görgen K. and others, On the interpretation of weight vectors of linear models in multivariate neuroimaging, NeuroImage, 2014, 87, 96-110]
Holm 1979:
  [Holm S., A simple sequentially rejective multiple test procedure, Scandinavian Journal of Statistics, 1979, 6, 65-70]
Janes and Pepe 2009:
  [Janes H. and Pepe M. S., Adjusting for covariate effects on classification accuracy using the covariate-adjusted receiver operating characteristic curve, Biometrika, 2009, 96, 371-382]
Johnson et al. 2007:
  [Johnson W. E. and Li C. and Rabinovic A., Adjusting batch effects in microarray expression data using empirical Bayes methods, Biostatistics, 2007, 8, 118-127]
Kan et al. 2022:
  [Kan X. and Dai W. and Cui H. and Zhang Z. and Guo Y. and Yang C., Brain network transformer, Advances in Neural Information Processing Systems, 2022, 35]
Kawahara et al. 2017:
  [Kawahara J. and Brown C. J. and Miller S. P. and others, "BrainNetCNN: convolutional neural networks for brain networks; towards predicting neurodevelopment", NeuroImage, 2017, 146, 1038-1049]
Kipf and Welling 2017:
  [Kipf T. N. and Welling M., Semi-supervised classification with graph convolutional networks, International Conference on Learning Representations, 2017]
Li and Li 2019:
  [Li F. and Li F., Propensity score weighting for causal inference with multiple treatments, Annals of Applied Statistics, 2019, 13, 2389-2415]
Li, Morgan and Zaslavsky 2018:
  [Li F. and Morgan K. L. and Zaslavsky A. M., Balancing covariates via propensity score weighting, Journal of the American Statistical Association, 2018, 113, 390-400]
Nadeau and Bengio 2003:
  [Nadeau C. and Bengio Y., Inference for the generalization error, Machine Learning, 2003, 52, 239-281]
Robinson 1988:
  [Robinson P. M., Root-N-consistent semiparametric regression, Econometrica, 1988, 56, 931-954]
Seitzman et al. 2020:
  [Seitzman B. A. and Gratton C. and Marek S. and others, A set of functionally-defined brain regions with improved representation of the subcortex and cerebellum, NeuroImage, 2020, 206, 116290]
Shah and Peters 2020:
  [Shah R. D. and Peters J., The hardness of conditional independence testing and the generalised covariance measure, Annals of Statistics, 2020, 48, 1514-1538]
Sundararajan et al. 2017:
  [Sundararajan M. and Taly A. and Yan Q., Axiomatic attribution for deep networks, International Conference on Machine Learning, 2017]
Varoquaux et al. 2010:
  [Varoquaux G. and Baronnet F. and Kleinschmidt A. and Fillard P. and Thirion B., Detection of brain functional-connectivity difference in post-stroke patients using group-level covariance modeling, Medical Image Computing and Computer-Assisted Intervention, 2010]
Veličković et al. 2018:
  [Veličković P. and Cucurull G. and Casanova A. and Romero A. and Liò P. and Bengio Y., Graph attention networks, International Conference on Learning Representations, 2018]
Yan et al. 2019:
  [Yan C.-G. and Chen X. and Li L. and others, Reduced default mode network functional connectivity in patients with recurrent major depressive disorder, Proceedings of the National Academy of Sciences, 2019, 116, 9078-9083]
Zalesky et al. 2010:
  [Zalesky A. and Fornito A. and Bullmore E. T., "Network-based statistic: identifying differences in brain networks", NeuroImage, 2010, 53, 1197-1207]
Zou and Hastie 2005:
  [Zou H. and Hastie T., Regularization and variable selection via the elastic net, Journal of the Royal Statistical Society B, 2005, 67, 301-320]
