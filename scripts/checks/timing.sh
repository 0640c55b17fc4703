# scripts/gpu-check's benchmarks and peers. A stand-in for a GPU runs them, and gives no figure.

declare -A figures peers

# Writes the benchmark's line anew. `figures` has its members, other than its name and its peer's.
note_benchmark() {
    local start="{\"name\": \"$backend.$1\", " file=$logs/$part.benchmarks
    touch "$file"
    { grep -vF "$start" "$file"; echo "$start${figures[$1]}, \"peer_records_per_second\": ${peers[$1]-null}}"; } >"$work/benchmarks"
    mv "$work/benchmarks" "$file"
}

# add_benchmark NAME MEMBERS
add_benchmark() {
    $is_real || return 0
    figures[$1]=$(tr -d '\n' <<<"$2" | tr -s ' ')
    note_benchmark "$1"
}

# time_task NAME JOB...: one sample, for want of time. A figure is kept even if a kernel stood in.
time_task() {
    local warmups=0
    ! $is_real || warmups=1
    quietly timed "${rt[@]}" bench "${@:2}" --runs 1 --warmup-runs "$warmups" --json --quiet >"$work/figures"
    local status=$?
    grep -q 'of memory, but\|would take' "$work/messages" && return "$SKIPPED"
    $has_run && add_benchmark "$1" "\"rt\": $(<"$work/figures")"
    ((status == 0)) || return $status
    grep -q '"expansions": 0' "$work/figures" || ! echo "a composite op ran as primitives" || return
    ! $is_real || awk '$1 == "\"records_per_second\":" && $2 + 0 > 0 { printf "%.4g a second\n", $2; exit }' "$work/figures"
}

measure() { check "$1" time_task "$@"; }

# time_peer 'NAME...' SCRIPT ARGUMENT
time_peer() {
    local name rate
    timed python3 -c 'import torch; assert torch.cuda.is_available()' ||
        { echo "there is no PyTorch with CUDA"; return "$SKIPPED"; }
    [[ $2 != */score_peer.py ]] || timed python3 -c 'import transformers' ||
        { echo "there is no transformers"; return "$SKIPPED"; }
    limit=200 timed python3 -B "${@:2}" "$(nproc)" "cuda:$device" >"$work/peer" || return
    rate=$(awk 'END { print $1 + 0 }' "$work/peer")
    for name in $1; do
        peers[$name]=$rate
        [[ ! ${figures[$name]-} ]] || note_benchmark "$name"
    done
}

# compare_with NAME 'BENCHMARK...' SCRIPT ARGUMENT: a peer's failure is not rt's.
compare_with() {
    if [[ $backend == cuda ]] && $is_real; then
        check "peer.$1" time_peer "${@:2}"
    elif [[ $backend == cuda ]]; then
        skip "peer.$1" "there is no real GPU"
    fi
}
