# shellcheck shell=bash disable=SC2154 # scripts/cluster sets the variables
# A node: containerd and a kubelet in namespaces of their own, inside the sealed ones.

node_address() { echo "$lan.$((10 + ${1#node-}))"; }
pod_subnet() { echo "$pods.${1#node-}.0/24"; }

start_node() {
  local home=$dir/nodes/$1
  mkdir -p "$home"
  [ -e "$home/kubelet.conf" ] || kubeadm_phase kubeconfig kubelet --kubeconfig-dir "$home" --node-name "$1"
  ip link delete "$1" 2>/dev/null || true # left from before a kill
  setsid unshare --net --mount --uts --ipc --pid --fork --kill-child --mount-proc "$self" _call enter_node "$1" \
    </dev/null >>"$dir/log/$1-init.log" 2>&1 &
  echo $! >"$home/pid"
  await "network namespace" test ! "/proc/$!/ns/net" -ef /proc/self/ns/net
  ip link add "$1" master lan up type veth peer name eth0 address "02:00:00:00:01:0${1#node-}" netns $!
  ip route replace "$(pod_subnet "$1")" via "$(node_address "$1")"
}

await_node() {
  await "$1" kubectl wait --for=condition=Ready "node/$1" --timeout=5s
  # Advertised only, so that GPU limits are scheduled and counted; no device stands behind them.
  kubectl patch node "$1" --subresource=status --type=merge \
    -p '{"status":{"capacity":{"nvidia.com/gpu":"8"},"allocatable":{"nvidia.com/gpu":"8"}}}' >/dev/null
}

kill_node() {
  cut_node "$1" # a machine that loses power closes no connection
  kill -KILL "$(cat "$dir/nodes/$1/pid")"
  remove_cgroups "$1"
}
restart_kubelet() { # unless the node is off; its pods go on
  local first
  first=$(pgrep -P "$(cat "$dir/nodes/$1/pid" 2>/dev/null)" 2>/dev/null) || return 0
  nsenter --target "$first" --mount --pid "$self" _call kill_program kubelet
}
cut_node() { ip link set "$1" nomaster; }
node_iptables() { nsenter --target "$(cat "$dir/nodes/$1/pid")" --net iptables "${@:2}"; }
deafen_node() {
  node_iptables "$1" --insert INPUT --in-interface eth0 --jump DROP
  node_iptables "$1" --insert FORWARD --in-interface eth0 --jump DROP
}
delay_node() { # through a wire in user space, since not every kernel has netem
  local tap
  if ! ip link show "$1-slow" >/dev/null 2>&1; then
    ip link add "$1-slow" up type bridge
    for tap in "$1-near" "$1-far"; do ip tuntap add "$tap" mode tap; done
    ip link set "$1-near" up master "$1-slow"
    ip link set "$1-far" up master lan
    vde_switch --daemon --hub --tap "$1-near" --sock "/run/$1-wire"
    # shellcheck disable=SC2016 # for the inner shell
    setsid -f sh -c 'sleep infinity | wirefilter -v "/run/$0-wire:tap://$0-far" -d 60+40' "$1"
  fi </dev/null >>"$dir/log/$1-wire.log" 2>&1
  ip link set "$1" master "$1-slow"
}
heal_node() {
  local chain
  ip link set "$1" master lan
  for chain in INPUT FORWARD; do
    node_iptables "$1" --delete $chain --in-interface eth0 --jump DROP 2>/dev/null || true # unless it was deaf
  done
}

enter_node() {
  join_cgroups "$1"
  exec unshare --cgroup "$self" _call run_node "$1"
}

run_node() {
  [ $$ = 1 ] || die "a node runs only inside the namespaces that start_node makes"
  node=$1
  home=$dir/nodes/$node
  remount_cgroups
  isolate_node
  write_containerd_config
  write_kubelet_config
  start containerd --config "$home/containerd.toml"
  await containerd node_ctr "$node" version
  load_small_images "$node"
  keep_running kubelet --config "$home/kubelet.yaml" --kubeconfig "$home/kubelet.conf" --root-dir "$home/kubelet" \
    --cert-dir "$home/pki" --node-ip "$(node_address "$node")"
  idle
}

isolate_node() {
  local folder setting copy
  hostname "$node"
  ip link set lo up
  await eth0 ip addr add "$(node_address "$node")/24" dev eth0
  ip link set eth0 up
  ip route add default via "$api"
  for folder in /run /var/log /var/lib/cni /var/lib/kubelet; do
    mkdir -p $folder
    mount -t tmpfs tmpfs $folder
  done
  mkdir /run/shared && mount --bind "$dir/disk" /run/shared
  # The kubelet rewrites these machine-wide settings; hand it private copies instead.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    copy=/run/sysctl-$(basename "${setting%=*}")
    echo "${setting#*=}" >"$copy"
    mount --bind "$copy" "/proc/sys/${setting%=*}"
  done
  mount --make-rshared /
}

write_containerd_config() {
  mkdir -p "$home/cni"
  cat >"$home/cni/10-bridge.conflist" <<END
{"cniVersion": "1.0.0", "name": "rankwise", "plugins": [
  {"type": "bridge", "bridge": "cni0", "isGateway": true, "hairpinMode": true,
   "ipam": {"type": "host-local", "subnet": "$(pod_subnet "$node")", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
  # Made here with a fixed hardware address; the plugin's own would change as pods come and go.
  ip link add cni0 address "02:00:00:00:02:0${node#node-}" up type bridge
  cat >"$home/containerd.toml" <<END
version = 2
root = "$home/containerd"
grpc = { address = "$home/containerd.sock" }
[plugins."io.containerd.internal.v1.opt"]
  path = "$home/opt"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "testbed.local/pause:1"
  restrict_oom_score_adj = true
  disable_apparmor = true
  disable_hugetlb_controller = true
  cni = { bin_dir = "$unpacked/usr/lib/cni", conf_dir = "$home/cni" }
END
}

write_kubelet_config() {
  cat >"$home/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$home/containerd.sock
authentication: {x509: {clientCAFile: $dir/pki/ca.crt}}
authorization: {mode: AlwaysAllow}
clusterDNS: [$api]
clusterDomain: cluster.local
resolvConf: ""
volumePluginDir: $dir/volume-plugins
nodeLeaseDurationSeconds: 12 # renewed every 3 s, so that tests can notice a dead node quickly
failSwapOn: false
oomScoreAdj: 0
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: 0%, imagefs.available: 0%}
END
}
