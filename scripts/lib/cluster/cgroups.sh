# shellcheck shell=bash disable=SC2154 # scripts/cluster sets the variables
# The cluster's cgroups, in v1 or v2: one for the control plane and one for each node.

has_cgroup_v2() { [ -e /sys/fs/cgroup/cgroup.controllers ]; }
v1_hierarchies() { awk -F: '$2 != "" {print $2}' /proc/self/cgroup; }
callers_v2_cgroup() { echo "/sys/fs/cgroup$(sed -n 's|/$||; s/^0:://p' /proc/self/cgroup)"; }
hands_down_controllers() { [ "$(grep -owE 'cpu|memory|pids' "$1/cgroup.subtree_control" | wc -l)" = 3 ]; }
hand_down_controllers() { sed -E 's/\w+/+&/g' "$1/cgroup.controllers" >"$1/cgroup.subtree_control"; }

# The caller's cgroup in each hierarchy. In v2, one that holds processes cannot give controllers to
# children, so the nearest one above that does is taken, and create_cgroups copies the limits.
cgroup_parents() {
  if ! has_cgroup_v2; then
    awk -F: '$2 != "" {sub("name=", "", $2); print "/sys/fs/cgroup/" $2 $3}' /proc/self/cgroup
    return
  fi
  local parent
  parent=$(callers_v2_cgroup)
  until hands_down_controllers "$parent"; do
    [ "$parent" != /sys/fs/cgroup ] ||
      die "a local cluster needs a cgroup with cpu, memory and pids in its cgroup.subtree_control"
    parent=$(dirname "$parent")
  done
  echo "$parent"
}

copy_callers_limits() { # copy_callers_limits CGROUP
  local limit skipped
  for limit in cpu.max memory.max pids.max; do
    skipped=$(callers_v2_cgroup)
    while [ "$skipped" != "$(dirname "$1")" ]; do
      if grep -qs '^[0-9]' "$skipped/$limit"; then cat "$skipped/$limit" >"$1/$limit" && break; fi
      skipped=$(dirname "$skipped")
    done
  done
}

make_cgroup() {
  local file
  mkdir -p "$1"
  has_cgroup_v2 && return
  for file in cpuset.cpus cpuset.mems; do
    [ ! -e "$1/$file" ] || cat "$1/../$file" >"$1/$file"
  done
}

create_cgroups() {
  local cgroup
  cgroup_parents | sed "s|\$|/$name|" >"$dir/cgroups"
  while read -r cgroup; do
    make_cgroup "$cgroup"
    if has_cgroup_v2; then
      copy_callers_limits "$cgroup"
      hand_down_controllers "$cgroup"
    fi
  done <"$dir/cgroups"
}

join_cgroups() { # join_cgroups CHILD: moves this shell
  local cgroup
  while read -r cgroup; do
    make_cgroup "$cgroup/$1"
    echo $BASHPID >"$cgroup/$1/cgroup.procs"
  done <"$dir/cgroups"
}

remove_cgroups() { # remove_cgroups [CHILD]: waits until their processes are gone
  local cgroup
  [ -e "$dir/cgroups" ] || return 0
  while read -r cgroup; do
    [ ! -d "$cgroup/${1:-}" ] || await "empty cgroup" find "$cgroup/${1:-}" -depth -type d -delete
  done <"$dir/cgroups"
}

# Inside a node's cgroup namespace: makes its own cgroup look like the root, so pods stay below it.
remount_cgroups() {
  local hierarchy
  if has_cgroup_v2; then
    umount -R /sys/fs/cgroup
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    mkdir /sys/fs/cgroup/daemons
    echo 1 >/sys/fs/cgroup/daemons/cgroup.procs
    hand_down_controllers /sys/fs/cgroup
    return
  fi
  umount -R /sys/fs/cgroup
  mount -t tmpfs tmpfs /sys/fs/cgroup
  for hierarchy in $(v1_hierarchies); do
    mkdir "/sys/fs/cgroup/${hierarchy#name=}"
    mount -t cgroup -o "${hierarchy/name=/none,name=}" cgroup "/sys/fs/cgroup/${hierarchy#name=}"
  done
}
