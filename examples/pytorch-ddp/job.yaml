# A stock PyTorch script. Its image needs only PyTorch, train.py and the data: nothing of Rankwise.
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
