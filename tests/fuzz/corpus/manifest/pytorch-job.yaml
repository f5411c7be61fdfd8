apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: bert
  labels: {kueue.x-k8s.io/queue-name: team}
  annotations: {kubectl.kubernetes.io/last-applied-configuration: "{}"}
spec:
  runPolicy:
    backoffLimit: 5
    cleanPodPolicy: All
    ttlSecondsAfterFinished: 60
    schedulingPolicy: {queue: gpu, priorityClass: high}
  pytorchReplicaSpecs:
    Master:
      template:
        spec:
          nodeSelector: {pool: steady}
          containers: &containers
          - {name: proxy, image: proxy}
          - name: pytorch
            image: bert
            command: [sh, -c]
            args:
            - torchrun --nnodes=$WORLD_SIZE --node_rank ${RANK} --nproc_per_node=2 t.py $LOCAL_RANK
            env:
            - {name: STORE, value: "tcp://bert-master-0.ml.svc:1"}
    Worker:
      replicas: 3
      template:
        spec:
          containers: *containers
