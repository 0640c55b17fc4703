# Made-up inputs for scripts/gpu-check, each on standard output and the same every time.

# sequences LETTERS COUNT SHORTEST LONGEST is FASTA whose lengths are spread evenly.
sequences() {
    awk -v letters="$1" -v count="$2" -v least="$3" -v most="$4" 'BEGIN {
        srand(1)
        for (i = 1; i <= count; i++) {
            print ">s" i
            for (n = least + i * 587 % (most - least + 1); n--;)
                printf "%s", substr(letters, 1 + int(length(letters) * rand()), 1)
            print ""
        } }'
}

random_proteins() { sequences ACDEFGHIKLMNPQRSTVWY "$1" 50 1000; }

# variants FASTA COUNT [INSERTED] is a VCF of SNVs, or of insertions, far enough into the file's one
# record for whole windows.
variants() {
    awk -v count="$2" -v inserted="${3-}" 'NR == 2 {
        print "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO"
        for (at = 6500; count--; at += 10) {
            own = substr($0, at, 1)
            print "s1\t" at "\t.\t" own "\t" (inserted ? own inserted : own == "A" ? "C" : "A") "\t.\t.\t."
        } }' "$1"
}

# formulas COUNT is a table of cuprates, in the VAE's own spelling, which its peer needs.
formulas() {
    awk -v count="$1" 'BEGIN {
        srand(1)
        split("La Y Nd Bi Tl Hg Sm Gd", first); split("Ba Sr Ca Ce", second); split("1 3 7 9 11 13 17 19", shares)
        print "formula\ttc"
        for (i = 0; i < count; i++) {
            share = shares[1 + int(i / 32) % 8]
            printf "%s(%d/20)%s(%d/20)Cu%dO%d\t%d\n", first[1 + i % 8], 40 - share, second[1 + int(i / 8) % 4],
                share, 2 + i % 3, 4 + i % 5, 1 + int(120 * rand())
        } }'
}

# helices COUNT RESIDUES is a table of labels: strands of A-form RNA, each shaken a little.
helices() {
    awk -v count="$1" -v residues="$2" 'BEGIN {
        srand(1)
        print "ID,resname,resid,x_1,y_1,z_1"
        while (count--)
            for (at = 1; at <= residues; at++) {
                radius = 8.7 + 2 * rand()
                printf "h%d_%d,%s,%d,%.3f,%.3f,%.3f\n", count, at, substr("ACGU", 1 + int(4 * rand()), 1), at,
                    radius * cos(0.571 * at), radius * sin(0.571 * at), 2.81 * at
            } }'
}
