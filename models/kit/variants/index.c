#include "variants/index.h"

#include "atomic_file.h"
#include "formats/fasta.h"
#include "rt/guard.h"
#include "rt/text.h"

#include <errno.h>
#include <htslib/bgzf.h>
#include <htslib/hts.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Checking an index */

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

bool fai_fits(const char *path, const char *fai, const char *gzi) {
    BGZF *file = bgzf_open(path, "r");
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

/* Finding or building an index */

/* A FASTA file, and its two indexes */
enum { FASTA, FAI, GZI, FILE_COUNT };
typedef struct paths {
    char of[FILE_COUNT][PATH_MAX + 8];
} paths;

static paths paths_of(const char *start, const char *rest) {
    static const char *const suffixes[FILE_COUNT] = {"", ".fai", ".gzi"};
    paths files;
    for (int32_t i = 0; i < FILE_COUNT; i++) {
        snprintf(files.of[i], sizeof files.of[i], "%s%s%s", start, rest, suffixes[i]);
    }
    return files;
}

/* rt 0.1.0 looked for blanks in the first line of bases, and nowhere else. */
static bool starts_with_blanks(const char *name) {
    rt_error ignored;
    rt_text *text;
    if (rt_text_open(name, FASTA_LONGEST_LINE, &text, &ignored) != RT_OK) {
        return false;
    }
    char *line = "";
    while (line != NULL && (line[0] == '>' || line[0] == '\0')) {
        line = rt_text_read(text, &line, &ignored) == RT_OK ? line : NULL;
    }
    const char *blank = line != NULL ? strpbrk(line, " \t") : NULL;
    const bool has = blank != NULL && blank[strspn(blank, " \t")] != '\0';
    rt_text_close(text);
    return has;
}

/* Opening it as text refuses another format, and BGZF that is cut short. */
static rt_status inspect(const char *name, const char *path, struct stat *facts, rt_error *error) {
    if (stat(path, facts) != 0) {
        return rt_fail_opening(error, name);
    }
    if (!S_ISREG(facts->st_mode) || strcmp(name, "-") == 0) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: the reference must be a regular file", name);
    }
    rt_text *text;
    RT_TRY(rt_text_open(name, FASTA_LONGEST_LINE, &text, error));
    rt_text_close(text);
    return RT_OK;
}

static bool is_current(const char *index, const struct stat *fasta_facts) {
    struct stat facts;
    return stat(index, &facts) == 0 && facts.st_mtime >= fasta_facts->st_mtime;
}

/* Each contig becomes one line. What comes before the first header is left out. */
static rt_status copy_lines(rt_text *from, FILE *to, rt_error *error) {
    bool has_header = false;
    for (;;) {
        char *line;
        RT_TRY(rt_text_read(from, &line, error));
        if (line == NULL) {
            fputs("\n", to);
            return RT_OK;
        }
        line += strspn(line, " \t");
        if (line[0] == '>') {
            fprintf(to, "%s%s\n", has_header ? "\n" : "", line);
            has_header = true;
        } else if (has_header && strchr(";#!", line[0]) == NULL) {
            for (const char *word; (word = strsep(&line, " \t")) != NULL;) {
                fputs(word, to);
            }
        }
    }
}

static rt_status write_tidy_copy(const char *name, const char *path, rt_error *error) {
    rt_text *from;
    RT_TRY(rt_text_open(name, FASTA_LONGEST_LINE, &from, error));
    FILE *to = fopen(path, "we");
    const rt_status status = to != NULL ? copy_lines(from, to, error) : RT_OK;
    rt_text_close(from);
    const bool has_failed = to == NULL || ferror(to) != 0;
    if (((to != NULL && fclose(to) != 0) || has_failed) && status == RT_OK) {
        return RT_FAIL(error, RT_ERROR_IO, "%s: cannot copy it to %s: %s", name, path,
                       strerror(errno));
    }
    return status;
}

/* NULL unless the index at `files` fits. *is_misfit, which is NULL for a tidy copy, is set if
 * htslib would have taken it. When memory runs out, htslib may leave out a contig and still
 * succeed. */
