# shellcheck shell=bash
# Sourced after common.sh by the benchmarks of prediction: builds the workloads, and records them.

: "${work:?}"
export TESTBED_PREFIX=${TESTBED_PREFIX:-laggard-$$-}
testbed=$PWD/tests/testbed/testbed
trap '"$testbed" down; rm -rf "$work"' EXIT
for program in patterns lockstep bulk; do
    mpicc.openmpi -O2 -g -o "$work/$program" "workloads/$program.c"
done

# record NAME COMMAND...: on the testbed's first two hosts. They share the machine's CPUs, so each
# rank is given one.
record() {
    # shellcheck disable=SC2016
    "$testbed" mpirun 1 sh -c 'exec taskset -c "$OMPI_COMM_WORLD_RANK" "$@"' - \
        "$LAGGARD" record -o "$work/$1" -- "${@:2}" < /dev/null > /dev/null
}

# field NAME LAGGARD_ARGUMENT...: a number of the JSON output.
field() {
    "$LAGGARD" "${@:2}" --json | grep -o "\"$1\":[-0-9.e]*" | sed -n '1s/.*://p'
}

median() {
    sort -g | awk '{ values[NR] = $1 } END { print (values[int((NR + 1) / 2)] + values[int(NR / 2) + 1]) / 2 }'
}

# compare ESTIMATE MEASURED PERCENT: prints the error, and notes a miss.
compare() {
    # shellcheck disable=SC2034
    awk -v a="$1" -v b="$2" -v limit="$3" 'BEGIN {
        error = 100 * (a / b - 1); is_missed = error > limit || -error > limit
        printf " | %6.3f %6.3f %+6.1f%% %-6s", a, b, error, is_missed ? "MISSED" : ""
        exit is_missed
    }' || missed=1
}
