# kedro run --env slurm --params cohort=/shared/REST-meta-MDD,data_dir=/shared/results
#
# The environment, the cohort and data_dir must be on storage that the compute nodes see.

workers: 10  # jobs to submit; each takes one fold at a time
threads: 4

cluster:
  # An address of this machine that the compute nodes can reach. Loopback serves a single node only.
  host: 127.0.0.1
  # Arguments of dask_jobqueue.SLURMCluster.
  slurm:
    cores: 1  # tasks at once in a job
    job_cpu: 4  # cores that SLURM reserves; match threads
    memory: 8GB
    walltime: "04:00:00"
    # queue: gpu
    # account: my-lab
    # job_extra_directives: ["--gres=gpu:1"]
