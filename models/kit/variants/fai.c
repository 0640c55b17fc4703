#include "variants/fai.h"

#include "rt/text.h"

#include <htslib/bgzf.h>
#include <htslib/hts.h>
#include <stdlib.h>

enum { END = -1, LONGEST_ROW = 1 << 20 };

/* The index's columns after the name */
enum { LENGTH, OFFSET, LINE_BASES, LINE_BYTES, COLUMNS };

static bool is_blank(int byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); }

static int next_after_blanks(BGZF *file) {
    int byte;
    while (is_blank(byte = bgzf_getc(file))) {
    }
    return byte;
}

static bool take_header(BGZF *file, const char *name) {
    if (next_after_blanks(file) != '>') {
        return false;
    }
    int byte = next_after_blanks(file);
    for (; *name != '\0' && byte == (unsigned char)*name; name++) {
        byte = bgzf_getc(file);
    }
    const bool is_named = *name == '\0' && is_blank(byte);
    while (is_named && byte >= 0 && byte != '\n') {
        byte = bgzf_getc(file);
    }
    return is_named;
}

/* Whether a line's last base is at `offset`. It goes on to the next line. */
static bool take_line_end(BGZF *file, int64_t offset) {
    int byte = bgzf_useek(file, offset, SEEK_SET) == 0 ? bgzf_getc(file) : END;
    if (byte <= ' ') {
        return false;
    }
    while (is_blank(byte = bgzf_getc(file)) && byte != '\n') {
    }
    return byte == '\n' || byte == END;
}

static bool take_contig(BGZF *file, char *row) {
    const char *name = strsep(&row, "\t");
    int64_t of[COLUMNS];
    for (int32_t i = 0; i < COLUMNS; i++) {
        of[i] = row != NULL ? strtoll(row, &row, 10) : -1;
        if (of[i] < 0 || of[i] > INT64_C(1) << 48) {
            return false;
        }
    }
    if (!take_header(file, name) || bgzf_utell(file) != of[OFFSET]) {
        return false;
    }
    if (of[LENGTH] == 0 || of[LINE_BASES] == 0) {
        return of[LENGTH] == 0;
    }
    const int64_t full_lines = (of[LENGTH] - 1) / of[LINE_BASES];
    if (full_lines > 0 && (!take_line_end(file, of[OFFSET] + of[LINE_BASES] - 1) ||
                           bgzf_utell(file) != of[OFFSET] + of[LINE_BYTES] ||
                           of[LINE_BYTES] > INT64_MAX / 2 / full_lines)) {
        return false;
    }
    return take_line_end(file, of[OFFSET] + full_lines * of[LINE_BYTES] +
                                   (of[LENGTH] - 1) % of[LINE_BASES]);
}

static bool take_contigs(BGZF *file, rt_text *rows) {
    rt_error ignored;
    for (char *row; rt_text_read(rows, &row, &ignored) == RT_OK;) {
        if (row == NULL) {
            return next_after_blanks(file) == END;
        }
        if (!take_contig(file, row)) {
            break;
        }
    }
    return false;
}

bool fai_fits(const char *fasta, const char *fai, const char *gzi) {
    BGZF *file = bgzf_open(fasta, "r");
    if (file == NULL) {
        return false;
    }
    rt_text *rows = NULL;
    rt_error ignored;
    const int compression = bgzf_compression(file);
    const bool fits = (compression == no_compression ||
                       (compression == bgzf && bgzf_index_load(file, gzi, NULL) == 0)) &&
                      rt_text_open(fai, LONGEST_ROW, &rows, &ignored) == RT_OK &&
                      take_contigs(file, rows);
    rt_text_close(rows);
    bgzf_close(file);
    return fits;
}
