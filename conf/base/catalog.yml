# The globals come from the parameters: see src/mdd_kedro/config/loader.py.

_cached: &cached
  type: mdd_kedro.datasets.cached.CachedPartitions
  selection: ${globals:selection}

_result: &result
  type: mdd_kedro.datasets.results.AtlasTables
  path: ${globals:data_dir}/08_reporting/${globals:study}
  atlases: ${globals:atlases}
  metadata: {kedro-viz: {layer: results}}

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
  metadata: {kedro-viz: {layer: raw}}

simulated_cohort:
  <<: *cached
  path: ${globals:data_dir}/01_raw/${globals:study}/simulated_cohort
  title: Simulated cohort
  metadata: {kedro-viz: {layer: raw}}

candidates:
  <<: *handle
  metadata: {kedro-viz: {layer: scans}}

atlases:
  <<: *cached
  path: ${globals:data_dir}/02_intermediate/${globals:study}/atlases
  title: Atlases
  metadata: {kedro-viz: {layer: scans}}

region_features:
  <<: *cached
  path: ${globals:data_dir}/02_intermediate/${globals:study}/region_features
  title: Structural features
  metadata: {kedro-viz: {layer: scans}}

connectivity:
  <<: *cached
  path: ${globals:data_dir}/04_feature/${globals:study}/connectivity
  title: Time series and connectivity
  metadata: {kedro-viz: {layer: scans}}

other_modalities:  # matrices, maps, series and tables, a partition for each name under `modalities`
  <<: *cached
  path: ${globals:data_dir}/02_intermediate/${globals:study}/other_modalities
  title: Other modalities
  metadata: {kedro-viz: {layer: scans}}

modalities:
  <<: *handle
  metadata: {kedro-viz: {layer: scans}}

# The checked cohort and its folds

scan_comparisons:
  <<: *cached
  path: ${globals:data_dir}/02_intermediate/${globals:study}/scan_comparisons
  title: Duplicates and outliers
  metadata: {kedro-viz: {layer: cohort}}

findings:
  <<: *handle
  metadata: {kedro-viz: {layer: cohort}}

run_records:
  <<: *result
  type: mdd_kedro.datasets.results.RunRecords
  name: run.json
  metadata: {kedro-viz: {layer: cohort}}

checkup:
  <<: *result
  name: checkup.csv
  metadata: {kedro-viz: {layer: cohort}}

exclusions:
  <<: *result
  name: exclusions.csv
  metadata: {kedro-viz: {layer: cohort}}

subjects:
  type: mdd_kedro.datasets.table.TableDataset
  filepath: ${globals:data_dir}/03_primary/${globals:study}/${globals:selection}/subjects.csv
  metadata: {kedro-viz: {layer: cohort}}

splits:
  type: mdd_kedro.datasets.table.TableDataset
  filepath: ${globals:data_dir}/05_model_input/${globals:study}/${globals:selection}/splits.csv
  metadata: {kedro-viz: {layer: cohort}}

plan:
  <<: *handle
  metadata: {kedro-viz: {layer: cohort}}

# Fitted within each fold; a partition is an atlas and a fold

harmonizers:
  <<: *cached
  path: ${globals:data_dir}/06_models/${globals:study}/harmonizers
  title: Harmonisation
  metadata: {kedro-viz: {layer: graphs}}

vits:
  <<: *cached
  path: ${globals:data_dir}/06_models/${globals:study}/vits
  title: ViT
  metadata: {kedro-viz: {layer: graphs}}

structural_graphs:
  <<: *cached
  path: ${globals:data_dir}/05_model_input/${globals:study}/structural_graphs
  title: Structural graphs
  metadata: {kedro-viz: {layer: graphs}}

functional_graphs:
  <<: *cached
  path: ${globals:data_dir}/05_model_input/${globals:study}/functional_graphs
  title: Functional graphs
  metadata: {kedro-viz: {layer: graphs}}

networks:
  <<: *cached
  path: ${globals:data_dir}/06_models/${globals:study}/networks
  title: Graph networks
  metadata: {kedro-viz: {layer: models}}

baselines:
  <<: *cached
  path: ${globals:data_dir}/06_models/${globals:study}/baselines
  title: Baselines
  metadata: {kedro-viz: {layer: models}}

ensembles:
  <<: *cached
  path: ${globals:data_dir}/06_models/${globals:study}/ensembles
  title: Ensembles
  metadata: {kedro-viz: {layer: models}}

atlas_ensembles:
  <<: *cached
  path: ${globals:data_dir}/06_models/${globals:study}/atlas_ensembles
  title: Ensembles of atlases
  metadata: {kedro-viz: {layer: models}}

estimators:
  <<: *cached
  path: ${globals:data_dir}/06_models/${globals:study}/estimators
  title: Declared models
  metadata: {kedro-viz: {layer: models}}

fits:
  <<: *handle
  metadata: {kedro-viz: {layer: models}}

