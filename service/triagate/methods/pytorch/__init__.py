"""Setting a torch model up to be served by torch itself."""
