import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Tests run side by side, and these libraries' threads spin while they wait for a busy core.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
