#include "formats/ids.h"

#include "formats/names.h"
#include "rt/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

const rt_option ids_option =
    RT_OPTION("id", .type = RT_OPTION_WORD, .fallback = "word", .words = "word|accession|header",
              .help = "a header's first word, P00193 from sp|P00193|FER_PEPAS, or all of it");

/* Only a hash is kept. Two ids that share one cost a needless suffix, and a warning says so. */
typedef struct id_slot {
    uint64_t hash;
    uint64_t line; /* 0 if the slot is free */
    uint64_t claims;
} id_slot;

enum { FIRST_CAPACITY = 1024, MOST_IN_MEMORY = 16 << 20 };

/* Narrows a word such as sp|P00193|FER_PEPAS, gi|3298468|dbj|BAA31520.1| or gnl|db|name to its
 * accession. One from the PDB keeps its chain. */
static const char *find_accession(const char *word, size_t *length) {
    static const char ends[] = "| \t";
    const char *tag;
    const char *field = word;
    do {
        tag = field;
        for (int32_t left = strncmp(tag, "gi|", 3) == 0 || strncmp(tag, "gnl|", 4) == 0 ? 2 : 1;
             left > 0; left--) {
            field += strcspn(field, ends);
            if (*field++ != '|') {
                return word;
            }
        }
    } while (strncmp(tag, "gi|", 3) == 0);
    size_t size = strcspn(field, ends);
    if (strncmp(tag, "pdb|", 4) == 0 && field[size] == '|' && strcspn(field + size + 1, ends) > 0) {
        size += 1 + strcspn(field + size + 1, ends);
    }
    *length = size > 0 ? size : *length;
    return size > 0 ? field : word;
}

void ids_find(id_rule rule, const fasta_record *record, buffer *id) {
    const char *start = record->header;
    size_t length = strcspn(start, rule == ID_HEADER ? "" : " \t");
    if (rule == ID_ACCESSION) {
        start = find_accession(start, &length);
    }
    id->size = 0;
    buffer_add(id, start, length);
    if (length == 0) {
        buffer_print(id, "seqnum%09" PRIu64, record->line - 1);
    }
    buffer_add(id, "", 1);
}

static id_slot *slot_for(const ids *seen, uint64_t hash) {
    size_t at = hash % seen->capacity;
    while (seen->slots[at].line != 0 && seen->slots[at].hash != hash) {
        at = (at + 1) % seen->capacity;
    }
    return &seen->slots[at];
}

static rt_status map_slots(size_t bytes, id_slot **slots, rt_error *error) {
    if (bytes <= MOST_IN_MEMORY) {
        *slots = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        return *slots != MAP_FAILED ? RT_OK : RT_FAIL_MEMORY(error);
    }
    const char *folder = getenv("TMPDIR");
    folder = folder != NULL && folder[0] != '\0' ? folder : "/tmp";
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/rt-ids-XXXXXX", folder);
    const int descriptor = mkostemp(path, O_CLOEXEC);
    int code = errno;
    if (descriptor >= 0) {
        unlink(path);
        code = posix_fallocate(descriptor, 0, (off_t)bytes);
        if (code == 0) {
            *slots = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
            code = *slots == MAP_FAILED ? errno : 0;
        }
        close(descriptor);
    }
    return descriptor >= 0 && code == 0
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_IO, "%s: cannot keep the ids there: %s; set TMPDIR",
                         folder, strerror(code));
}

static rt_status make_room(ids *seen, rt_error *error) {
    if (4 * seen->count < 3 * seen->capacity) {
        return RT_OK;
    }
    ids grown = *seen;
    grown.capacity = seen->capacity > 0 ? 2 * seen->capacity : FIRST_CAPACITY;
    RT_TRY(map_slots(grown.capacity * sizeof(id_slot), &grown.slots, error));
    for (size_t i = 0; i < seen->capacity; i++) {
        if (seen->slots[i].line != 0) {
            *slot_for(&grown, seen->slots[i].hash) = seen->slots[i];
        }
    }
    ids_free(seen);
    *seen = grown;
    return RT_OK;
}

