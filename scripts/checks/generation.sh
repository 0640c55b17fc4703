# scripts/gpu-check's parts that time generate. Random weights are too easy to guess, so speculation
# is held to a stated rate of acceptance.

# headline_job PRECISION BATCH READS OPTIONS...
headline_job() {
    quietly timed "${rt[@]}" --conf conf/h100.ini generate --model "$model" --seed 1 --precision "$1" \
        --batch "$2" -n "$3" -o "$work/reads.fastq.gz" "${short[@]}" "${@:4}"
}

# The first run on a card tests and times the kernels. One that stops the card is left out of the next.
choose_kernels() {
    local attempt status
    for attempt in 1 2 3 4; do
        headline_job "$1" "$2" $((3 * $2)) --acceptance 0.9
        status=$?
        grep -q 'stopped the GPU' "$work/messages" || break
    done
    return $status
}

cached_choices() { cat "$logs"/cuda-*.tsv 2>/dev/null | wc -l; }

# by_the_clock NAME PRECISION BATCH ROUNDS OPTIONS... times the whole process, with its loading and its
# output. The limit leaves time for a quarter of the target.
by_the_clock() {
    local limit=200 reads=$(($3 * $4)) choices=$(cached_choices) start=$(date +%s.%N)
    headline_job "$2" "$3" "$reads" "${@:5}"
    local status=$? end=$(date +%s.%N)
    grep -q 'of memory, but\|would take' "$work/messages" && return "$SKIPPED"
    $has_run || return $status
    grep -q "\"records\": $reads," "$work/reads.fastq.gz.rt.json" || ! echo "reads are missing" || return
    local seconds rate
    read -r seconds rate < <(awk -v a="$start" -v b="$end" -v n="$reads" 'BEGIN { printf "%.3f %.5g\n", b - a, n / (b - a) }')
    add_benchmark "$1" "\"options\": \"--precision $2 --batch $3 -n $reads ${*:5}\", \"wall_seconds\": $seconds,
        \"records_per_second\": $rate, \"h100_target\": $(target_rate "$backend.$1"),
        \"trials\": $(($(cached_choices) - choices)), \"note\": $(json_text "$(grep -m 1 warning "$work/messages")")"
    ((status != 0)) || ! $is_real || echo "$rate reads a second"
    return $status
}

clock() { check "$1" by_the_clock "$@"; }

part_headline() {
    local rounds=1 singles=2 precision names=(headline.{bf16,int8}{,.acceptance_0.8,.depth_0})
    ! $is_real || rounds=24 singles=$((most < 800 ? 2 * most : 1600))
    check kernels.bf16 choose_kernels bf16 "$most"
    clock headline.bf16 bf16 "$most" $((2 * rounds)) --acceptance 0.9
    compare_with headline "${names[*]}" bench/decode_peer.py "$most"
    check kernels.int8 choose_kernels int8 "$most"
    clock headline.int8 int8 "$most" $((4 * rounds)) --acceptance 0.9
    check kernels.batch_1 choose_kernels bf16 1
    clock headline.batch_1 bf16 1 "$singles" --acceptance 0.9
    for precision in bf16 int8; do
        clock "headline.$precision.acceptance_0.8" "$precision" "$most" "$rounds" --acceptance 0.8
    done
    for precision in bf16 int8; do
        clock "headline.$precision.depth_0" "$precision" "$most" "$rounds" --speculate 0
    done
    rm -f "$work"/reads.fastq.gz*
}

# Three rounds of reads at a batch, so that starting and draining count for little.
part_depths() {
    local batch depth precision job
    for precision in bf16 int8; do
        for depth in 0 1 2 3 5 7; do
            measure "generate.$most.$precision.depth_$depth" generate --model "$model" --batch "$most" \
                -n $((3 * most)) --precision "$precision" --speculate "$depth" --acceptance 0.9 "${short[@]}"
        done
    done
    for batch in $batches; do
        job=(generate --model "$model" --batch "$batch" -n $((3 * batch)) "${short[@]}")
        measure "generate.$batch" "${job[@]}"
        measure "generate.$batch.speculate_auto" "${job[@]}" --acceptance 0.9
    done
    measure generate.int8_cache generate --model "$model" --batch "$most" -n $((3 * most)) \
        --cache-precision int8 --acceptance 0.9 "${short[@]}"
    for batch in ${batches#"$most"}; do
        compare_with "generate.$batch" "generate.$batch generate.$batch.speculate_auto" bench/decode_peer.py "$batch"
    done
}

# Vulkan's peer is CUDA on the same card, at the same batch.
time_against_cuda() {
    local job=(generate --model "$model" --batch "$most" -n $((3 * most)) --precision bf16 --speculate 0 "${short[@]}")
    measure generate.depth_0 "${job[@]}"
    check_peer generate.depth_0 time_on_cuda generate.depth_0 "${job[@]}"
}

part_vulkan() {
    time_against_cuda
    check profile adds_up generate generate --model "$model" --seed 1 --speculate 0 -n "$most" "${short[@]}"
    check_results
}
