/* The provenance file beside an output, NAME.rt.json: which job made it, where, and what it holds.
 */
#ifndef RT_KIT_PROVENANCE_H
#define RT_KIT_PROVENANCE_H

#include "driver/driver.h"
#include "driver/shard.h"

#include <jansson.h>
#include <sys/types.h>

#define PROVENANCE_SUFFIX ".rt.json"

enum { MOST_INFO_BYTES = 1 << 20 };

/* What is true of all the files of a shard. It holds a reference to each JSON value. */
typedef struct job_info {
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
} job_info;

static inline uint64_t job_info_written(const job_info *info) {
    return info->done - info->failed - info->gaps;
}

typedef struct missing_record {
    uint64_t index, offset;
} missing_record;
missing_record missing_at(const json_t *missing, size_t place);

/* Whether `missing` lists every record that failed, in order. */
bool job_info_lists_missing(const job_info *info);

/* Fails if the output, which may be NULL, lacks records. `advice` follows in the message. */
rt_status job_info_check_whole(const job_info *info, const char *path, const char *advice,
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

typedef struct provenance {
    job_info info;
    file_facts file;
} provenance;

/* An object that starts with the format's version; NULL if memory ran out. */
json_t *job_info_pack(const job_info *from);
json_t *file_facts_pack(const file_facts *from);

/* Parses text that job_info_pack made, and also gives the whole JSON object. Free both whatever
 * happens. */
rt_status job_info_parse(const void *text, size_t size, size_t most, json_t **whole,
                         job_info *found, rt_error *error);
rt_status file_facts_unpack(json_t *from, file_facts *found, rt_error *error);
void job_info_free(job_info *info);

/* Adds the records and seconds of `run` to the entry for the same version, backend and device, or
 * else appends a copy of it. False if memory ran out. */
bool job_info_add_run(json_t *runs, json_t *run);
double job_info_seconds(const job_info *info);

/* Adds the value as text, and frees it. NULL fails the buffer. */
void buffer_add_json(buffer *text, json_t *value, size_t flags);

/* Free found->info whatever happens. */
rt_status provenance_parse(const void *text, size_t size, provenance *found, rt_error *error);

/* In these, `path` is the output's. */

/* The provenance file's path, with links followed. That of a folder is inside it if its parent is
 * not writable. In new memory, or NULL with errno. */
char *provenance_name(const char *path);

rt_status provenance_read(const char *path, provenance *found, bool *exists, rt_error *error);
/* For an assembled output, it finds the size and checksum itself. */
rt_status provenance_write(const char *path, const job_info *info, file_facts file,
                           rt_error *error);
rt_status provenance_remove(const char *path, rt_error *error);

/* Whether the output is there, with the size that the facts give. `reads` tests its checksum too.
 */
rt_status provenance_fits(const char *path, const file_facts *file, bool reads, bool *fits,
                          rt_error *error);

/* Whether its id list, if it has one, is there and unchanged. */
rt_status provenance_fits_ids(const char *path, const file_facts *file, bool *fits,
                              rt_error *error);

/* What a job needs to go on, beside its first spool as NAME.rt-spool.state: a line of JSON, each
 * file's tail, the task's summary, and a CRC-32 of all that. */

#define STATE_SUFFIX ".state"

typedef struct resume_state {
    job_info info;
    bool is_complete;    /* the spools are sealed, and have only to become the outputs */
    uint64_t text_bytes; /* of the first file, before compression; 0 if that is not known */
    size_t file_count;
    file_facts files[DRIVER_MOST_FILES]; /* their sizes and checksums are the spools' */
    rt_source tails[DRIVER_MOST_FILES];
    rt_source summary;
} resume_state;

/* The tails and the summary point into `data`. Free state->info whatever happens. */
rt_status resume_state_parse(const void *data, size_t size, resume_state *state, rt_error *error);

/* The same from a file, which it loads into `content`. */
rt_status resume_state_read(const char *path, buffer *content, resume_state *state, bool *exists,
                            rt_error *error);
rt_status resume_state_write(const char *path, const resume_state *from, mode_t most,
                             rt_error *error);

/* Where the state of a job with this first file is; in new memory. */
rt_status resume_state_name(const char *path, spool_assembly assembly, char **name,
                            rt_error *error);

#endif
