"""The models, bundles and request bodies of the benchmark, made once and cached."""
