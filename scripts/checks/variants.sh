# scripts/gpu-check's checks of Carbon and GenoLeWM. The tests hold the CPU to the originals.

# The scores alone, since the other columns would swamp them.
scores_of() { timed "$@" --format tsv | awk -F '\t' 'NR > 1 { print $NF }'; }

# same_scores PRECISION BOUND OPTIONS...
same_scores() {
    quietly scores_of "${rt[@]}" score "${@:3}" --precision "$1" >"$out/found" &&
        scores_of "${rt[@]}" score "${@:3}" --backend cpu --device 0 >"$out/expected" &&
        is_within "$2"
}

check_variants() {
    local tiny=tests/data/genolewm-tiny carbon=tests/data/carbon-tiny/tied work=$out/variants
    local files=(--vcf "$tiny/variants.vcf" --fasta "$work/tiny.fa" --window-size 94)
    mkdir -p "$work" && cp "$tiny/genome.fasta" "$work/tiny.fa"
    check variants.surprise same_scores f32 1e-4 "${files[@]}" --method surprise --model "$tiny" \
        --carbon "$carbon"
    check variants.likelihood same_scores f32 1e-4 "${files[@]}" --method likelihood --model "$carbon"
    if $is_real; then
        awk 'BEGIN { print ">1"; for (i = 1; i <= 13000; i++)
                         printf "%s", i == 6500 ? "A" : substr("ACGT", 1 + int(4 * rand()), 1) }' >"$work/long.fa"
        files=(--model random:genolewm --fasta "$work/long.fa" --variant 1:6500:A:C,G,ATT)
        check full_size.displacement same_scores bf16 3e-2 "${files[@]}"
        check full_size.surprise same_scores f32 1e-4 "${files[@]}" --method surprise
        measure score score --precision bf16
    fi
    rm -r "$work"
}