site_classifiers:
  <<: *cached
  path: ${globals:data_dir}/07_model_output/${globals:study}/site_classifiers
  title: Site recognition
  metadata: {kedro-viz: {layer: models}}

# Results

predictions:
  <<: *result
  name: predictions.csv
  metadata: {kedro-viz: {layer: predictions}}

all_predictions:
  <<: *result
  name: predictions_all_repeats.csv
  metadata: {kedro-viz: {layer: predictions}}

ablated_predictions:
  <<: *handle
  metadata: {kedro-viz: {layer: predictions}}

permutations:
  <<: *cached
  path: ${globals:data_dir}/07_model_output/${globals:study}/permutations
  title: Permutations
  metadata: {kedro-viz: {layer: predictions}}

audit_fits:
  <<: *cached
  path: ${globals:data_dir}/07_model_output/${globals:study}/audit_fits
  title: Audit
  metadata: {kedro-viz: {layer: predictions}}

mlflow_runs: &mlflow
  type: mdd_kedro.datasets.tracking.MlflowRuns
  filepath: mlflow.db  # where plain `mlflow ui` looks; MLFLOW_TRACKING_URI takes precedence
  path: ${globals:data_dir}/07_model_output/${globals:study}/mlflow_receipts
  experiment: ${globals:study}
  metadata: {kedro-viz: {layer: results}}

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

metrics_of_study:
  <<: *result
  name: metrics.csv
  atlases: null

run_records_of_study:
  <<: *result
  type: mdd_kedro.datasets.results.RunRecords
  name: run.json
  atlases: null

# The report

study_tables:
  type: mdd_kedro.datasets.results.StudyTables
  path: ${globals:data_dir}/08_reporting/${globals:study}
  metadata: {kedro-viz: {layer: report}}

rendered_reports:
  <<: *cached
  path: ${globals:data_dir}/07_model_output/${globals:study}/rendered_reports
  title: Report
  metadata: {kedro-viz: {layer: report}}

report:
  <<: *result
  type: mdd_kedro.datasets.results.AtlasFile
  name: report.html
  metadata: {kedro-viz: {layer: report}}

figures:
  <<: *result
  type: mdd_kedro.datasets.results.AtlasFolder
  name: figures
  metadata: {kedro-viz: {layer: report}}

overview_figure:
  <<: *result
  type: mdd_kedro.datasets.results.AtlasFigure
  name: figures/overview.png
  metadata: {kedro-viz: {layer: report}}

roc_figure:
  <<: *result
  type: mdd_kedro.datasets.results.AtlasFigure
  name: figures/roc.png
  metadata: {kedro-viz: {layer: report}}

# explain

attributions:
  <<: *cached
  path: ${globals:data_dir}/07_model_output/${globals:study}/attributions
  title: Attributions
  metadata: {kedro-viz: {layer: predictions}}

located_atlases:
  <<: *handle
  metadata: {kedro-viz: {layer: scans}}

painted_maps:
  <<: *cached
  path: ${globals:data_dir}/07_model_output/${globals:study}/painted_maps
  title: Importance maps
  metadata: {kedro-viz: {layer: results}}

region_importance:
  <<: *result
  name: region_importance.csv

connection_importance:
  <<: *result
  name: connection_importance.csv

modality_importance:
  <<: *result
  name: modality_importance.csv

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
  metadata: {kedro-viz: {layer: predictions}}

learning_curve:
  <<: *result
  name: learning_curve.csv

# export

harmonized_folds:
  <<: *cached
  path: ${globals:data_dir}/07_model_output/${globals:study}/harmonized_folds
  title: Export
  metadata: {kedro-viz: {layer: graphs}}

exported_features:
  <<: *result
  type: mdd_kedro.datasets.results.AtlasFolder
  name: export

# final_model

"final.{stage}":
  <<: *cached
  path: ${globals:data_dir}/06_models/${globals:study}/final_{stage}
  title: Final {stage}
  metadata: {kedro-viz: {layer: models}}

final.plan:
  <<: *handle
  metadata: {kedro-viz: {layer: cohort}}

final.fits:
  <<: *handle
  metadata: {kedro-viz: {layer: models}}

bundles: &bundles
  type: mdd_kedro.datasets.bundles.Bundles
  path: ${globals:data_dir}/06_models/${globals:study}
  atlases: ${globals:atlases}
  metadata: {kedro-viz: {layer: results}}

mlflow_models: *mlflow

# predict and calibrate

bundle_files:
  type: mdd_kedro.datasets.source.SourceDataset
  location: ${globals:bundle}
  metadata: {kedro-viz: {layer: raw}}

bundle:
  <<: *handle
  metadata: {kedro-viz: {layer: models}}

new_cohort:
  <<: *handle
  metadata: {kedro-viz: {layer: scans}}

new_scores:
  <<: *handle
  metadata: {kedro-viz: {layer: predictions}}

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
  metadata: {kedro-viz: {layer: report}}

calibrated_bundles: *bundles
