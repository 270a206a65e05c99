#!/usr/bin/env bash
# Makes this machine a host of a Ray cluster for `tenantbleed run --ray`, and stays in the foreground.
set -euo pipefail

fail() {
    echo "$1" >&2
    exit 2
}

case ${1:-} in
    head) role=(--head --port=6379 --include-dashboard=false) ;;
    ?*:[0-9]*) role=("--address=$1") ;;
    *) fail "usage: $0 head|HEAD_HOST:PORT [options of 'ray start']" ;;
esac
shift

command -v ray >/dev/null || fail "ray is not on PATH. In a clone of tenantbleed: pip install '.[ray]'"

# Whoever can reach a cluster that has no token can run code on it.
[[ -n ${RAY_AUTH_TOKEN:-} || -s ${RAY_AUTH_TOKEN_PATH:-$HOME/.ray/auth_token} ]] ||
    fail "Set RAY_AUTH_TOKEN or RAY_AUTH_TOKEN_PATH to one token for all hosts: openssl rand -hex 32"
export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 PYTHONUNBUFFERED=1

# At Ray's usual low priority, waiting for a CPU would show as the target's latency.
export RAY_worker_niceness=0

# Without this file Ray asks cloud metadata addresses where it is, even with usage statistics off.
bootstrap=$HOME/ray_bootstrap_config.yaml
[[ -e $bootstrap ]] || printf 'provider:\n  type: local\n' >"$bootstrap"

# tenantbleed keeps nothing in the object store, which would otherwise claim 30% of memory.
exec ray start "${role[@]}" --disable-usage-stats --object-store-memory=100000000 --block "$@"
