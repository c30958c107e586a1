apiVersion: v2
name: triagate
description: A certified accept-or-review gate in front of a medical model
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"  # for preStop.sleep
