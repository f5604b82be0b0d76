# docs/parameters.md explains each of these. Override them with --params, or in conf/local/.

cohort: null  # a cohort table or a dataset folder; null runs the simulation
structural_tables: []
modalities: {}
target: diagnosis
task: null
positive: null
select: {}
covariates: [age, sex]
atlas: dose
atlas_dir: null
atlas_names: null
bundle: null
trust: []
study: null  # null: the cohort's name
data_dir: data
models: null  # null: all that the cohort allows
primary_model: null
estimators: {}
seed: 0

device: auto
precision: float32
cuda_graphs: false
workers: null
threads: null

inputs:
  phenotypes: null
  sheets: []
  columns: {}
  patient: []
  control: []
  male: []
  female: []
  gm: null
  timeseries: null
  connectivity: null
  connectivity_scale: null  # null: told from the values
  confounds: null
  time_points: null  # null: 140 for REST-meta-MDD, otherwise all
  gm_kind: mwc1
  global_signal_regression: false
  match: []

bold:
  confounds: ["trans_?", "rot_?", "trans_?_derivative1", "rot_?_derivative1", white_matter, csf, "cosine*"]
  detrend: false
  high_pass: null
  low_pass: null
  t_r: null

exclude:
  keep: null
  sites: []
  min_site_size: 10
  min_time_points: 50
  min_age: null
  max_age: null
  max_mean_fd: null
  min_template_correlation: 0.3
  min_coverage: 0.5
  max_region_gaps: 0.5
  duplicates: true
  incomplete: false
  max_flawed_share: 0.5

simulation:
  subjects: 100
  sites: 4
  structural_effect: 1.0
  functional_effect: 1.0
  coupling_effect: 0.0
  effects: {}
  missing_in_patients: 0.0
  missing_in_controls: 0.0
  site_effect: 1.0
  patient_share_spread: 0.1
  seed: 0

cv:
  folds: 10
  scheme: stratified
  repeats: 1
  validation_share: 0.15

harmonization:
  age_sex: true
  site: true
  engine: sums
  cautious: true
  functional: edges

graph:
  neighbours: 10

vit:  # section 4.1.2
  width: 128
  layers: 6
  heads: 8
  mlp_width: 512
  rival: ridge
  epochs: 30
  patience: 1
  min_steps: 0
  batch_size: 16
  learning_rate: 1.0e-4
  weight_decay: 1.0e-4
  dropout: 0.0

fusion:
  width: 64
  gat_heads: 8
  attention_heads: 8
  mlp_width: 64
  edge_weights: false
  epochs: 100
  patience: 4
  batch_size: 16
  cross_attention: {learning_rate: 5.0e-4, weight_decay: 3.0e-5, dropout: 0.3, min_steps: 100, input_gain: 10}  # Table 3
  concat: {learning_rate: 1.0e-2, weight_decay: 1.0e-4, dropout: 0.5, min_steps: 200, input_gain: 0.25}  # Table 2
  single_modality: {learning_rate: 5.0e-4, weight_decay: 3.0e-5, dropout: 0.3, min_steps: 100, input_gain: 10}

ensemble:
  width: 16
  inner_folds: 3
  epochs: 40
  patience: 3
  min_steps: 60
  batch_size: 32
  learning_rate: 3.0e-3
  weight_decay: 1.0e-4
  dropout: 0.3
  trials: 0

evaluation:
  permutations: null
  permuted_models: null

audit:
  model: null
  folds: 5

learning_curve:
  models: null  # null: ensemble and the linear models
  shares: [0.125, 0.25, 0.5, 0.75]

explain:
  models: null
  subject: null

export:
  folds: null  # null: the first

cluster:
  address: null
  tls_ca: null
  tls_cert: null
  tls_key: null
  slurm: null
  host: 127.0.0.1

tracking:
  enabled: true
  log_predictions: false
