# A stock PyTorch script in an image that holds nothing of Rankwise. See the Dockerfile beside it.
apiVersion: rankwise.dev/v1alpha1
kind: TrainingJob
metadata:
  name: pytorch-ddp
spec:
  nodes: 2
  processesPerNode: 2
  restart:
    preload: [torch]
  template:
    spec:
      containers:
        - name: trainer
          image: registry.example.com/pytorch-ddp:1
          command: [python, train.py]
