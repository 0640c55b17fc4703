# scripts/gpu-check's part that times the CPU backend, since a GPU's node often has many cores.

# on_threads NAME COUNT JOB... also gives the gain over one thread.
on_threads() {
    local name=$1.threads_$2 warmups=0
    time_task "$name" "${@:3}" --threads "$2" || return
    (($2 > 1)) || one_thread_rate=$(rate_in "$work/figures")
    [[ $one_thread_rate ]] || return 0
    local gain=$(rate_in "$work/figures" | awk -v alone="$one_thread_rate" '{ printf "%.3g", $1 / alone }')
    add_benchmark "$name" "\"threads\": $2, \"speedup\": $gain, ${figures[$name]}"
    printf '%.4g a second, %s times one thread\n' "$(rate_in "$work/figures")" "$gain"
}

# scale NAME JOB...: one thread and the most come first.
scale() {
    local count one_thread_rate=
    for count in 1 16 8 4 2; do
        if ((count <= $(nproc))); then
            check "$1.threads_$count" on_threads "$1" "$count" "${@:2}"
        else
            skip "$1.threads_$count" "this machine has $(nproc) cores"
        fi
    done
}

same_bytes() {
    local job=("${rt[@]}" generate --model "$model" --seed 1 -n 16 --length 20)
    timed "${job[@]}" --threads 16 >"$work/found" && timed "${job[@]}" --threads 1 >"$work/expected" &&
        [[ $(<"$work/found") == "$(<"$work/expected")" ]]
}

part_threads() {
    local limit=150
    check same_bytes same_bytes
    scale generate generate --model "$model" --batch 128 --precision bf16
    random_proteins 12 >"$scratch/proteins.fasta"
    scale embed embed "$scratch/proteins.fasta"
    scale train.vae train --conf conf/train/supercon.ini --forcing 1 --steps 8
    scale fold fold -n 32
    scale score score --model random:carbon-500m --precision bf16
}
