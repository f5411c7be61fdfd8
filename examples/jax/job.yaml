# The image needs jax, optax, safetensors, tokenizers, the rankwise package and the scripts beside this
# file; ../pytorch-resume/Dockerfile shows how to build one. Add gpusPerNode to use GPUs.
apiVersion: rankwise.dev/v1alpha1
kind: TrainingJob
metadata:
  name: jax
spec:
  nodes: 2
  restart:
    preload: [jax, optax, rankwise]
  template:
    spec:
      terminationGracePeriodSeconds: 120
      containers:
        - name: trainer
          image: registry.example.com/jax:1
          command: [python, train.py, --output, /output/jax]
          volumeMounts:
            - {name: output, mountPath: /output}
      volumes:
        - name: output
          persistentVolumeClaim: {claimName: output}
