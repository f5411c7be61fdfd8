# A PyTorch script that uses the runtime, so that every restart resumes exactly where it was.
apiVersion: rankwise.dev/v1alpha1
kind: TrainingJob
metadata:
  name: pytorch-resume
spec:
  nodes: 2
  processesPerNode: 2
  seed: 42
  restart:
    hangTimeoutSeconds: 120
    preload: [torch]
  template:
    spec:
      securityContext:
        fsGroup: 65532
      containers:
        - name: trainer
          image: registry.example.com/pytorch-resume:1
          command: [python, train.py, --checkpoints, /checkpoints]
          volumeMounts:
            - {name: checkpoints, mountPath: /checkpoints}
      volumes:
        - name: checkpoints
          persistentVolumeClaim: {claimName: checkpoints}  # ReadWriteMany