/* Hashes the word that ends at `end`. In FASTA and in tables, a blank or one of these signs
 * precedes an id's last word, so an id hashes the same alone as in its line. Only ASCII counts,
 * since an id may have been recoded. */
static uint64_t last_word_hash(const char *text, const char *end) {
    enum { MOST_BYTES = 256 };
    const char *start = end;
    while (start > text && end - start < MOST_BYTES && (signed char)start[-1] > ' ' &&
           strchr(">|,;\"", start[-1]) == NULL) {
        start--;
    }
    return hash_of(start, (size_t)(end - start));
}

static rt_status reserve_words(ids *seen, const char *line, rt_error *error) {
    for (const char *at = line; (at = strstr(at, "__")) != NULL; at++) {
        const char *end = at + 2 + strspn(at + 2, "0123456789");
        if (end > at + 2) {
            RT_TRY(make_room(seen, error));
            const uint64_t hash = last_word_hash(line, end);
            id_slot *slot = slot_for(seen, hash);
            seen->count += slot->line == 0;
            *slot = slot->line == 0 ? (id_slot){hash, 1, 0} : *slot;
        }
    }
    return RT_OK;
}

/* Remembers ids that already end in `__N`, so that a renamed duplicate cannot clash with one. They
 * are hashed without a terminator and claims with one, so each can still be claimed. */
static rt_status look_ahead(ids *seen, record_source from, rt_error *error) {
    seen->has_looked_ahead = true;
    if (from.records != NULL || !source_can_rewind(from)) {
        return RT_OK;
    }
    rt_text *text;
    RT_TRY(rt_text_open(from.path, FASTA_LONGEST_LINE, &text, error));
    char *line;
    rt_status status;
    while ((status = rt_text_read(text, &line, error)) == RT_OK && line != NULL &&
           (status = reserve_words(seen, line, error)) == RT_OK) {
    }
    rt_text_close(text);
    return status;
}

static bool is_taken(const ids *seen, const buffer *id) {
    return slot_for(seen, hash_of(id->data, id->size))->line != 0;
}

static bool is_reserved(const ids *seen, const buffer *id) {
    return slot_for(seen, last_word_hash(id->data, id->data + id->size - 1))->line != 0;
}

enum { MOST_REPEATS_NAMED = 10 };

rt_status ids_claim(ids *seen, buffer *id, uint64_t line, record_source from,
                    const rt_observer *observer, rt_error *error) {
    RT_TRY(id->failed ? RT_FAIL_MEMORY(error) : make_room(seen, error));
    if (is_taken(seen, id)) {
        RT_TRY(seen->has_looked_ahead ? RT_OK : look_ahead(seen, from, error));
        id_slot *first = slot_for(seen, hash_of(id->data, id->size));
        const size_t length = id->size - 1;
        do {
            id->size = length;
            buffer_print(id, "__%" PRIu64, ++first->claims);
            buffer_add(id, "", 1);
            RT_TRY(id->failed ? RT_FAIL_MEMORY(error) : RT_OK);
        } while (is_taken(seen, id) || is_reserved(seen, id));
        if (++seen->repeats <= MOST_REPEATS_NAMED && observer != NULL) {
            const bool is_file = from.records == NULL;
            rt_say(observer, RT_WARNING,
                   "%s: the id '%.*s' is %s %" PRIu64 " too; this one becomes '%.200s'",
                   source_at(from, line).text, (int)(length < 200 ? length : 200), id->data,
                   is_file ? "on line" : "at index", first->line - !is_file, id->data);
        }
    }
    const uint64_t hash = hash_of(id->data, id->size);
    *slot_for(seen, hash) = (id_slot){hash, line, 1};
    seen->count++;
    return RT_OK;
}

void ids_report(const ids *seen, const char *source, const rt_observer *observer) {
    if (seen->repeats > MOST_REPEATS_NAMED) {
        rt_say(observer, RT_WARNING, "%s: in all, %" PRIu64 " repeated ids got a suffix", source,
               seen->repeats);
    }
}

void ids_free(ids *seen) {
    if (seen->slots != NULL) {
        munmap(seen->slots, seen->capacity * sizeof(id_slot));
    }
    *seen = (ids){.slots = NULL};
}
