# shellcheck shell=bash disable=SC2154 # scripts/cluster sets the variables
# Turns folders into images, with no registry or image builder.

node_ctr() { # node_ctr NODE ARG...
  ctr --address "$dir/nodes/$1/containerd.sock" --namespace k8s.io "${@:2}"
}

import_image() { node_ctr "$1" images import "$2" >/dev/null; }

load_image() { # load_image NODE NAME DIR [ENTRY POINT...]
  local target=$1 image=$2 root=$3 archive user=
  shift 3
  archive=$(mktemp -d -p "$dir")
  tar -C "$root" -cf "$archive/layer.tar" .
  # As in the Dockerfile.
  [ ! -e "$root/usr/bin/rankwise-operator" ] || user=65532:65532
  jq -n --arg user "$user" --arg layer "sha256:$(sha256sum <"$archive/layer.tar" | cut -d' ' -f1)" --arg arch "$(dpkg --print-architecture)" \
    '{architecture: $arch, os: "linux", rootfs: {type: "layers", diff_ids: [$layer]},
      config: {User: $user, Entrypoint: $ARGS.positional, Env: ["PATH=/usr/local/bin:/usr/bin:/bin"]}}' \
    --args -- "$@" >"$archive/config.json"
  jq -n --arg image "$image" '[{Config: "config.json", RepoTags: [$image], Layers: ["layer.tar"]}]' >"$archive/manifest.json"
  tar -C "$archive" -cf - . | import_image "$target" -
  rm -rf "$archive"
}

on_every_node() { # on_every_node FUNCTION ARG...
  local folder
  [ -d "$dir/nodes" ] || die "this cluster has no nodes to load an image into"
  for folder in "$dir"/nodes/*; do "$1" "$(basename "$folder")" "${@:2}"; done
}

load_small_images() { # load_small_images NODE
  local busybox=$dir/nodes/$1/busybox host=$dir/nodes/$1/host link
  mkdir -p "$busybox/bin" "$busybox/tmp" "$host/tmp"
  chmod 1777 "$busybox/tmp" "$host/tmp"
  cp "$unpacked/bin/busybox" "$busybox/bin/"
  for link in $("$busybox/bin/busybox" --list); do
    [ -e "$busybox/bin/$link" ] || ln -s busybox "$busybox/bin/$link"
  done
  for link in bin lib lib64; do ln -sfn "usr/$link" "$host/$link"; done
  load_image "$1" testbed.local/pause:1 "$busybox" /bin/sh -c 'trap exit TERM; sleep 2147483647 & wait'
  load_image "$1" testbed.local/busybox:1 "$busybox" /bin/sh
  load_image "$1" testbed.local/host:1 "$host" # empty: pods mount /usr and a Python prefix as hostPaths
}
