#include "variants/reference.h"

#include <errno.h>
#include <fcntl.h>
#include <htslib/faidx.h>
#include <htslib/hts_log.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LONGEST_NAME = 1024 };

struct reference {
    const char *name, *aliases;
    faidx_t *index;
    const char **sorted; /* the contigs' names, which the index owns */

    const char *letters; /* in place of all those */
    int64_t first;
};

/* For a gzip file, `is_blocked` says whether it is BGZF. */
static rt_status inspect(const char *path, struct stat *facts, bool *is_blocked, rt_error *error) {
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: cannot open: %s", path, strerror(errno));
    }
    unsigned char start[14] = {0};
    const bool is_file = fstat(descriptor, facts) == 0 && S_ISREG(facts->st_mode) &&
                         read(descriptor, start, sizeof start) >= 0;
    close(descriptor);
    if (!is_file) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: the reference must be a regular file", path);
    }
    const bool is_gzip = start[0] == 0x1F && start[1] == 0x8B;
    *is_blocked = is_gzip && (start[3] & 4) != 0 && start[12] == 'B' && start[13] == 'C';
    return is_gzip && !*is_blocked ? RT_FAIL(error, RT_ERROR_INPUT,
                                             "%s: plain gzip cannot be indexed; unpack it, or "
                                             "recompress it with 'gzip -dc FILE | bgzip'",
                                             path)
                                   : RT_OK;
}

static bool is_current(const char *index, const struct stat *fasta) {
    struct stat facts;
    return stat(index, &facts) == 0 && facts.st_mtime >= fasta->st_mtime;
}

/* The files are made under other names, so that no other job reads half of one. They take their own
 * if `is_kept`. Both sets of names are of the .fai and the .gzi. */
static rt_status build_index(reference *genome, const char *path, char names[2][PATH_MAX],
                             bool is_kept, rt_error *error) {
    const char *temporary = getenv("TMPDIR");
    char folder[PATH_MAX];
    if (is_kept) {
        snprintf(folder, sizeof folder, "%.*s.rt-XXXXXX", PATH_MAX - 16, path);
    }
    if (!is_kept || mkdtemp(folder) == NULL) {
        is_kept = false;
        snprintf(folder, sizeof folder, "%s/rt-index-XXXXXX",
                 temporary != NULL && temporary[0] == '/' ? temporary : "/tmp");
        if (mkdtemp(folder) == NULL) {
            return RT_FAIL(error, RT_ERROR_IO, "%s: cannot make an index in %s: %s", genome->name,
                           folder, strerror(errno));
        }
    }
    char parts[2][PATH_MAX + 8];
    snprintf(parts[0], sizeof parts[0], "%s/fai", folder);
    snprintf(parts[1], sizeof parts[1], "%s/gzi", folder);
    if (fai_build3(path, parts[0], parts[1]) == 0) {
        genome->index = fai_load3(path, parts[0], parts[1], 0);
    }
    for (int32_t i = 1; i >= 0; i--) {
        if (!is_kept || genome->index == NULL || rename(parts[i], names[i]) != 0) {
            unlink(parts[i]);
        }
    }
    rmdir(folder);
    return genome->index != NULL
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT,
                         "%s: cannot index it; it must be FASTA in which a "
                         "contig's lines have one length, and all end in LF or CRLF",
                         genome->name);
}

static rt_status load_index(reference *genome, const rt_observer *observer, rt_error *error) {
    struct stat facts;
    bool is_blocked;
    RT_TRY(inspect(genome->name, &facts, &is_blocked, error));
    /* htslib would take a name such as "ftp:x" for an address. */
    char path[PATH_MAX - 8];
    char names[2][PATH_MAX];
    snprintf(path, sizeof path, "%s%s", genome->name[0] == '/' ? "" : "./", genome->name);
    snprintf(names[0], PATH_MAX, "%s.fai", path);
    snprintf(names[1], PATH_MAX, "%s.gzi", path);
    if (is_current(names[0], &facts) && (!is_blocked || is_current(names[1], &facts))) {
        genome->index = fai_load3(path, names[0], names[1], 0);
    }
    if (genome->index != NULL) {
        return RT_OK;
    }
    /* An index that is older or damaged is the user's, and stays. */
    const bool is_missing = access(names[0], F_OK) != 0;
    rt_say(observer, RT_NOTE,
           is_missing ? "%s: building its index"
                      : "%s: its index is out of date; building one for this run",
           genome->name);
    return build_index(genome, path, names, is_missing, error);
}

