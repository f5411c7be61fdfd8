# The image needs PyTorch, transformers, accelerate, the rankwise package and the scripts beside this
# file; ../pytorch-resume/Dockerfile shows how to build one. Add gpusPerNode to use GPUs.
apiVersion: rankwise.dev/v1alpha1
kind: TrainingJob
metadata:
  name: hugging-face
spec:
  nodes: 2
  restart:
    preload: [torch, transformers, rankwise]
  template:
    spec:
      terminationGracePeriodSeconds: 120
      containers:
        - name: trainer
          image: registry.example.com/hugging-face:1
          command: [python, train.py, --output, /output/hugging-face]
          volumeMounts:
            - {name: output, mountPath: /output}
      volumes:
        - name: output
          persistentVolumeClaim: {claimName: output}
