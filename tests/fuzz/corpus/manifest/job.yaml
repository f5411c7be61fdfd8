apiVersion: rankwise.dev/v1alpha1
kind: TrainingJob
metadata:
  name: llama
  labels: &labels {team: ml}
spec:
  nodes: 2
  restart: {limit: 5, fatalExitCodes: [42]}
  template:
    metadata:
      labels: {<<: *labels, tier: "1"}
    spec:
      containers:
      - name: trainer
        image: my/image # a comment
        command: [sh, -c]
        args:
        - |
          python train.py --rank $(NODE_RANK)
        env:
        - {name: TEAM, valueFrom: {fieldRef: {fieldPath: "metadata.labels['team']"}}}
        resources:
          limits: {nvidia.com/gpu: "8", cpu: 0.5}
