# shellcheck shell=bash
# Sourced by every script: where the checkout and the installed tools are.
repo=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=${RANKWISE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rankwise}
# shellcheck disable=SC2034 # used by the scripts that source this file
{
  build=${RANKWISE_BUILD_DIR:-$repo/build}
  conda_prefix=$cache/conda
  aws_prefix=$cache/aws
  unpacked=$cache/debian
}

say() { echo "$(basename "$0"): $*" >&2; }
die() { say "$@"; exit 1; }
