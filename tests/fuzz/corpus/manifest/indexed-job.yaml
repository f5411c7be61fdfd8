apiVersion: v1
kind: Service
metadata: {name: peers}
spec: {clusterIP: None, selector: {job-name: gpt}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
---
apiVersion: batch/v1
kind: Job
metadata: {name: gpt}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimitPerIndex: 1
  podFailurePolicy:
    rules:
    - {action: FailJob, onExitCodes: {operator: In, values: [42]}}
    - {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}
    - {action: Ignore, onExitCodes: {operator: In, values: [7]}}
  template:
    spec:
      restartPolicy: Never
      subdomain: peers
      containers:
      - name: trainer
        image: gpt
        command: [rankwise, run, --nnodes, "2", --node-rank, $(RANK), --nproc-per-node, "2",
                  --master-addr, gpt-0.peers, --master-port, "1234", printenv, WORLD_SIZE]
        env:
        - name: RANK
          valueFrom:
            fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}
