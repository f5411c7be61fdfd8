apiVersion: v2
name: rankwise
description: Runs distributed training on Kubernetes, from one small operator
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
keywords: [machine-learning, distributed-training, pytorch]
