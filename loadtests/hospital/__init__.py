"""Faults, overload and deployment, tried on real servers. See docs/deployment.md."""
