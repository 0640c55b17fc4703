#include "variants/reference.h"

#include "variants/index.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { LONGEST_NAME = 1024 };

struct reference {
    const char *name, *aliases;
    faidx_t *index;
    const char **sorted; /* the contigs' names, which the index owns */
    bool was_misread;

    const char *letters; /* in place of all those */
    int64_t first;
};

static int by_name(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static const char *bare_name(const char *name) {
    return strncasecmp(name, "chr", 3) == 0 ? name + 3 : name;
}

static bool is_mitochondrion(const char *name) {
    return strcmp(bare_name(name), "M") == 0 || strcmp(bare_name(name), "MT") == 0;
}

static contig find_exactly(const reference *genome, const char *name, bool is_doubtful) {
    const char *const *found =
        bsearch(&name, genome->sorted, (size_t)faidx_nseq(genome->index), sizeof name, by_name);
    return found != NULL ? (contig){*found,
                                    0,
                                    faidx_seq_len(genome->index, *found),
                                    is_mitochondrion(name),
                                    is_doubtful,
                                    (size_t)(found - genome->sorted)}
                         : (contig){.name = NULL};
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
    RT_TRY(index_open(path, observer, &genome->index, &genome->was_misread, error));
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

bool reference_was_misread(const reference *genome) { return genome->was_misread; }

size_t reference_contig_count(const reference *genome) {
    return genome->letters != NULL ? 1 : (size_t)faidx_nseq(genome->index);
}

contig reference_find(const reference *genome, const char *name) {
    static const char *const mitochondrion[] = {"chrM", "MT", "M", "chrMT"};
    if (genome->letters != NULL) {
        return (contig){
            genome->name, genome->first, genome->first + (int64_t)strlen(genome->letters),
            false,        false,         0};
    }

    char from[LONGEST_NAME];
    char to[LONGEST_NAME];
    for (const char *cursor = genome->aliases; next_alias(&cursor, from, to);) {
        if (strcmp(from, name) == 0) {
            return find_exactly(genome, to, false);
        }
    }
    contig found = find_exactly(genome, name, is_mitochondrion(name));
    const char *bare = bare_name(name);
    snprintf(to, sizeof to, "chr%s", bare);
    found = found.name != NULL ? found : find_exactly(genome, bare, true);
    found = found.name != NULL ? found : find_exactly(genome, to, true);
    for (size_t i = 0; i < 4 && found.name == NULL && is_mitochondrion(name); i++) {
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
    errno = 0;
    char *found = faidx_fetch_seq64(genome->index, in->name, start, start + count - 1, &size);
    if (found == NULL && errno == ENOMEM) {
        return RT_FAIL_MEMORY(error);
    }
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
