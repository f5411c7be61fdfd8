# Two pods of two ranks each, as `make demo` runs them on the local cluster.
apiVersion: rankwise.dev/v1alpha1
kind: TrainingJob
metadata:
  name: fashion-mnist
spec:
  nodes: 2
  processesPerNode: 2
  launch: Ranks
  seed: 42
  restart:
    hangTimeoutSeconds: 120
  template:
    spec:
      containers:
        - name: trainer
          image: testbed.local/fashion-mnist:1
          command: [fashion-mnist, --checkpoint-dir, /checkpoints]
          volumeMounts:
            - {name: checkpoints, mountPath: /checkpoints}
      volumes:
        # All ranks must see one folder: with several nodes, use a ReadWriteMany volume.
        # A job that is applied again resumes from what it finds there.
        - name: checkpoints
          hostPath: {path: /run/fashion-mnist, type: DirectoryOrCreate}
