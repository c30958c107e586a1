"""The example models at work, on real data, with nothing else to install."""
