"""Statistics as pure functions on arrays.

SciPy and scikit-learn are imported inside the functions that only `build` calls, so that serving
starts without them.
"""
