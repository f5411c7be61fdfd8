apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: traininghistories.rankwise.dev
spec:
  group: rankwise.dev
  scope: Namespaced
  names: {kind: TrainingHistory, listKind: TrainingHistoryList, plural: traininghistories, singular: traininghistory}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        description: >-
          What has happened to one TrainingJob, which owns it. The operator writes it, and
          `kubectl rankwise report` and `logs` read it.
        properties:
          record:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-map-type: atomic
