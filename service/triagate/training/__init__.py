"""Small reference models, trained on a user's labelled data."""

from triagate.training.recipe import Recipe
from triagate.training.steps import Trained, train

__all__ = ["Recipe", "Trained", "train"]
