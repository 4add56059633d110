"""What the steps run on: jobs, work units, ensembles, sampling and saved models."""
