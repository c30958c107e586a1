"""The Dockerfile, the compose file and the chart, tried with no container engine."""
