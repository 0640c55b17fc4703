# scripts/gpu-check's benchmarks and peers. A stand-in for a GPU runs them, and gives no figure.

# By a benchmark's name within this part: its members, and its peer's rate
declare -A figures peers
# By a peer's command, so that it runs once in all the parts
declare -A peer_rates

# Writes the benchmark's line anew.
note_benchmark() {
    local start="{\"name\": \"$backend.$1\", " file=$logs/$part.benchmarks
    touch "$file"
    {
        grep -vF "$start" "$file"
        echo "$start\"part\": \"$part\", ${figures[$1]}, \"peer_records_per_second\": ${peers[$1]-null}}"
    } >"$work/benchmarks"
    mv "$work/benchmarks" "$file"
}

# add_benchmark NAME MEMBERS
add_benchmark() {
    $is_real || return 0
    figures[$1]=$(tr -d '\n' <<<"$2" | tr -s ' ')
    note_benchmark "$1"
}

# add_peer 'NAME...' RATE
add_peer() {
    local name
    for name in $1; do
        peers[$name]=$2
        [[ ! ${figures[$name]-} ]] || note_benchmark "$name"
    done
}

rate_in() { awk '$1 == "\"records_per_second\":" { printf "%.6g\n", $2; exit }' "$1"; }

# run_bench JOB... takes one sample, for want of time.
run_bench() {
    quietly timed "${rt[@]}" bench "$@" --runs 1 --warmup-runs "${warmups-$(sized 1 0)}" --json >"$work/figures"
    local status=$?
    grep -q 'of memory, but\|would take' "$work/messages" && return "$SKIPPED"
    ((status == 0)) || return $status
    grep -q '"expansions": 0' "$work/figures" || ! echo "a composite op ran as primitives" || return
    ! $is_real || printf '%.4g a second\n' "$(rate_in "$work/figures")"
}

# time_task NAME JOB... keeps its figure even if a kernel stood in.
time_task() {
    run_bench "${@:2}"
    local status=$?
    ! $has_run || add_benchmark "$1" "\"rt\": $(<"$work/figures")"
    return $status
}

measure() { check "$1" time_task "$@"; }

# time_peer 'NAME...' SCRIPT ARGUMENT...
time_peer() {
    local command=${*:2}
    if [[ ! ${peer_rates[$command]-} ]]; then
        [[ ${has_pytorch-} ]] || timed python3 -c 'import torch; assert torch.cuda.is_available()' || {
            (($? != OUT_OF_TIME)) || return "$OUT_OF_TIME"
            echo "there is no PyTorch with CUDA"
            return "$SKIPPED"
        }
        has_pytorch=true
        limit=200 timed env "PYTHONPATH=tests/reference${PYTHONPATH:+:$PYTHONPATH}" \
            python3 -B "${@:2}" "$(nproc)" "cuda:$device" >"$work/peer" || return
        peer_rates[$command]=$(awk 'END { print $1 + 0 }' "$work/peer")
    fi
    add_peer "$1" "${peer_rates[$command]}"
}

# time_on_cuda NAME JOB... is Vulkan's peer.
time_on_cuda() {
    use cuda
    run_bench "${@:2}"
    local status=$?
    use vulkan
    ! $has_run || add_peer "$1" "$(rate_in "$work/figures")"
    return $status
}

# check_peer NAME COMMAND...: a peer's failure is not rt's.
check_peer() {
    local own=$(device_of "$backend") cuda=$(device_of cuda)
    if ! $is_real; then
        skip "peer.$1" "there is no real GPU"
    elif [[ ${own%% (*} != "${cuda%% (*}" ]]; then
        skip "peer.$1" "the peer needs CUDA, whose device $device is not this card"
    else
        check "peer.$1" "${@:2}"
    fi
}

# compare_with NAME 'BENCHMARK...' SCRIPT ARGUMENT...
compare_with() { check_peer "$1" time_peer "${@:2}"; }
