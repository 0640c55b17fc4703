# scripts/gpu-check's checks of proteins, variants and folding. The tests hold the CPU to the originals.

# The scores alone, since the other columns would swamp them.
scores_of() { timed "$@" --format tsv | awk -F '\t' 'NR > 1 { print $NF }'; }

# same_scores PRECISION BOUND OPTIONS...
same_scores() {
    quietly scores_of "${rt[@]}" score "${@:3}" --precision "$1" >"$work/found" &&
        scores_of "${rt[@]}" score "${@:3}" --backend cpu --device 0 >"$work/expected" &&
        is_within "$2"
}

check_variants() {
    local tiny=tests/data/genolewm-tiny carbon=tests/data/carbon-tiny/tied folder=$work/variants
    local files=(--vcf "$tiny/variants.vcf" --fasta "$folder/tiny.fa" --window-size 94)
    mkdir -p "$folder" && cp "$tiny/genome.fasta" "$folder/tiny.fa"
    check variants.surprise same_scores f32 1e-4 "${files[@]}" --method surprise --model "$tiny" \
        --carbon "$carbon"
    check variants.likelihood same_scores f32 1e-4 "${files[@]}" --method likelihood --model "$carbon"
    if $is_real; then
        awk 'BEGIN { print ">1"; for (i = 1; i <= 13000; i++)
                         printf "%s", i == 6500 ? "A" : substr("ACGT", 1 + int(4 * rand()), 1) }' >"$folder/long.fa"
        files=(--model random:genolewm --fasta "$folder/long.fa" --variant 1:6500:A:C,G,ATT)
        check full_size.displacement same_scores bf16 3e-2 "${files[@]}"
        check full_size.surprise same_scores f32 1e-4 "${files[@]}" --method surprise
        measure score score --precision bf16
    fi
    rm -r "$folder"
}

# The first candidate's coordinates
points_of() { timed "$@" --format csv | awk -F , 'NR > 1 { print $4, $5, $6 }'; }

same_structure() {
    local job=(fold "$work/rna.fasta" --model random:betarho)
    awk -v count="$1" 'BEGIN { print ">rna"; while (count--) printf "%s", substr("ACGU", 1 + int(4 * rand()), 1) }' \
        >"$work/rna.fasta"
    quietly points_of "${rt[@]}" "${job[@]}" >"$work/found" &&
        points_of "${rt[@]}" "${job[@]}" --backend cpu --device 0 >"$work/expected" &&
        is_within 1e-4
}

check_rna() {
    if $is_real; then
        check fold.structure same_structure 300
        measure fold fold
    else
        check fold.structure same_structure 6
    fi
    rm -f "$work/rna.fasta"
}

# The peers come last, so that they take only the time that is left.
part_encoders() {
    local protein name
    for protein in $proteins; do
        name=${protein##*[:/]}
        measure "embed.$name" embed --model "$protein" "${few_proteins[@]}"
        [[ $protein == *-3b ]] || check "full_size.$name" matches_the_cpu bf16 3e-2 \
            embed --model "$protein" tests/data/protein-tiny/proteins.fasta
    done
    protein=${proteins%% *}
    measure "embed.${protein##*[:/]}.int8" embed --model "$protein" --precision int8 "${few_proteins[@]}"
    check_variants
    check_rna
    [[ $proteins != *random:esm2-650m* ]] ||
        compare_with embed.esm2-650m "embed.esm2-650m embed.esm2-650m.int8" bench/embed_peer.py esm2-650m
    compare_with score score bench/score_peer.py bf16
}
