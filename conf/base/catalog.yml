# The globals come from the parameters: see src/mdd_kedro/config/loader.py.
# results_dir is data_dir, except in a dry run.

_cached: &cached
  type: mdd_kedro.datasets.cached.CachedPartitions
  selection: ${globals:selection}

_result: &result
  type: mdd_kedro.datasets.results.AtlasTables
  path: ${globals:results_dir}/08_reporting/${globals:study}
  atlases: ${globals:atlases}

_handle: &handle
  type: MemoryDataset
  copy_mode: assign

# A node that takes this gets the part of the cache where its own output lies: see hooks.py.
cache:
  type: MemoryDataset
  data: ${globals:data_dir}

# What the user brings

cohort_files:
  type: mdd_kedro.datasets.source.SourceDataset
  location: ${globals:cohort}

simulated_cohort:
  <<: *cached
  path: ${globals:data_dir}/01_raw/${globals:study}/simulated_cohort
  title: Simulated cohort

candidates:
  <<: *handle

atlases:
  <<: *cached
  path: ${globals:data_dir}/02_intermediate/${globals:study}/atlases
  title: Atlases

region_features:
  <<: *cached
  path: ${globals:data_dir}/02_intermediate/${globals:study}/region_features
  title: Structural features

connectivity:
  <<: *cached
  path: ${globals:data_dir}/04_feature/${globals:study}/connectivity
  title: Time series and connectivity

other_modalities:  # matrices, maps, series and tables, a partition for each name under `modalities`
  <<: *cached
  path: ${globals:data_dir}/02_intermediate/${globals:study}/other_modalities
  title: Other modalities

modalities:
  <<: *handle

# The checked cohort and its folds

scan_comparisons:
  <<: *cached
  path: ${globals:data_dir}/02_intermediate/${globals:study}/scan_comparisons
  title: Duplicates and outliers

findings:
  <<: *handle

run_records:
  <<: *result
  type: mdd_kedro.datasets.results.RunRecords
  name: run.json

checkup:
  <<: *result
  name: checkup.csv

exclusions:
  <<: *result
  name: exclusions.csv

subjects:
  type: mdd_kedro.datasets.table.TableDataset
  filepath: ${globals:results_dir}/03_primary/${globals:study}/${globals:selection}/subjects.csv

splits:
  type: mdd_kedro.datasets.table.TableDataset
  filepath: ${globals:results_dir}/05_model_input/${globals:study}/${globals:selection}/splits.csv

plan:
  <<: *handle

# Fitted within each fold; a partition is an atlas and a fold

harmonizers:
  <<: *cached
  path: ${globals:data_dir}/06_models/${globals:study}/harmonizers
  title: Harmonisation

vits:
  <<: *cached
  path: ${globals:data_dir}/06_models/${globals:study}/vits
  title: ViT

structural_graphs:
  <<: *cached
  path: ${globals:data_dir}/05_model_input/${globals:study}/structural_graphs
  title: Structural graphs

functional_graphs:
  <<: *cached
  path: ${globals:data_dir}/05_model_input/${globals:study}/functional_graphs
  title: Functional graphs

networks:
  <<: *cached
  path: ${globals:data_dir}/06_models/${globals:study}/networks
  title: Graph networks

baselines:
  <<: *cached
  path: ${globals:data_dir}/06_models/${globals:study}/baselines
  title: Baselines

ensembles:
  <<: *cached
  path: ${globals:data_dir}/06_models/${globals:study}/ensembles
  title: Ensembles

atlas_ensembles:
  <<: *cached
  path: ${globals:data_dir}/06_models/${globals:study}/atlas_ensembles
  title: Ensembles of atlases

estimators:
  <<: *cached
  path: ${globals:data_dir}/06_models/${globals:study}/estimators
  title: Declared models

fits:
  <<: *handle

site_classifiers:
  <<: *cached
  path: ${globals:data_dir}/07_model_output/${globals:study}/site_classifiers
  title: Site recognition

# Results

predictions:
  <<: *result
  name: predictions.csv

all_predictions:
  <<: *result
  name: predictions_all_repeats.csv

permutations:
  <<: *cached
  path: ${globals:data_dir}/07_model_output/${globals:study}/permutations
  title: Permutations

audit_fits:
  <<: *cached
  path: ${globals:data_dir}/07_model_output/${globals:study}/audit_fits
  title: Audit

mlflow_runs: &mlflow
  type: mdd_kedro.datasets.tracking.MlflowRuns
  filepath: mlflow.db  # where plain `mlflow ui` looks; MLFLOW_TRACKING_URI takes precedence
  experiment: ${globals:study}

mlflow_files:
  <<: *mlflow
  type: mdd_kedro.datasets.tracking.MlflowFiles

metrics:
  <<: *result
  name: metrics.csv

