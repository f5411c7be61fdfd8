# The image needs PyTorch, lightning, transformers, the rankwise package and the scripts beside this
# file; ../pytorch-resume/Dockerfile shows how to build one. Add gpusPerNode to use GPUs.
apiVersion: rankwise.dev/v1alpha1
kind: TrainingJob
metadata:
  name: lightning
spec:
  nodes: 2
  restart:
    preload: [torch, lightning, transformers, rankwise]
  template:
    spec:
      terminationGracePeriodSeconds: 120
      containers:
        - name: trainer
          image: registry.example.com/lightning:1
          command: [python, train.py, --output, /output/lightning]
          volumeMounts:
            - {name: output, mountPath: /output}
      volumes:
        - name: output
          persistentVolumeClaim: {claimName: output}
