# The hand-written part of the CRD. After a change, run: scripts/env python scripts/generate_crd.py
# It adds the pod schema, and the rules that the three x- lists of `spec` stand for.
# operator/job/validate.cpp repeats the rules for `kubectl rankwise`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: trainingjobs.rankwise.dev
spec:
  group: rankwise.dev
  scope: Namespaced
  names:
    kind: TrainingJob
    listKind: TrainingJobList
    plural: trainingjobs
    singular: trainingjob
    shortNames: [tj]
    categories: [all]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.nodes
        statusReplicasPath: .status.nodes
        labelSelectorPath: .status.selector
    additionalPrinterColumns:
    - {name: Phase, type: string, jsonPath: .status.phase}
    - {name: Nodes, type: integer, jsonPath: .spec.nodes}
    - {name: Ready, type: integer, jsonPath: .status.readyNodes}
    - {name: Ranks, type: integer, jsonPath: .status.worldSize, priority: 1}
    - {name: Spares, type: integer, jsonPath: .status.sparesReady, priority: 1}
    - {name: Restarts, type: integer, jsonPath: .status.restarts}
    - {name: Disruptions, type: integer, jsonPath: .status.disruptions, priority: 1}
    - {name: Step, type: integer, jsonPath: .status.progress.step}
    - {name: Total, type: integer, jsonPath: .status.progress.totalSteps, priority: 1}
    - {name: Left, type: string, jsonPath: .status.progress.timeLeft}
    - {name: Lost(s), type: number, jsonPath: .status.secondsLost, priority: 1}
    - {name: Slowest, type: integer, jsonPath: .status.progress.slowestRank, priority: 1}
    - {name: Data-Wait(%), type: integer, jsonPath: .status.progress.dataWaitPercent, priority: 1}
    - {name: Metrics, type: string, jsonPath: .status.progress.metrics, priority: 1}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    - {name: Message, type: string, jsonPath: .status.message}
    schema:
      openAPIV3Schema:
        type: object
        description: >-
          A TrainingJob runs one distributed training program on a set of pods, and restarts its
          ranks together when one of them fails.
        required: [spec]
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 57
          message: metadata.name may have at most 57 characters, because host names add the node rank to it
        - rule: self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
          message: >-
            metadata.name must start with a letter, end with a letter or digit, and hold only a-z,
            0-9 and '-', because it also names a Service
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            type: object
            description: What to run, on how many nodes, and what to do when it fails.
            required: [template]
            x-frozen: [template, gpusPerNode, gpuResource, processesPerNode, containerName, launch,
                       backend, seed, parallelism, restart.mode, restart.fatalExitCodes,
                       restart.nonFiniteSteps, restart.preload, scheduling,
                       setup, healthCheck]
            x-needs-agent: [setup, workspace, healthCheck, elastic, restart.nonFiniteSteps]
            x-reserved-variables: [MASTER_ADDR, NODE_RANK, NNODES, NPROC_PER_NODE, PET_MASTER_ADDR,
                                   PET_MASTER_PORT, PET_NODE_RANK, PET_NNODES, PET_NPROC_PER_NODE,
                                   WORLD_SIZE, RANK, LOCAL_RANK, LOCAL_WORLD_SIZE, GROUP_RANK,
                                   GROUP_WORLD_SIZE, RANKWISE_SEED, RANKWISE_TOPOLOGY,
                                   RANKWISE_BACKEND, RANKWISE_ATTEMPT, RANKWISE_SET, RANKWISE_TOKEN,
                                   RANKWISE_MEMBER, RANKWISE_MEMBER_PORT, RANKWISE_TERM]
            # The script defines the words in capitals, such as TRAINER(c) for the training container.
            x-kubernetes-validations:
            - rule: >-
                !has(self.containerName) ||
                self.template.spec.containers.exists(c, c.name == self.containerName)
              fieldPath: .containerName
              message: must name one of the template's containers
            - rule: >-
                !(self.launch in ['Ranks', 'Node']) || self.template.spec.containers.all(c,
                !TRAINER(c) || (has(c.command) && size(c.command) > 0))
              fieldPath: .launch
              message: >-
                Ranks and Node need a command on the training container, because the agent cannot
                see an image's entry point
            - rule: >-
                self.template.spec.containers.all(c, !TRAINER(c) || !has(c.env) || c.env.all(e,
                !(e.name in ['MASTER_PORT', 'RANKWISE_AGENT_PORT']) ||
                (has(e.value) && int(e.value) >= 2 && int(e.value) <= 65534)))
              fieldPath: .template.spec.containers
              message: MASTER_PORT and RANKWISE_AGENT_PORT need a literal value from 2 to 65534
            - rule: "!has(self.template.spec.restartPolicy) || self.template.spec.restartPolicy == 'Never'"
              fieldPath: .template.spec.restartPolicy
              message: must be Never or unset; spec.restart says what happens after a failure
            - rule: "!has(self.template.spec.hostname)"
              fieldPath: .template.spec.hostname
              message: must be unset, because ranks find each other by the names that Rankwise gives
            - rule: "!has(self.template.spec.subdomain)"
              fieldPath: .template.spec.subdomain
              message: must be unset, because ranks find each other by the names that Rankwise gives
            - rule: self.launch != 'Direct' || !has(self.restart.hangTimeoutSeconds)
              fieldPath: .restart.hangTimeoutSeconds
              message: needs the agent, which launch Direct leaves out
            - rule: >-
                !(self.launch in ['Direct', 'Node']) || !has(self.restart.preload) ||
                size(self.restart.preload) == 0
              fieldPath: .restart.preload
              message: needs launch Ranks, because the agent must start the ranks itself
            - rule: >-
                self.spares == 0 || (self.launch != 'Direct' && self.template.spec.containers.all(c,
                !TRAINER(c) || (has(c.command) && size(c.command) > 0)))
              fieldPath: .spares
              message: >-
                needs the agent, which needs a command on the training container and a launch other
                than Direct
            - rule: "!has(self.workspace) || self.template.spec.containers.all(c, !TRAINER(c) || !has(c.workingDir))"
              fieldPath: .workspace
              message: becomes the training container's workingDir, so leave that out
            - rule: oldSelf.suspend || has(self.elastic) == has(oldSelf.elastic)
              fieldPath: .elastic
              message: may be added or removed only while the job is suspended
            - rule: self.spares == 0 || self.restart.mode == 'InPlace'
              fieldPath: .spares
              message: needs restart.mode InPlace, because Recreate replaces every pod
            - rule: "!has(self.elastic) || self.restart.mode == 'InPlace'"
              fieldPath: .elastic
              message: needs restart.mode InPlace, because Recreate replaces every pod
            - rule: >-
                (self.spares == 0 && !has(self.elastic)) || !has(self.setup) || self.setup.command.all(w,
                !w.contains('RANK)') && !w.contains('RANK}') && !w.contains('$RANK') && !w.contains('$NODE_RANK'))
              fieldPath: .setup
              message: cannot use a rank with spares or elastic, because it runs before a pod has one
            - rule: >-
                !has(self.elastic) || !has(self.setup) || self.setup.command.all(w,
                !w.contains('NNODES') && !w.contains('WORLD_SIZE'))
              fieldPath: .setup
              message: cannot use the job's size with elastic, because that changes
            - rule: >-
                (self.spares == 0 && !has(self.elastic)) || !has(self.healthCheck) || self.healthCheck.command.all(w,
                !w.contains('RANK)') && !w.contains('RANK}') && !w.contains('$RANK') && !w.contains('$NODE_RANK'))
              fieldPath: .healthCheck
              message: cannot use a rank with spares or elastic, because it runs before a pod has one
            - rule: >-
                !has(self.elastic) || !has(self.healthCheck) || self.healthCheck.command.all(w,
                !w.contains('NNODES') && !w.contains('WORLD_SIZE'))
              fieldPath: .healthCheck
              message: cannot use the job's size with elastic, because that changes
            - rule: >-
                (self.spares == 0 && !has(self.elastic)) || self.template.spec.containers.all(c,
                !has(c.env) || c.env.all(e, !has(e.valueFrom) || !has(e.valueFrom.fieldRef) ||
                e.valueFrom.fieldRef.fieldPath != "metadata.labels['rankwise.dev/node-rank']"))
              fieldPath: .template.spec.containers
              message: >-
                cannot read the node-rank label with spares or elastic, because a pod may start
                without it; in the training container, use $(NODE_RANK)
            - rule: "!has(self.elastic) || self.nodes <= 1024"
              fieldPath: .nodes
              message: may be at most 1024 with elastic
            - rule: "!has(self.elastic) || self.elastic.minNodes <= self.nodes"
              fieldPath: .elastic.minNodes
              message: must not be above nodes
            - rule: >-
                !has(self.elastic) || !has(self.elastic.sizes) || self.elastic.sizes.exists(s,
                s >= self.elastic.minNodes && s <= self.nodes && s * PROCESSES % REPLICA == 0) ||
                (HAS_GPU_LIMIT && self.elastic.sizes.exists(s, s >= self.elastic.minNodes && s <= self.nodes))
              fieldPath: .elastic.sizes
              message: must hold a size from minNodes to nodes whose ranks the parallelism divides
            # CEL cannot read a quantity of the template, so the operator checks the remaining case.
            - rule: HAS_GPU_LIMIT || self.nodes * PROCESSES % REPLICA == 0
              fieldPath: .parallelism
              message: tensor x pipeline x context x sharding must divide nodes x processesPerNode
            properties:
              template:
                type: object
                description: >-
                  An ordinary pod template, from which every node's pod is made. Its training
                  container gets the rank variables, the GPU limit and a memory-backed `/dev/shm`.
                  A `MASTER_PORT` set there is adopted.
                required: [spec]
                properties:
                  metadata:
                    type: object
                    properties:
                      labels: {type: object, additionalProperties: {type: string}}
                      annotations: {type: object, additionalProperties: {type: string}}
              nodes:
                type: integer
                format: int32
                default: 1
                minimum: 1
                maximum: 10000
                description: >-
                  How many pods to run. A change, also by `kubectl scale`, restarts the job at the
                  new size and is not charged. With `elastic`, the pods that stay are kept.
              elastic:
                type: object
                description: >-
                  Lets the job train on fewer than `nodes` pods while no more can be had, and grow
                  again in the same pods. Its fields may change while the job runs.
                properties:
                  minNodes:
                    {type: integer, format: int32, default: 1, minimum: 1, maximum: 1024,
                     description: The job runs on as few as this.}
                  sizes:
                    type: array
                    minItems: 1
                    maxItems: 1024
                    x-kubernetes-list-type: atomic
                    items: {type: integer, format: int32, minimum: 1, maximum: 1024}
                    description: >-
                      The node counts allowed; when unset, all from `minNodes` to `nodes`. Those whose
                      ranks `parallelism` does not divide never are.
                  waitSeconds:
                    type: integer
                    format: int32
                    default: 30
                    minimum: 0
                    maximum: 86400
                    description: >-
                      How long a first start that has enough pods waits for all of them, and the
                      least time between two growths.
              healthCheck:
                type: object
                description: >-
                  Tests a pod's machine before its first ranks, and after a failure that hardware may
                  have caused. The job leaves a machine that fails, which is not charged.
                required: [command]
                properties:
                  command:
                    type: array
                    minItems: 1
                    maxItems: 64
                    x-kubernetes-list-type: atomic
                    items: {type: string, maxLength: 16384}
                    description: >-
                      Runs in the training container, without a shell, and passes if it exits with 0.
                      `[rankwise, check]` tests the GPUs.
                  timeoutSeconds:
                    {type: integer, format: int32, default: 300, minimum: 1, maximum: 86400,
                     description: A check that takes longer has failed.}
              spares:
                type: integer
                format: int32
                default: 0
                minimum: 0
                maximum: 100
                description: >-
                  Pods beyond `nodes` that wait, set up and preloaded, to take the place of one that
                  is lost. Each holds a node's GPUs. Under Kueue, a change applies from the next set.
              setup:
                type: object
                description: What each pod does once, before it preloads and before its first ranks.
                required: [command]
                properties:
                  command:
                    type: array
                    minItems: 1
                    maxItems: 64
                    x-kubernetes-list-type: atomic
                    items: {type: string, maxLength: 16384}
                    description: >-
                      Runs in the training container, without a shell. If it fails, the pod has
                      failed, which is charged.
              workspace:
                type: object
                description: >-
                  Runs the command in a project folder that `kubectl rankwise push` sends. With
                  `workspace: {}`, the job waits for the first push.
                properties:
                  waitSeconds:
                    type: integer
                    format: int32
                    default: 600
                    minimum: 0
                    maximum: 86400
                    description: >-
                      How long the job keeps its pods for another push, when pushed code fails at
                      once. After that, its failures are charged.
                  version: {type: string, pattern: '^[0-9a-f][-0-9a-f]{0,62}[0-9a-f]$', description: Set by the plugin. It names the Secrets.}
                  parts: {type: integer, format: int32, minimum: 1, maximum: 12}
                  revision: {type: integer, format: int32, minimum: 0, maximum: 2147483647, description: 'Set by the plugin, which counts its pushes.'}
              gpusPerNode:
                type: integer
                format: int32
                minimum: 0
                maximum: 1024
                description: >-
                  The training container's limit of `gpuResource`, in place of the template's. When
                  unset, the template's limit counts, else 0.
              gpuResource:
                type: string
                default: nvidia.com/gpu
                maxLength: 317
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?/[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                description: The resource that counts as a GPU. The name is matched exactly.
              processesPerNode:
                type: integer
                format: int32
                minimum: 1
                maximum: 1024
                description: >-
                  Ranks in each pod. When unset, one for each GPU, else 1. It is required where the
                  GPUs come from a resource claim.
              containerName:
                type: string
                minLength: 1
                maxLength: 63
                description: >-
                  The training container, whose exit decides the outcome. When unset, the first.
              launch:
                type: string
                default: Auto
                enum: [Auto, Ranks, Node, Direct]
                description: >-
                  How the command is started. `Ranks`: the agent starts it once for each rank.
                  `Node`: the agent starts it once in each pod, for a command that is itself a
                  launcher. `Direct`: no agent, only the variables. `Auto` looks at the program in
                  command position, also inside `sh -c` and behind wrappers such as `timeout` or
                  `uv run`: torchrun, `python -m torch.distributed.run`
                  or `.launch`, `accelerate launch`, deepspeed and `rankwise run` give Node, and any
                  other `python ...` or `*.py` gives Ranks. Anything else gives Ranks (Direct without
                  a `command`) if a pod has one process, and fails the job if it has several.
              backend:
                type: string
                default: Auto
                enum: [Auto, NCCL, Gloo]
                description: The collectives that the runtime uses. `Auto` is NCCL on GPUs, else Gloo.
              seed:
                type: integer
                format: int64
                minimum: 0
                maximum: 4294967295
                description: The base seed for programs that use the runtime (`RANKWISE_SEED`).
              parallelism:
                type: object
                default: {}
                description: >-
                  How ranks are arranged. The product of the sizes must divide the number of ranks;
                  data parallelism takes the rest.
                properties:
                  tensor:
                    {type: integer, format: int32, default: 1, minimum: 1, maximum: 16384,
                     description: Ranks that split each layer.}
                  pipeline:
                    {type: integer, format: int32, default: 1, minimum: 1, maximum: 16384,
                     description: Stages that split the layers.}
                  context:
                    {type: integer, format: int32, default: 1, minimum: 1, maximum: 16384,
                     description: Ranks that split each sequence.}
                  sharding:
                    {type: integer, format: int32, default: 1, minimum: 1, maximum: 16384,
                     description: Ranks that split the parameters and see different data.}
                  order:
                    type: array
                    default: [pipeline, data, sharding, context, tensor]
                    minItems: 5
                    maxItems: 5
                    x-kubernetes-list-type: atomic
                    items: {type: string, maxLength: 8, enum: [pipeline, data, sharding, context, tensor]}
                    x-kubernetes-validations:
                    - rule: self.all(a, self.exists_one(b, a == b))
                      message: must name each axis once
                    description: The five axes in rank order, slowest first.
              restart:
                type: object
                default: {}
                description: What happens when a rank fails.
                properties:
                  limit:
                    type: integer
                    format: int32
                    default: 3
                    minimum: 0
                    maximum: 1000000
                    description: >-
                      How many failures are tolerated; the next one fails the job. Evictions,
                      preemptions, lost nodes, resizing and suspending are not charged.
                  mode:
                    type: string
                    default: InPlace
                    enum: [InPlace, Recreate]
                    description: >-
                      `InPlace` starts the ranks again in the same pods, and `Recreate` in a new set
                      of pods. A job with `launch: Direct` has no agent, so it always gets new pods.
                  fatalExitCodes:
                    type: array
                    maxItems: 255
                    x-kubernetes-list-type: atomic
                    items: {type: integer, format: int32, minimum: 1, maximum: 255}
                    description: >-
                      Exit codes that fail the job at once. A signal counts as 128 plus its number.
                      With `launch: Node` they are the launcher's codes.
                  hangTimeoutSeconds:
                    type: integer
                    format: int32
                    minimum: 1
                    maximum: 2147483647
                    description: >-
                      A job without progress for this long is restarted, which is charged. Progress
                      is the runtime's heartbeat, or output for programs that do not use the runtime.
                      A change applies at once, and with `mode: Recreate` in new pods.
                  nonFiniteSteps:
                    type: integer
                    format: int32
                    minimum: 1
                    maximum: 2147483647
                    description: >-
                      A loss that is not finite for this many reports in a row is a failure, and the
                      job resumes from before it. If that recurs at the same step, the job fails.
                  silenceSeconds:
                    type: integer
                    format: int32
                    default: 5
                    minimum: 2
                    maximum: 3600
                    description: >-
                      A machine that acknowledges nothing for this long ends the attempt. Its pod is
                      replaced if the operator cannot reach it either.
                  replaceTimeoutSeconds:
                    type: integer
                    format: int32
                    default: 600
                    minimum: 1
                    maximum: 2147483647
                    description: >-
                      How long the other pods hold their GPUs for a replacement that does not come.
                      Then all are given up, and a new set is made.
                  preload:
                    type: array
                    maxItems: 64
                    x-kubernetes-list-type: atomic
                    items:
                      type: string
                      maxLength: 200
                      pattern: ^[A-Za-z_][A-Za-z0-9_]*(\.[A-Za-z_][A-Za-z0-9_]*)*$
                    description: >-
                      Python modules that stay imported in each pod, so that restarts are fast.
                      Naming `torch` is enough for PyTorch.
              scheduling:
                type: object
                description: >-
                  Gang scheduling. Kueue needs none of this: label the job with
                  `kueue.x-k8s.io/queue-name`.
                x-kubernetes-validations:
                - rule: "!has(self.queue) || (has(self.gang) && self.gang == 'Volcano')"
                  fieldPath: .queue
                  message: needs gang Volcano; for Kueue, label the job with kueue.x-k8s.io/queue-name
                properties:
                  gang:
                    type: string
                    enum: [Volcano, Coscheduling]
                    description: The scheduler for which each set of pods gets a PodGroup.
                  queue:
                    type: string
                    minLength: 1
                    maxLength: 253
                    description: The Volcano queue.
              suspend:
                type: boolean
                default: false
                description: >-
                  A suspended job has no pods, and its whole spec may change. Resuming starts a new
                  attempt.
              activeDeadlineSeconds:
                type: integer
                format: int64
                minimum: 1
                maximum: 2147483647
                description: >-
                  The job fails this long after all its pods were first scheduled. Restarts count
                  towards it; time in a queue before that does not. Resuming starts it afresh.
              ttlSecondsAfterFinished:
                type: integer
                format: int32
                minimum: 0
                maximum: 2147483647
                description: The job and its pods are deleted this long after it completes or fails.
          status:
            type: object
            description: What the operator last saw and decided.
            properties:
              conditions:
                type: array
                description: >-
                  `Running`, `Suspended`, `Complete` and `Failed`. The last two are final. While
                  `Running` is false, its reason says what the job waits for.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
                items:
                  type: object
                  required: [type, status]
                  properties:
                    type: {type: string}
                    status: {type: string, enum: ["True", "False", Unknown]}
                    reason: {type: string}
                    message: {type: string}
                    lastTransitionTime: {type: string, format: date-time}
              phase:
                type: string
                enum: [Pending, Running, Restarting, Suspended, Succeeded, Failed]
                description: For display. Programs should read the conditions.
              message: {type: string, description: One line that says why the job waits or failed.}
              launch: {type: string, description: 'The launch mode in use: `spec.launch`, or what `Auto` chose.'}
              attempt:
                type: integer
                description: The present attempt, from 0. Every start of the ranks is one, charged or not.
              restarts: {type: integer, description: Failures charged against `restart.limit`.}
              disruptions: {type: integer, description: 'Losses of a pod, or of a whole set, that were not charged.'}
              nodes: {type: integer, description: 'Pods of the present set, without its spares.'}
              worldSize: {type: integer, description: How many ranks the job has at present.}
              readyNodes: {type: integer, description: Pods whose training container is ready.}
              sparesReady: {type: integer, description: Spares that could take over at once.}
              selector: {type: string, description: The label selector of the job's pods.}
              startTime:
                type: string
                format: date-time
                description: When all pods were first scheduled, since the last resume.
              completionTime: {type: string, format: date-time, description: When the job completed or failed.}
              observedGeneration: {type: integer, format: int64, description: The generation that this status answers.}
              secondsLost:
                type: number
                description: >-
                  Time lost to failures and disruptions: until the next progress for a restart in
                  place, and until the new pods run otherwise. Steps that are repeated do not count.
              restartSeconds:
                type: array
                description: >-
                  Where the time of the last five restarts in the same pods went, oldest first. It
                  needs a program that calls `state.report`.
                x-kubernetes-list-type: atomic
                items:
                  type: object
                  properties:
                    attempt: {type: integer, description: The attempt that the restart began.}
                    finding: {type: number, description: From the fault until the coordinator knew of it.}
                    stopping: {type: number, description: Until the old ranks were gone.}
                    starting: {type: number, description: 'Until the new ranks turned to each other, with any wait for a pod.'}
                    joining: {type: number, description: Until they had met.}
                    loading: {type: number, description: Until they had resumed.}
                    firstStep: {type: number, description: Until they reported a step.}
              failures:
                type: array
                description: The first rank to fail in each of the last five failed attempts, oldest first.
                x-kubernetes-list-type: atomic
                items:
                  type: object
                  properties:
                    attempt: {type: integer, description: The attempt that failed.}
                    rank: {type: integer, description: Unset when only the pod is known.}
                    podName: {type: string, description: The rank's pod.}
                    nodeName: {type: string, description: The Kubernetes node of that pod.}
                    reason:
                      type: string
                      description: >-
                        `Error`, `Signal`, `OOMKilled`, `Hang`, `EarlyExit`, `StartError`, `NonFinite`, `InitError`,
                        `ProbeOrHook`, `DeadlineExceeded`, the cause of a loss that was charged, or
                        the kubelet's reason.
                    exitCode: {type: integer, description: 128 plus the number for a signal.}
                    logTail: {type: string, description: The end of the rank's output.}
                    time: {type: string, format: date-time, description: When it failed.}
                    step: {type: integer, format: int64, description: 'With `NonFinite`: the first step whose loss was not finite.'}
                    unsoundFrom: {type: integer, format: int64, description: 'With `NonFinite`: the job went back to before this step.'}
              losses:
                type: array
                description: The last 16 pods that were replaced while the others stayed, oldest first.
                x-kubernetes-list-type: atomic
                items:
                  type: object
                  properties:
                    podName: {type: string, description: The pod that was lost.}
                    nodeName: {type: string, description: Its Kubernetes node.}
                    nodeRank: {type: integer, description: The node rank that it held.}
                    reason:
                      type: string
                      description: >-
                        `Deleted`, `Silent` (its machine), `NodeLost`, `NodeRestarted`, `Unreachable` (its agent),
                        `Stopped`, `Notice`, `HealthCheck`, Kubernetes' reason for a disruption, or the reason of a failure.
                    time: {type: string, format: date-time, description: When it was retired.}
                    replacement: {type: string, description: The pod that took its place. Unset if the job shrank instead.}
                    seconds: {type: number, description: From the loss until the ranks were started again.}
                    attempt: {type: integer, description: The attempt that it ended. Unset for the first.}
                    logTail: {type: string, description: The end of its ranks' output.}
              workspace:
                type: object
                description: The code that the ranks run, or are switching to.
                properties:
                  version: {type: string, description: As in the spec.}
                  revision: {type: integer, description: As in the spec.}
                  phase:
                    type: string
                    description: >-
                      After a push: `Switching`, `Starting`, `Stepping`, or `Failed` while the job
                      waits for the next. `Settled` once its failures are charged.
                  attempt: {type: integer, description: The first attempt after the push.}
                  waitsUntil: {type: string, format: date-time, description: 'With `Failed`: when the job stops waiting.'}
              progress:
                type: object
                description: What the program last gave to `report`.
                properties:
                  step: {type: integer, format: int64, description: The last step reported.}
                  totalSteps: {type: integer, format: int64, description: The step at which training ends.}
                  metrics:
                    type: object
                    additionalProperties: {type: string}
                    description: The program's own metrics, as strings.
                  secondsLeft: {type: integer, format: int64, description: An estimate from the recent pace.}
                  timeLeft: {type: string, description: The same for display.}
                  slowestRank: {type: integer, description: The rank that holds the others up.}
                  dataWaitPercent: {type: integer, description: The share of time spent waiting for a loader.}
                  savedStep: {type: integer, format: int64, description: The last step that is in storage.}
                  safeStep:
                    type: integer
                    format: int64
                    description: The last step that survives the loss of any one machine, in storage or in a snapshot.
                  storageProblem: {type: string, description: Why snapshots do not reach storage.}
                  stalledSince: {type: string, format: date-time, description: 'The last progress, once there has been none for many usual steps.'}
              highestStep: {type: integer, format: int64, description: The highest step that any attempt reported.}
              secondsTrained: {type: number, description: Time spent on steps that had not been done before.}
              secondsRepeated: {type: number, description: Time spent on steps that had.}
              secondsSaving: {type: number, description: Time for which saves and snapshots held up the training.}
              secondsWaitingForData: {type: number, description: How much of the first two went into waiting for a loader.}
              secondsWarmingUp: {type: number, description: Time by which the first steps after restarts were slower than the rest.}
              goodputPercent:
                type: number
                description: '`secondsTrained` as a share of itself, `secondsRepeated`, `secondsSaving`, `secondsWarmingUp` and `secondsLost`.'
              saveCutShort:
                type: object
                description: >-
                  The last save that a stop left no time for. The job resumed from the checkpoint
                  before it.
                properties:
                  attempt: {type: integer, description: The attempt that was stopped.}
                  step: {type: integer, format: int64, description: The step that was being saved.}
                  time: {type: string, format: date-time, description: When the operator learnt of it.}
              nodeFailures:
                type: array
                description: >-
                  Failures by Kubernetes node, for the 16 most recent nodes. New pods avoid a node
                  with two or more, if another has room.
                x-kubernetes-list-type: atomic
                items:
                  type: object
                  properties:
                    nodeName: {type: string}
                    count: {type: integer}
              avoidedNodes:
                type: array
                description: >-
                  The machines that the job leaves and stays off: those with a notice, and the last
                  64 that failed the health check. Suspending the job empties the list.
                x-kubernetes-list-type: atomic
                items:
                  type: object
                  properties:
                    nodeName: {type: string, description: The Kubernetes node.}
                    reason: {type: string, description: '`Notice` or `HealthCheck`.'}
                    message: {type: string, description: 'The taint or condition, or the end of the check''s output.'}
                    time: {type: string, format: date-time, description: When the operator learnt of it.}
                    podName: {type: string, description: The pod whose check failed.}
                    leaveTime: {type: string, format: date-time, description: When members leave it even if no replacement is ready.}
              failedChecks: {type: array, x-kubernetes-list-type: atomic, items: {type: integer}}
              passedCheck: {type: boolean}
              set:
                type: object
                description: >-
                  The operator's record of the latest set of pods, from which a restarted operator
                  carries on. Only `number` is meant for other programs.
                properties:
                  number: {type: integer, description: 'The set''s number, from 0, as in its pods'' names and `rankwise.dev/set` label.'}
                  state: {type: string, enum: [Creating, Created, Ending, Ended]}
                  nodes: {type: integer}
                  specHash: {type: string}
                  firstAttempt: {type: integer}
                  restartsBefore: {type: integer}
                  restartLimit: {type: integer}
                  secondsLostBefore: {type: number}
                  gang: {type: string}
                  kueue: {type: boolean}
                  setbacks: {type: integer}
                  unexplainedLosses: {type: integer}
                  stepBefore: {type: integer, format: int64}
                  runningSince: {type: string, format: date-time}
                  partialSince: {type: string, format: date-time}
                  exitingSince: {type: string, format: date-time}
                  lostSince: {type: string, format: date-time}
                  retryTime: {type: string, format: date-time}
                  hasAnswered: {type: boolean}
                  queuedSpares: {type: integer}
                  abandoned: {type: array, x-kubernetes-list-type: atomic, items: {type: string}}
                  roster:
                    type: object
                    properties:
                      term: {type: integer}
                      nodes: {type: integer}
                      replaced: &seats
                        type: array
                        x-kubernetes-list-type: atomic
                        items:
                          type: object
                          properties: {nodeRank: {type: integer}, member: {type: integer}}
                      spares: {type: array, x-kubernetes-list-type: atomic, items: {type: integer}}
                      former: {type: array, x-kubernetes-list-type: atomic, items: {type: integer}}
                      successors: *seats
                      code:
                        type: object
                        properties: {version: {type: string}, parts: {type: integer}, revision: {type: integer}}
                      vacatedTime: {type: string, format: date-time}
                      firstAim: {type: integer}
                      enoughSince: {type: string, format: date-time}
                      growthTime: {type: string, format: date-time}
                      growAfter: {type: string, format: date-time}
                      flaps: {type: integer}
                      increments:
                        type: array
                        x-kubernetes-list-type: atomic
                        items:
                          type: object
                          properties:
                            number: {type: integer}
                            size: {type: integer}
                            members: {type: array, x-kubernetes-list-type: atomic, items: {type: integer}}
                      coordinator: {type: integer}
                      firstAttempt: {type: integer}
                      restarts: {type: integer}
                      operatorCharges: {type: integer}
                      taken: {type: boolean}
                      nextMember: {type: integer}
                      awaited: {type: array, x-kubernetes-list-type: atomic, items: {type: integer}}
                      waitingSince: {type: string, format: date-time}
                      lastLossTime: {type: string, format: date-time}
                      lastLostAttempt: {type: integer}
                      createAfter: {type: string, format: date-time}
                      spareFailures: {type: integer}
                      addSpareAfter: {type: string, format: date-time}
                      silentMachines:
                        type: array
                        x-kubernetes-list-type: atomic
                        items:
                          type: object
                          properties: {nodeName: {type: string}, time: {type: string, format: date-time}}
