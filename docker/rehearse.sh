#!/usr/bin/env bash
# Builds the image, runs docker-compose.yml to its end, checks the result, and removes the
# containers and volumes that it made. Arguments go to the engine's `build`.
#
#   docker/rehearse.sh
#   ENGINE=podman COMPOSE=docker-compose docker/rehearse.sh --format docker
set -euo pipefail
cd "$(dirname "$0")/.."

engine=${ENGINE:-docker}
residents=(server site-1 site-2 site-3)
compose() { ${COMPOSE:-$engine compose} --project-name "tailflower-rehearsal-$$" "$@"; }
container() { compose ps --all --quiet "$1"; }
fail() { compose logs --tail 40; echo "error: $1" >&2; exit 1; }

$engine build --file docker/Dockerfile --tag localhost/tailflower "$@" .
scratch=$(mktemp -d)
trap 'compose down --volumes; rm -rf "$scratch"' EXIT
compose up --detach --no-build || fail "the containers did not start."

server=$(container server)
for ((tries = 0; ; tries++)); do
    $engine exec "$server" tailflower status /out --check 2>/dev/null && break
    ((tries < 120)) || fail "the server was never seen healthy."
    sleep 0.5
done
[ "$($engine exec "$server" id -u)" != 0 ] || fail "the server runs as root."

for service in "${residents[@]}"; do
    status=$(timeout 900 $engine wait "$(container "$service")") || fail "$service did not end."
    [ "$status" = 0 ] || fail "$service ended with status $status."
    mkdir "$scratch/$service"
    $engine cp "$(container "$service"):/out/." "$scratch/$service"
done

grep -q '"status": "finished"' "$scratch/server/summary.json" || fail "the run is not finished."
for site in "${residents[@]:1}"; do
    cmp "$scratch/server/model.safetensors" "$scratch/$site"/*/model.safetensors ||
        fail "$site does not hold the final model."
    test -s "$scratch/$site"/*/personal.safetensors || fail "$site has no personal model."
done
compose logs --no-log-prefix --tail 16 server
echo "The server and its three sites ran to the end, and each site holds the final model."
