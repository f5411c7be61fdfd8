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
      affinity:
        podAntiAffinity:  # each pod on a machine of its own, where there are enough
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                labelSelector: {matchLabels: {rankwise.dev/job: fashion-mnist}}
                topologyKey: kubernetes.io/hostname
      containers:
        - name: trainer
          image: testbed.local/fashion-mnist:1
          command: [fashion-mnist, --checkpoint-dir, /checkpoints]
          volumeMounts:
            - {name: checkpoints, mountPath: /checkpoints}
      volumes:
        # All ranks must see one folder. On the local cluster every node has this one; on your own,
        # use a ReadWriteMany volume.
        # A job that is applied again resumes from what it finds there.
        - name: checkpoints
          hostPath: {path: /run/shared/fashion-mnist, type: DirectoryOrCreate}
