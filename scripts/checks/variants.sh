# scripts/gpu-check's checks of Carbon and GenoLeWM. The tests hold the CPU to the originals.

tiny_variants=tests/data/genolewm-tiny

# The scores alone, since the other columns would swamp them.
scores_of() { "$@" --format tsv | awk -F '\t' 'NR > 1 { print $NF }'; }

# same_scores PRECISION BOUND OPTIONS...
same_scores() {
    local job=(score --quiet --vcf "$tiny_variants/variants.vcf" --fasta "$out/genome.fasta" "${@:3}")
    cp "$tiny_variants/genome.fasta" "$out" &&
        quietly scores_of timed "${rt[@]}" "${job[@]}" --precision "$1" >"$out/found" &&
        scores_of timed "${rt[@]}" "${job[@]}" --backend cpu --device 0 >"$out/expected" &&
        is_within "$2"
}

check_variants() {
    local carbon=tests/data/carbon-tiny/tied
    check variants.surprise same_scores f32 1e-4 --window-size 94 --method surprise \
        --model "$tiny_variants" --carbon "$carbon"
    check variants.likelihood same_scores f32 1e-4 --window-size 94 --method likelihood --model "$carbon"
    $is_real || return 0
    check full_size.displacement same_scores bf16 3e-2 --window-size 1200 --model random:carbon-500m
    check full_size.rollout matches_the_cpu f32 1e-4 rollout --model random:genolewm \
        --window-fasta <(printf '>w\nGATTACA\n') --edits 1:G:T,2:ATT:A
    measure score score --precision bf16
}
