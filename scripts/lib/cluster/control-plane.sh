# shellcheck shell=bash disable=SC2154 # scripts/cluster sets the variables
# What runs in the sealed namespace itself: the nodes' network, the control plane and DNS.

start_network() {
  hostname control-plane
  mount -t tmpfs tmpfs /run
  ip link set lo up
  # A fixed hardware address, or the bridge would change its own whenever a node comes or goes.
  ip link add lan address 02:00:00:00:00:01 type bridge
  ip addr add "$api/24" dev lan
  ip link set lan up
  ip route add default dev lan
  echo 1 >/proc/sys/net/ipv4/ip_forward # like all of net/, private to this namespace
  # There is no kube-proxy. The one cluster IP that pods need is the API server's.
  iptables -t nat -A PREROUTING -d 10.96.0.1 -p tcp --dport 443 -j DNAT --to-destination "$api:6443"
}

kubeadm_phase() {
  kubeadm init phase "$@" --cert-dir "$dir/pki" --apiserver-advertise-address "$api" \
    --kubernetes-version "$(kubeadm version -o short)" >>"$dir/log/kubeadm.log" 2>&1
}

keep_running() { # keep_running PROGRAM ARGS...
  while :; do
    start "$@"
    echo $! >"/run/$1.pid"
    wait $! || sleep 1
  done &
}

kill_program() { # one of keep_running's, which starts it again
  local pid
  pid=$(cat "/run/$1.pid")
  kill -KILL "$pid" 2>/dev/null || true # it may be between two runs
  await "end of $1" test ! -e "/proc/$pid"
}

start_api_server() {
  local pki=$dir/pki
  # WatchList needs progress requests, which etcd 3.4.23 lacks.
  keep_running kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$api" \
    --service-cluster-ip-range 10.96.0.0/12 --authorization-mode Node,RBAC --allow-privileged \
    --feature-gates WatchList=false --enable-admission-plugins OwnerReferencesPermissionEnforcement \
    --client-ca-file "$pki/ca.crt" --tls-cert-file "$pki/apiserver.crt" --tls-private-key-file "$pki/apiserver.key" \
    --kubelet-client-certificate "$pki/apiserver-kubelet-client.crt" \
    --kubelet-client-key "$pki/apiserver-kubelet-client.key" --kubelet-preferred-address-types InternalIP \
    --service-account-issuer https://kubernetes.default.svc \
    --service-account-key-file "$pki/sa.pub" --service-account-signing-key-file "$pki/sa.key"
}

await_api_server() { await "API server" kubectl get --raw /readyz; }

restart_api() {
  local program home
  kill_program kube-apiserver
  await_api_server
  # After a few outages their watches back off for over a minute, in which no pod starts.
  for program in kube-controller-manager kube-scheduler; do
    [ ! -e "/run/$program.pid" ] || kill_program "$program"
  done
  for home in "$dir"/nodes/*; do restart_kubelet "${home##*/}"; done
}

start_control_plane() {
  local flags
  start etcd --data-dir /run/etcd --unsafe-no-fsync --listen-client-urls http://127.0.0.1:2379 \
    --advertise-client-urls http://127.0.0.1:2379 --listen-peer-urls http://127.0.0.1:2380
  kubeadm_phase certs all --apiserver-cert-extra-sans 127.0.0.1,localhost,::1
  kubeadm_phase kubeconfig super-admin --kubeconfig-dir "$dir"
  mv "$dir/super-admin.conf" "$KUBECONFIG"
  start_api_server
  await_api_server
  read -ra flags <<<"${RANKWISE_CLUSTER_CONTROLLER_FLAGS:-}"
  keep_running kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 \
    --service-account-private-key-file "$dir/pki/sa.key" --root-ca-file "$dir/pki/ca.crt" \
    --flex-volume-plugin-dir "$dir/volume-plugins" "${flags[@]}"
}

start_scheduler_and_dns() {
  # As kubeadm sets it up. RANKWISE_CLUSTER_DNS='cache 30' also caches "no such name".
  cat >"$dir/Corefile" <<END
.:53 {
  bind $api
  kubernetes cluster.local in-addr.arpa {
    kubeconfig $KUBECONFIG $(kubectl config current-context)
    pods insecure
    ttl 30
  }
  ${RANKWISE_CLUSTER_DNS:-}
}
END
  keep_running kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
  start coredns -conf "$dir/Corefile"
}
