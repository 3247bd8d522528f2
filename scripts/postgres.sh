#!/usr/bin/env bash
# A throwaway PostgreSQL cluster on a free loopback port.
#
#   url=$(scripts/postgres.sh start [NAME=VALUE ...])   with any server settings
#   scripts/postgres.sh restart "$url"                  drops every connection, keeps the data
#   scripts/postgres.sh stop "$url"                     deletes the cluster
#
# It needs the server's programs (Debian: postgresql). PG_BIN names their folder if it is unusual.
set -euo pipefail

fail() {
    echo "postgres.sh: $*" >&2
    exit 1
}

# Debian keeps the server's programs off the PATH.
debian_bin=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -1)
pg_ctl=$(PATH=${PG_BIN:-$PATH:$debian_bin} command -v pg_ctl) ||
    fail "cannot find pg_ctl: install the PostgreSQL server, or set PG_BIN to its bin folder"

# PostgreSQL refuses to run as root.
pg() {
    local as_owner=()
    ((EUID != 0)) || as_owner=(runuser -u nobody --)
    (cd "$dir" && "${as_owner[@]}" "$pg_ctl" --pgdata data --silent "$@") >&2
}

# The port names the folder, so a URL is enough to find its cluster.
use_port() {
    port=$1
    dir=/tmp/collapse-postgres-$port
}

use_url() {
    [[ ${1-} =~ @127\.0\.0\.1:([0-9]+)/ ]] || fail "expected the URL that \`start\` printed"
    use_port "${BASH_REMATCH[1]}"
    [[ -d $dir ]] || fail "no cluster was started on port $port"
}

# Below the ephemeral range, so that no client takes the port during a restart.
claim_port() {
    for _ in {1..20}; do
        use_port $((20000 + RANDOM % 10000))
        if mkdir -m 700 "$dir" 2>/dev/null; then return; fi
    done
    fail "cannot make a folder in /tmp"
}

start() {
    local password
    password=$(od -An -N12 -tx1 /dev/urandom | tr -d ' \n')
    # Only binding shows that a port is free, so try a few.
    for attempt in 1 2 3; do
        claim_port
        trap stop EXIT
        echo "$password" >"$dir/password"
        ((EUID != 0)) || chown -R nobody "$dir"
        pg initdb -o '--username=postgres --auth=password --pwfile=password --no-sync --no-locale -E UTF8'
        printf '%s\n' "port=$port" "listen_addresses='127.0.0.1'" "unix_socket_directories=''" \
            fsync=off "$@" >>"$dir/data/postgresql.conf"
        if pg start --log log; then
            trap - EXIT
            echo "postgres://postgres:$password@127.0.0.1:$port/postgres"
            return
        fi
        ((attempt < 3)) || fail "the server did not start: $(cat "$dir/log")"
        stop
    done
}

stop() {
    if pg status 2>/dev/null; then pg stop --mode immediate; fi
    rm -rf "$dir"
}

case ${1-} in
start) start "${@:2}" ;;
restart) use_url "${2-}"; pg restart --mode fast --log log ;;
stop) use_url "${2-}"; stop ;;
*) fail "usage: postgres.sh start [NAME=VALUE ...] | restart URL | stop URL" ;;
esac