static int by_name(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static contig find_exactly(const reference *genome, const char *name, bool is_guessed) {
    const char *const *found =
        bsearch(&name, genome->sorted, (size_t)faidx_nseq(genome->index), sizeof name, by_name);
    return found != NULL ? (contig){*found, 0, faidx_seq_len(genome->index, *found), is_guessed}
                         : (contig){NULL, 0, 0, false};
}

/* Splits the next FROM=TO. False at the end. `to` is empty if there is no '='. */
static bool next_alias(const char **cursor, char from[LONGEST_NAME], char to[LONGEST_NAME]) {
    *cursor += strspn(*cursor, ", ");
    const int size = (int)strcspn(*cursor, ", ");
    const int lead = (int)strcspn(*cursor, "=, ");
    snprintf(from, LONGEST_NAME, "%.*s", lead, *cursor);
    snprintf(to, LONGEST_NAME, "%.*s", lead < size ? size - lead - 1 : 0,
             *cursor + lead + (lead < size));
    *cursor += size;
    return size > 0;
}

rt_status reference_open(const char *path, const char *aliases, const rt_observer *observer,
                         reference **made, rt_error *error) {
    reference *genome = *made = calloc(1, sizeof *genome);
    if (genome == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    genome->name = path;
    genome->aliases = aliases != NULL ? aliases : "";
    hts_set_log_level(HTS_LOG_OFF);
    RT_TRY(load_index(genome, observer, error));
    const int count = faidx_nseq(genome->index);
    genome->sorted = calloc((size_t)count + 1, sizeof *genome->sorted);
    if (genome->sorted == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    for (int i = 0; i < count; i++) {
        genome->sorted[i] = faidx_iseq(genome->index, i);
    }
    qsort(genome->sorted, (size_t)count, sizeof *genome->sorted, by_name);
    char from[LONGEST_NAME];
    char to[LONGEST_NAME];
    for (const char *cursor = genome->aliases; next_alias(&cursor, from, to);) {
        if (find_exactly(genome, to, false).name == NULL) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "%s: it has no contig '%.200s'; an alias is VCF_NAME=FASTA_NAME", path,
                           to[0] != '\0' ? to : from);
        }
    }
    return RT_OK;
}

rt_status reference_from_letters(const char *letters, int64_t first, reference **made,
                                 rt_error *error) {
    *made = malloc(sizeof **made);
    if (*made == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    **made = (reference){.name = "the window", .letters = letters, .first = first};
    return RT_OK;
}

void reference_close(reference *genome) {
    if (genome != NULL) {
        fai_destroy(genome->index);
        free(genome->sorted);
        free(genome);
    }
}

contig reference_find(const reference *genome, const char *name) {
    static const char *const mitochondrion[] = {"chrM", "MT", "M", "chrMT"};
    if (genome->letters != NULL) {
        return (contig){genome->name, genome->first,
                        genome->first + (int64_t)strlen(genome->letters), false};
    }

    char from[LONGEST_NAME];
    char to[LONGEST_NAME];
    for (const char *cursor = genome->aliases; next_alias(&cursor, from, to);) {
        if (strcmp(from, name) == 0) {
            return find_exactly(genome, to, false);
        }
    }
    contig found = find_exactly(genome, name, false);
    const char *bare = strncasecmp(name, "chr", 3) == 0 ? name + 3 : name;
    snprintf(to, sizeof to, "chr%s", bare);
    found = found.name != NULL ? found : find_exactly(genome, bare, true);
    found = found.name != NULL ? found : find_exactly(genome, to, true);
    for (size_t i = 0;
         i < 4 && found.name == NULL && (strcmp(bare, "M") == 0 || strcmp(bare, "MT") == 0); i++) {
        found = find_exactly(genome, mitochondrion[i], true);
    }
    return found;
}

static void copy_in_upper_case(const char *from, int64_t count, char *letters) {
    for (int64_t i = 0; i < count; i++) {
        letters[i] = upper(from[i]);
    }
}

rt_status reference_read(const reference *genome, const contig *in, int64_t start, int64_t count,
                         char *letters, rt_error *error) {
    if (genome->letters != NULL) {
        copy_in_upper_case(genome->letters + (start - genome->first), count, letters);
        return RT_OK;
    }
    hts_pos_t size = 0;
    char *found = faidx_fetch_seq64(genome->index, in->name, start, start + count - 1, &size);
    const bool is_whole =
        found != NULL && size == count && memchr(found, '>', (size_t)count) == NULL;
    if (is_whole) {
        copy_in_upper_case(found, count, letters);
    }
    free(found);
    return is_whole ? RT_OK
                    : RT_FAIL(error, RT_ERROR_INPUT,
                              "%s: cannot read %.200s:%" PRId64
                              "; it is damaged, or its index is another file's",
                              genome->name, in->name, start + 1);
}
