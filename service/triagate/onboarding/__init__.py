"""From the model that a user has to a model.toml and the files that it names."""
