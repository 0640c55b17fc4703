/* Fetching a model from the Hugging Face Hub into the cache that huggingface_hub uses:
 *
 *     CACHE/models--ORG--NAME/blobs/CHECKSUM           a file's bytes
 *                            /snapshots/COMMIT/PATH    a relative link to them
 *                            /refs/REVISION            the commit that a branch or tag was last at
 *                            /.no_exist/COMMIT/PATH    empty; the commit has no such file
 *                            /.rt-checked/CHECKSUM     rt's own; see checkpoint/blobs.h
 *                            /trees/COMMIT.json        its files, if huggingface_hub saved them
 *     CACHE/.locks/models--ORG--NAME/CHECKSUM.lock     held with flock while a blob is written
 */
#ifndef RT_HUB_HUB_H
#define RT_HUB_HUB_H

#include "base/support.h"
#include "checkpoint/folder.h"
#include "rt/family.h"
#include "rt/observer.h"

#include <jansson.h>
#include <limits.h>

enum { HUB_NAME_SIZE = 512, HUB_URL_SIZE = 16384 };

/* ORG/NAME[/FOLDER][/FILE][@REVISION] */
typedef struct hub_name {
    char repository[HUB_NAME_SIZE];
    char folder[HUB_NAME_SIZE]; /* empty, or with a slash at its end */
    char file[HUB_NAME_SIZE];   /* empty unless one was named */
    char revision[HUB_NAME_SIZE];
} hub_name;

/* From the variables that huggingface_hub reads. */
typedef struct hub_settings {
    char cache[PATH_MAX];
    char endpoint[1024]; /* with no slash at its end */
    char token[4096];    /* empty if there is none */
    const char *certificates;
    bool offline;
    long lookup_seconds, download_seconds; /* of silence from the server */
} hub_settings;

typedef struct hub_job {
    const char *typed;
    hub_name name;
    hub_settings settings;
    const rt_observer *observer;
    int64_t retries;
    char commit[SHA1_DIGITS + 1];
    void *connection;      /* NULL until the first request */
    bool is_token_refused; /* it is then sent no more */
    json_t *verdicts; /* whether each blob that was read matches its checksum; NULL to trust them */
} hub_job;

/* adapted.c */

/* Each is as the user typed it, or NULL. */
typedef struct model_names {
    const char *model, *lora, *base;
} model_names;

/* Those of [model], but for a `path` that is not NULL. */
model_names hub_model_names(const rt_config *config, const char *path);

/* The library's `open_model`, which fetches a model and its adapter, and merges them. */
rt_status hub_open_model(const rt_load *request, const char **name, rt_checkpoint **checkpoint,
                         rt_error *error);

/* Only fetches and mends them. One of `model` and `lora` is set. */
rt_status hub_pull_both(const rt_load *request, const model_names *names, rt_error *error);

/* locate.c */

/* Whether the name is no local path, and is one to ask the Hub for. */
bool hub_would_pull(const char *typed);

/* Gives `typed` itself if it is a local path, and else pulls it. */
rt_status hub_locate(const char *typed, const rt_config *config, bool mends,
                     const rt_observer *observer, char path[PATH_MAX], rt_error *error);

/* pull.c */

/* Gives the model's path in the cache; an error leaves `typed` for the caller to add. `is_unknown`
 * says that it failed before it learnt of any such repository. With `mends`, it reads the cached
 * files through, and downloads again those that are damaged. */
rt_status hub_pull(const char *typed, int64_t retries, bool mends, const rt_observer *observer,
                   char path[PATH_MAX], bool *is_unknown, rt_error *error);

/* Whether a job could open the model with no network. It reads no weights. */
rt_status hub_is_cached(const hub_name *name, bool *is_cached, rt_error *error);

/* names.c */

bool hub_parse_name(const char *typed, hub_name *name);

/* Whether a path that is put after a folder's stays within that folder. */
bool hub_is_inner_path(const char *path);
bool hub_is_hexadecimal(const char *text, size_t digits);

/* Adds `text` to a URL, with all but plain characters and those in `kept` escaped. */
void hub_append_escaped(char url[HUB_URL_SIZE], const char *text, const char *kept);

/* settings.c */
rt_status hub_read_settings(hub_settings *settings, rt_error *error);

/* listing.c. A request is tried again up to `retries` times. */

/* Sets the job's commit to that of its revision. */
rt_status hub_find_commit(hub_job *job, int64_t retries, bool *is_unknown, rt_error *error);

/* Adds what the Hub says of each file under the job's folder, keyed by its path from there. */
rt_status hub_list_files(hub_job *job, int64_t retries, json_t *files, rt_error *error);

/* checksum.c */

rt_status hub_verify(const hub_job *job, int descriptor, const char *checksum, bool *matches,
                     rt_error *error);

/* Hashes a file in a snapshot, if it is a link to a blob, and stamps one that matches. */
rt_status hub_test_blob(const hub_job *job, const char *path, const blob_link *link,
                        bool *is_damaged, rt_error *error);

/* Of a file in a snapshot. A job that keeps no verdicts finds none. */
rt_status hub_find_damage(const hub_job *job, const char *path, bool *is_damaged, rt_error *error);

/* download.c */

/* Reports bytes as megabytes, and fails if the observer cancels. */
rt_status hub_show_progress(const hub_job *job, uint64_t done, uint64_t total, rt_error *error);

/* Puts a listed file in the job's snapshot, unless it is there and not found to be damaged. */
rt_status hub_download(hub_job *job, const char *file, const json_t *facts, rt_error *error);

/* cache.c. A `file` is a path from the job's folder. */

rt_status cache_snapshot_path(const hub_job *job, const char *file, char path[PATH_MAX],
                              rt_error *error);
rt_status cache_blob_path(const hub_job *job, const char *checksum, const char *suffix,
                          char path[PATH_MAX], rt_error *error);

/* The size of a regular file, through any links; -1 if there is none. */
int64_t cache_file_size(const char *path);

/* Makes the folders above a path. */
rt_status cache_make_room(const char *path, rt_error *error);
rt_status cache_fail_write(const char *path, rt_error *error);
rt_status cache_link(const hub_job *job, const char *file, const char *checksum, int64_t bytes,
                     rt_error *error);

/* Gives a descriptor for a blob's lock, which closing releases; or -1 if another process has it. */
rt_status cache_try_lock(const hub_job *job, const char *checksum, int *lock, rt_error *error);

/* Whether the job's commit has a file that its snapshot lacks, as far as the cache knows. */
typedef enum presence { PRESENCE_UNKNOWN, PRESENCE_ABSENT, PRESENCE_LISTED } presence;
presence cache_read_presence(const hub_job *job, const char *file);

/* A cache that cannot be written only has the Hub asked again. */
void cache_mark_absent(const hub_job *job, const char *file);

/* False if the cache does not know the job's revision. */
bool cache_read_commit(const hub_job *job, char commit[SHA1_DIGITS + 1]);
rt_status cache_write_commit(const hub_job *job, rt_error *error);

#endif
