# shellcheck shell=bash
# Sourced by the benchmarks: sets LAGGARD and the scratch folder `work`, and checks targets.
# shellcheck disable=SC2034

if [ -z "${LAGGARD:-}" ]; then
    cargo build --quiet --release -p laggard
    LAGGARD=${CARGO_TARGET_DIR:-target}/release/laggard
fi
LAGGARD=$(realpath "$LAGGARD")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

missed=0
# target WHAT NUMERATOR DENOMINATOR LIMIT
target() {
    awk -v what="$1" -v a="$2" -v b="$3" -v limit="$4" 'BEGIN {
        printf "%-44s %6.2f    at most %s%s\n", what, a / b, limit, (a / b > limit ? ": MISSED" : "")
        exit (a / b > limit)
    }' || missed=1
}

# milliseconds COMMAND...
milliseconds() {
    local start=${EPOCHREALTIME/[.,]/}
    "$@" &> /dev/null
    echo $(((${EPOCHREALTIME/[.,]/} - start) / 1000))
}

# The ticks of all cores so far, and those that a hypervisor took.
ticks() { awk 'NR == 1 { for (i = 2; i <= 9; i++) all += $i; print all, $9 }' /proc/stat; }
# is_disturbed TICKS: whether it took over 3% of the time since.
is_disturbed() { awk '{ exit $4 - $2 <= 0.03 * ($3 - $1) }' <<< "$1 $(ticks)"; }

# instructions OBJECT FILE...: those in the objects that match, from callgrind's files with strings
# in full. The line after `calls=` has the callee's cost, which its own lines have too.
instructions() {
    awk -v pattern="$1" '/^ob=/ { object = $0 } /^calls=/ { getline; next }
        /^[-+*0-9]/ && object ~ pattern { sum += $2 } END { printf "%.0f", sum }' "${@:2}"
}