static faidx_t *load(const char *path, const paths *files, bool *is_misfit) {
    errno = 0;
    faidx_t *index = fai_load3(path, files->of[FAI], files->of[GZI], 0);
    if (index != NULL && errno != ENOMEM) {
        if (is_misfit == NULL || fai_fits(path, files->of[FAI], files->of[GZI])) {
            return index;
        }
        *is_misfit |= errno != ENOMEM;
    }
    fai_destroy(index);
    return NULL;
}

/* NULL if it cannot be indexed. The index is made at `files`. */
static faidx_t *build(const char *path, const paths *files, bool *is_misfit) {
    errno = 0;
    return fai_build3(path, files->of[FAI], files->of[GZI]) == 0 && errno != ENOMEM
               ? load(path, files, is_misfit)
               : NULL;
}

static bool make_folder(const char *start, char folder[PATH_MAX]) {
    return snprintf(folder, PATH_MAX, "%s.rt-XXXXXX", start) < PATH_MAX && mkdtemp(folder) != NULL;
}

/* Builds the index in a temporary folder, so that no other job reads half of it. If `is_kept`, it
 * then moves beside the FASTA file. Otherwise it is unlinked, and lasts while it is open. */
static rt_status build_apart(const char *name, const paths *given, bool is_copied, bool is_kept,
                             faidx_t **index, bool *is_misfit, rt_error *error) {
    const char *variable = getenv("TMPDIR");
    const paths temporary =
        paths_of(variable != NULL && variable[0] == '/' ? variable : "/tmp", "/fasta");
    char folder[PATH_MAX];
    is_kept = is_kept && make_folder(given->of[FASTA], folder);
    if (!is_kept && !make_folder(temporary.of[FASTA], folder)) {
        return RT_FAIL(error, RT_ERROR_IO, "%s: cannot make an index in %s: %s", name, folder,
                       strerror(errno));
    }
    const paths scratch = paths_of(folder, "/copy");
    const rt_status status =
        is_copied ? write_tidy_copy(given->of[FASTA], scratch.of[FASTA], error) : RT_OK;
    *index = status == RT_OK ? build((is_copied ? &scratch : given)->of[FASTA], &scratch,
                                     is_copied ? NULL : is_misfit)
                             : NULL;
    for (int32_t i = FILE_COUNT - 1; i >= 0; i--) {
        if (i == FASTA || !is_kept || *index == NULL ||
            !atomic_file_rename(scratch.of[i], given->of[i])) {
            unlink(scratch.of[i]);
        }
    }
    rmdir(folder);
    return status;
}

rt_status index_open(const char *name, const rt_observer *observer, faidx_t **index,
                     bool *was_misread, rt_error *error) {
    /* htslib would take a name such as "ftp:x" for an address. */
    const paths given = paths_of(name[0] == '/' ? "" : "./", name);
    struct stat facts;
    RT_TRY(inspect(name, given.of[FASTA], &facts, error));
    bool is_misfit = false;
    *index = is_current(given.of[FAI], &facts) ? load(given.of[FASTA], &given, &is_misfit) : NULL;
    if (*index == NULL) {
        /* An index that is older or does not fit is the user's, and stays. */
        const bool is_missing = access(given.of[FAI], F_OK) != 0;
        rt_say(observer, RT_NOTE,
               is_missing ? "%s: building its index"
                          : "%s: its index is out of date; building one for this run",
               name);
        RT_TRY(build_apart(name, &given, false, is_missing, index, &is_misfit, error));
    }
    if (*index == NULL) {
        rt_say(observer, RT_NOTE,
               "%s: only even lines with no blanks, plain or from bgzip, and names that differ can "
               "be indexed; making a tidy copy in TMPDIR for this run",
               name);
        RT_TRY(build_apart(name, &given, true, false, index, &is_misfit, error));
    }
    *was_misread = is_misfit && !starts_with_blanks(name);
    RT_TRY(rt_guard_input(given.of[FAI], error));
    RT_TRY(rt_guard_input(given.of[GZI], error));
    return *index != NULL
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT,
                         "%s: it is no FASTA file, or it ends in a contig with no bases", name);
}
