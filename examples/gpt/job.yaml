# Two data replicas, each split over two GPUs. The image needs PyTorch, the rankwise package and
# the scripts beside this file; ../pytorch-resume/Dockerfile shows how to build one.
apiVersion: rankwise.dev/v1alpha1
kind: TrainingJob
metadata:
  name: gpt
spec:
  nodes: 2
  gpusPerNode: 2
  seed: 42
  parallelism:
    tensor: 2
  template:
    spec:
      containers:
        - name: trainer
          image: registry.example.com/gpt:1
          command: [python, train.py, /data/tokens.bin, --dtype, uint16, --vocabulary, "50304"]
          volumeMounts:
            - {name: data, mountPath: /data, readOnly: true}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: tokens}
