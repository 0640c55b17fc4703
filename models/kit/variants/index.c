#include "variants/index.h"

#include "formats/fasta.h"
#include "rt/guard.h"
#include "rt/text.h"
#include "variants/fai.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A FASTA file, and its two indexes */
enum { FASTA, FAI, GZI, FILE_COUNT };
typedef struct paths {
    char of[FILE_COUNT][PATH_MAX + 8];
} paths;

static paths paths_of(const char *start, const char *rest) {
    static const char *const suffixes[FILE_COUNT] = {"", ".fai", ".gzi"};
    paths made;
    for (int32_t i = 0; i < FILE_COUNT; i++) {
        snprintf(made.of[i], sizeof made.of[i], "%s%s%s", start, rest, suffixes[i]);
    }
    return made;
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

/* NULL unless the index at `own` fits. *is_misfit, which is NULL for a tidy copy, is set if htslib
 * would have taken it. When memory runs out, htslib may leave out a contig and still succeed. */
static faidx_t *load(const char *path, const paths *own, bool *is_misfit) {
    errno = 0;
    faidx_t *index = fai_load3(path, own->of[FAI], own->of[GZI], 0);
    if (index != NULL && errno != ENOMEM) {
        if (is_misfit == NULL || fai_fits(path, own->of[FAI], own->of[GZI])) {
            return index;
        }
        *is_misfit |= errno != ENOMEM;
    }
    fai_destroy(index);
    return NULL;
}

/* NULL if it cannot be indexed. The index is made at `own`. */
static faidx_t *build(const char *path, const paths *own, bool *is_misfit) {
    errno = 0;
    return fai_build3(path, own->of[FAI], own->of[GZI]) == 0 && errno != ENOMEM
               ? load(path, own, is_misfit)
               : NULL;
}

static bool make_folder(const char *start, char folder[PATH_MAX]) {
    return snprintf(folder, PATH_MAX, "%s.rt-XXXXXX", start) < PATH_MAX && mkdtemp(folder) != NULL;
}

/* The files are made in a folder of their own, so that no other job reads half of one. They then
 * move beside the FASTA file if `is_kept`, and else last only while they are open. */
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
    const paths own = paths_of(folder, "/copy");
    const rt_status status =
        is_copied ? write_tidy_copy(given->of[FASTA], own.of[FASTA], error) : RT_OK;
    *index = status == RT_OK
                 ? build((is_copied ? &own : given)->of[FASTA], &own, is_copied ? NULL : is_misfit)
                 : NULL;
    for (int32_t i = FILE_COUNT - 1; i >= 0; i--) {
        if (i == FASTA || !is_kept || *index == NULL || rename(own.of[i], given->of[i]) != 0) {
            unlink(own.of[i]);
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
