"""Every workload that runs on a CPU, beside its peer: `python -m loadtests.benchmark --help`."""
