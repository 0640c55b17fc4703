#include "reads.h"

#include "driver/spool.h"

#include <inttypes.h>
#include <math.h>

#define NAME "synthetic_cfdna_%08" PRIu64

bool format_for(const char *path, read_format *format) {
    static const char *const foreign[] = {".csv",  ".bam", ".sam", ".cram", ".json",
                                          ".xlsx", ".zst", ".bz2", ".xz",   ".zip"};
    const bool is_fasta = spool_has_suffix(path, ".fa") || spool_has_suffix(path, ".fasta") ||
                          spool_has_suffix(path, ".fna");
    *format = is_fasta ? FORMAT_FASTA : spool_has_suffix(path, ".tsv") ? FORMAT_TSV : FORMAT_FASTQ;
    for (size_t i = 0; i < sizeof foreign / sizeof foreign[0]; i++) {
        if (spool_has_suffix(path, foreign[i])) {
            return false;
        }
    }
    return true;
}

const char *format_header(read_format format) {
    return format == FORMAT_TSV ? "id\torigin\tlength\ttarget_length\tgc\ttarget_gc\tff\tsequence\n"
                                : NULL;
}

static void print_condition(double value, buffer *text) {
    if (isnan(value)) {
        buffer_print(text, "NA\t");
    } else {
        buffer_print(text, "%.9g\t", value);
    }
}

static void print_truth(const record *finished, buffer *text) {
    static const char *const origins[] = {
        [ORIGIN_NONE] = "NA", [ORIGIN_MATERNAL] = "maternal", [ORIGIN_FETAL] = "fetal"};
    const fragment *read = finished->data;
    int32_t strong = 0;
    for (int32_t i = 0; i < read->size; i++) {
        strong += read->bases[i] == 'G' || read->bases[i] == 'C';
    }
    buffer_print(text, NAME "\t%s\t%d\t%" PRId64 "\t%.9g\t", finished->index, origins[read->source],
                 read->size, read->given.length, read->size > 0 ? (double)strong / read->size : 0);
    print_condition(read->given.gc, text);
    print_condition(read->given.ff, text);
}

void format_read(read_format format, int32_t quality, const record *finished, buffer *text) {
    const fragment *read = finished->data;
    if (format == FORMAT_TSV) {
        print_truth(finished, text);
    } else {
        buffer_print(text, "%c" NAME "\n", format == FORMAT_FASTQ ? '@' : '>', finished->index);
    }
    buffer_add(text, read->bases, (size_t)read->size);
    if (format == FORMAT_FASTQ) {
        buffer_add(text, "\n+\n", 3);
        buffer_repeat(text, (char)('!' + quality), (size_t)read->size);
    }
    buffer_add(text, "\n", 1);
}
