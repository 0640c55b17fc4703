/* The record beside an output, NAME.rt.json: which job made it, where, and what it holds. A resumed
 * job's state is made of the same two parts. */
#ifndef RT_KIT_RECEIPT_H
#define RT_KIT_RECEIPT_H

#include "driver/shard.h"
#include "results/results.h"

#include <jansson.h>

#define RECEIPT_SUFFIX ".rt.json"

enum { MOST_ACCOUNT_BYTES = 1 << 20 };

/* What is true of all the files of a shard. It holds a reference to each JSON value. */
typedef struct account {
    json_t *job;     /* what defines the result */
    json_t *paths;   /* where the model and the inputs were */
    json_t *runs;    /* the work of each version, backend and device */
    json_t *choices; /* in a state, the device's choice of kernels; or NULL */
    json_t *writers; /* of a folder, the jobs that wrote its files, and which; or NULL */
    /* Of each record that failed, its index and its place in the first file's text; or NULL */
    json_t *missing;
    uint32_t spool_checksum; /* of that text, if it is assembled and some are missing */
    char version[32], unit[32];
    shard part;
    uint64_t done, failed, gaps; /* of the shard's records; the first includes the others */
    uint64_t skipped;            /* of the whole input */
} account;

static inline uint64_t account_written(const account *of) {
    return of->done - of->failed - of->gaps;
}

typedef struct missing_record {
    uint64_t index, offset;
} missing_record;
missing_record missing_at(const json_t *missing, size_t place);

/* Whether `missing` lists every record that failed, in order. */
bool account_lists_missing(const account *of);

/* Fails if the output, which may be NULL, lacks records. `advice` follows in the message. */
rt_status account_check_whole(const account *of, const char *path, const char *advice,
                              rt_error *error);

typedef struct file_facts {
    char part[32], format[32], table[256];
    bool is_compressed;
    bool is_assembled; /* in a state, its size and checksum are then the spool's */
    int32_t level;
    uint64_t header_bytes;
    uint64_t size; /* in bytes, or of a folder in files */
    uint32_t checksum;
    bool has_ids_checksum;
    uint32_t ids_checksum;
} file_facts;

static inline bool file_is_folder(const file_facts *file) {
    return strcmp(file->format, "folder") == 0 || strcmp(file->format, "pt") == 0;
}

static inline bool file_is_in_memory(const file_facts *file) {
    return strcmp(file->format, RESULTS_IN_MEMORY) == 0;
}

/* Whether an id list goes with it. */
static inline bool file_has_ids(const file_facts *file) { return strcmp(file->format, "npy") == 0; }

typedef struct receipt {
    account of;
    file_facts file;
} receipt;

/* An object that starts with the format's version; NULL if memory ran out. */
json_t *account_pack(const account *from);
json_t *file_facts_pack(const file_facts *from);

/* Parses text that account_pack made, and gives all of it too. Free both whatever happens. */
rt_status account_parse(const void *text, size_t size, size_t most, json_t **whole, account *made,
                        rt_error *error);
rt_status file_facts_unpack(json_t *from, file_facts *made, rt_error *error);
void account_free(account *gone);

/* Adds the records and seconds of `run` to those of its like, or else a copy of it. False if memory
 * ran out. */
bool account_add_run(json_t *runs, json_t *run);
double account_seconds(const account *of);

/* Adds the value as text, and frees it. NULL fails the buffer. */
void buffer_add_json(buffer *text, json_t *value, size_t flags);

/* Free made->of whatever happens. */
rt_status receipt_parse(const void *text, size_t size, receipt *made, rt_error *error);

/* In these, `path` is the output's. */

/* It is beside the output itself, and not a link to it; and inside a folder only if the user cannot
 * write beside that. In new memory, or NULL with errno. */
char *receipt_name(const char *path);

rt_status receipt_read(const char *path, receipt *made, bool *exists, rt_error *error);
/* It measures an output that was assembled. */
rt_status receipt_write(const char *path, const account *of, file_facts file, rt_error *error);
rt_status receipt_remove(const char *path, rt_error *error);

/* Whether the output is there, with the size that the facts give. `reads` tests its checksum too.
 */
rt_status receipt_fits(const char *path, const file_facts *file, bool reads, bool *fits,
                       rt_error *error);

/* Whether its id list, if it has one, is there and unchanged. */
rt_status receipt_fits_ids(const char *path, const file_facts *file, bool *fits, rt_error *error);

#endif