summary:
  <<: *result
  name: summary.csv

verdicts:
  <<: *result
  name: verdicts.csv

comparisons:
  <<: *result
  name: comparisons.csv

subgroups:
  <<: *result
  name: subgroups.csv

calibration:
  <<: *result
  name: calibration.csv

confound_tests:
  <<: *result
  name: confound_tests.csv

modality_ablation:
  <<: *result
  name: modality_ablation.csv

site_recognition:
  <<: *result
  name: site_recognition.csv

permutation_test:
  <<: *result
  name: permutation_test.csv

atlas_comparison:
  <<: *result
  name: atlas_comparison.csv

atlas_tests:
  <<: *result
  name: atlas_tests.csv

audit:
  <<: *result
  name: audit.csv

earlier_results:  # other atlases' metrics, and what the other pipelines add to the report
  type: mdd_kedro.datasets.results.EarlierResults
  path: ${globals:data_dir}/08_reporting/${globals:study}
  names: [metrics, audit, learning_curve, region_importance, connection_importance, modality_importance,
    network_importance, cross_attention_weights, group_differences, network_components]

# The report

study_tables:
  type: mdd_kedro.datasets.results.StudyTables
  path: ${globals:data_dir}/08_reporting/${globals:study}

rendered_reports:
  <<: *cached
  path: ${globals:data_dir}/07_model_output/${globals:study}/rendered_reports
  title: Report

report:
  <<: *result
  type: mdd_kedro.datasets.results.AtlasFile
  name: report.html

references:
  <<: *result
  type: mdd_kedro.datasets.results.AtlasFile
  name: references.bib

figures:
  <<: *result
  type: mdd_kedro.datasets.results.AtlasFolder
  name: figures

overview_figure:
  <<: *result
  type: mdd_kedro.datasets.results.AtlasFigure
  name: figures/overview.png

roc_figure:
  <<: *result
  type: mdd_kedro.datasets.results.AtlasFigure
  name: figures/roc.png

# explain

attributions:
  <<: *cached
  path: ${globals:data_dir}/07_model_output/${globals:study}/attributions
  title: Attributions

located_atlases:
  <<: *handle

painted_maps:
  <<: *cached
  path: ${globals:data_dir}/07_model_output/${globals:study}/painted_maps
  title: Importance maps

region_importance:
  <<: *result
  name: region_importance.csv

connection_importance:
  <<: *result
  name: connection_importance.csv

modality_importance:
  <<: *result
  name: modality_importance.csv

network_importance:
  <<: *result
  name: network_importance.csv

group_differences:
  <<: *result
  name: group_differences.csv

network_components:
  <<: *result
  name: network_components.csv

described_groups:
  <<: *cached
  path: ${globals:data_dir}/07_model_output/${globals:study}/described_groups
  title: Group differences

cross_attention_weights:
  <<: *result
  name: cross_attention_weights.csv

importance_maps:
  <<: *result
  type: mdd_kedro.datasets.results.AtlasFolder
  name: maps

# learning_curve

smaller_fits:
  <<: *cached
  path: ${globals:data_dir}/07_model_output/${globals:study}/smaller_fits
  title: Learning curve

learning_curve:
  <<: *result
  name: learning_curve.csv

# export

harmonized_folds:
  <<: *cached
  path: ${globals:data_dir}/07_model_output/${globals:study}/harmonized_folds
  title: Export

exported_features:
  <<: *result
  type: mdd_kedro.datasets.results.AtlasFolder
  name: export

# final_model

"final.{stage}":
  <<: *cached
  path: ${globals:data_dir}/06_models/${globals:study}/final_{stage}
  title: Final {stage}

final.plan:
  <<: *handle

final.fits:
  <<: *handle

bundles: &bundles
  type: mdd_kedro.datasets.bundles.Bundles
  path: ${globals:data_dir}/06_models/${globals:study}
  atlases: ${globals:atlases}

mlflow_models: *mlflow

# predict and calibrate

bundle_files:
  type: mdd_kedro.datasets.source.SourceDataset
  location: ${globals:bundle}

bundle:
  <<: *handle

new_cohort:
  <<: *handle

new_scores:
  <<: *handle

prediction_records:
  <<: *result
  type: mdd_kedro.datasets.results.RunRecords
  name: new_run.json

new_predictions:
  <<: *result
  name: new_predictions.csv

new_flags:
  <<: *result
  name: new_flags.csv

new_exclusions:
  <<: *result
  name: new_exclusions.csv

new_explanation:
  <<: *result
  name: new_explanation.csv

new_validation:
  <<: *result
  name: new_validation.csv

new_validation_report:
  <<: *result
  type: mdd_kedro.datasets.results.AtlasFile
  name: new_validation.html

calibrated_bundles: *bundles
