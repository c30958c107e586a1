"""The servers that an expert would write by hand."""
