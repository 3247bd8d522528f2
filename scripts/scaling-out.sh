#!/usr/bin/env bash
# Runs three replicas of the `service` example behind nginx, on one PostgreSQL, all on loopback, and
# counts what reaches the database under each way of routing. See docs/scaling-out.md.
#
#   scripts/scaling-out.sh [--trace FILE] [--clients N] [--max-seconds N]
#
# QUERY_MS adds that many milliseconds to each query. PORT is nginx's port (8080 by default).
# It needs nginx, PostgreSQL and psql (Debian: nginx-light postgresql).
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
programs=${CARGO_TARGET_DIR:-$root/target}/release/examples
load_flags=("$@")
port=${PORT:-8080}
query_ms=${QUERY_MS:-0}
PATH=$PATH:/usr/sbin

fail() {
    echo "scaling-out.sh: $*" >&2
    exit 1
}

sql() {
    psql "$database" --no-psqlrc --quiet --no-align --tuples-only --field-separator ' ' \
        --set ON_ERROR_STOP=1 "$@"
}

# await PID LOG COMMAND...: until the command succeeds, unless the process ends first.
await() {
    local deadline=$((SECONDS + 60))
    until "${@:3}"; do
        if ! kill -0 "$1" 2>/dev/null || ((SECONDS > deadline)); then
            fail "gave up waiting for \`${*:3}\`: $(cat "$2")"
        fi
        sleep 0.05
    done
}

stop_jobs() {
    local running
    running=$(jobs -pr)
    # shellcheck disable=SC2086 # one word for each process
    [[ -z $running ]] || kill $running 2>/dev/null || true
    wait
}

clean_up() {
    stop_jobs
    [[ -z ${database-} ]] || "$root/scripts/postgres.sh" stop "$database"
    rm -rf "$work"
}

# Sets $replica to its process id and $address to where it listens.
start_replica() {
    local log
    log=$(mktemp "$work/replica.XXXX")
    "$programs/service" --port 0 --database-url "$database" "$@" &>"$log" &
    replica=$!
    await "$replica" "$log" grep -q 'listening on' "$log"
    address=$(sed -n 's|.*listening on http://||p' "$log")
}

# Three replicas behind the shipped configuration, with only its ports and its routing changed.
start_cluster() {
    local routing=$1 edits=(-e "s/127.0.0.1:8080;/127.0.0.1:$port;/;t")
    for shipped_port in 8081 8082 8083; do
        start_replica "${@:2}"
        edits+=(-e "s/127.0.0.1:$shipped_port;/$address;/")
    done
    [[ $routing == hash ]] || edits+=(-e '/^ *hash /d')
    sed "${edits[@]}" "$root/examples/scaling-out/nginx.conf" >"$work/nginx.conf"
    nginx -p "$work" -e stderr -c "$work/nginx.conf" &>"$work/nginx.log" &
    await $! "$work/nginx.log" test -s "$work/nginx.pid"
}

# The server's own count, which includes fallbacks and outlives a killed replica.
queries_and_keys() {
    sql -c "SELECT coalesce(sum(calls), 0), coalesce(sum(rows), 0) FROM pg_stat_statements
            WHERE query LIKE 'SELECT id, name, price_cents FROM products%'"
}

is_under_load() {
    [[ $(queries_and_keys) != '0 0' ]]
}

measure() {
    local routing=$1 sharing=$2 killed=$3 flags=() load requests rate
    [[ $sharing == no ]] || flags=(--share-in-flight)
    start_cluster "$routing" "${flags[@]}"
    sql -c 'SELECT pg_stat_statements_reset()' >/dev/null

    "$programs/load" --port "$port" "${load_flags[@]}" &>"$work/load.log" &
    load=$!
    if [[ $killed == yes ]]; then
        await $load "$work/load.log" is_under_load
        kill -0 $load 2>/dev/null || fail "the load ended before the kill: use a longer trace"
        disown "$replica"
        kill -KILL "$replica"
    fi
    wait $load || fail "$(cat "$work/load.log")"
    read -r requests _ rate _ <"$work/load.log"

    queries_and_keys | awk -v requests="$requests" -v rate="$rate" \
        -v row="| $routing | $sharing | $killed" \
        '{ printf "%s | %.4f | %.3f | %d |\n", row, $1 / requests, $2 / requests, rate }'
    stop_jobs
}

for program in nginx psql; do
    command -v $program >/dev/null || fail "cannot find $program"
done
[[ $query_ms =~ ^[0-9]+$ ]] || fail "QUERY_MS must be a whole number"
[[ $port =~ ^[0-9]+$ ]] || fail "PORT must be a whole number"
cargo build --manifest-path "$root/Cargo.toml" --release --example service --example load
# nginx holds two sockets for each client.
ulimit -n 4096

work=$(mktemp -d)
trap clean_up EXIT
database=$("$root/scripts/postgres.sh" start shared_preload_libraries=pg_stat_statements)
sql -c 'CREATE EXTENSION pg_stat_statements'

if ((query_ms > 0)); then
    # One replica seeds the table. A view that sleeps once in each query then takes its name.
    start_replica
    stop_jobs
    sql -c "SET search_path = collapse_service;
            ALTER TABLE products RENAME TO stored_products;
            CREATE VIEW products AS
                SELECT * FROM stored_products WHERE (SELECT pg_sleep($query_ms / 1000.0) IS NOT NULL)"
fi

echo '| Routing | Shares in flight | Replica killed | Queries/request | Keys/request | Requests/s |'
echo '|---|---|---|--:|--:|--:|'
for killed in no yes; do
    for sharing in no yes; do
        for routing in 'round robin' hash; do
            measure "$routing" $sharing $killed
        done
    done
done
