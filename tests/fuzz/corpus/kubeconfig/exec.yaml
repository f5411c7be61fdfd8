apiVersion: v1
kind: Config
current-context: work
contexts:
- name: work
  context: {cluster: c, user: u, namespace: team}
clusters:
- name: c
  cluster:
    server: https://api.test:6443/prefix
    certificate-authority-data: YXV0aG9yaXR5
users:
- name: u
  user:
    token: example
    exec:
      apiVersion: client.authentication.k8s.io/v1
      command: ./login
      args: [--quiet]
      env: [{name: A, value: b}]
      provideClusterInfo: true
