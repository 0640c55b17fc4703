/* Files whose names rt derives from an output's: the mates of paired reads, the id list of a .npy
 * file, and the files of a folder. The user did not name them, so one is replaced only if a
 * provenance file shows that rt wrote it and nobody has changed it, or if the new one is the same.
 *
 * Each check is made before any work, and again with the `replacement`, the path of the new file,
 * which is NULL until there is one. */
#ifndef RT_KIT_PUBLISH_H
#define RT_KIT_PUBLISH_H

#include "driver/provenance.h"
#include "driver/spool.h"

#include <sys/stat.h>

/* It must have been written as the same `part` of a job. */
rt_status derived_check_mate(const char *path, const char *part, const char *replacement,
                             rt_error *error);

/* It must have been written with the .npy file `array`. */
rt_status derived_check_ids(const char *array, const char *replacement, rt_error *error);

/* What a job may replace in a folder that others may share: files written by a job with the same
 * settings, whose model and inputs had the same contents or the same paths.
 */
typedef struct folder_claim {
    const char *path;
    const char *table;   /* the name of the file with rows for every record; or empty */
    json_t *writer;      /* this job's entry for job_info.writers, with no files yet */
    json_t *writers;     /* the earlier ones */
    json_t *replaceable; /* the checksums of the files that this job may replace, by name */
    /* If the table came from other input: that run's files which this job has not matched yet */
    json_t *unclaimed;
    /* A provenance file of rt 0.1.0 lists no files. If it is this job's, files no newer than this
     * count as the job's. */
    struct timespec unlisted_until;
} folder_claim;

/* Close it whatever happens. */
rt_status claim_open(folder_claim *claim, const char *path, const char *table, const job_info *info,
                     rt_error *error);
void claim_close(folder_claim *claim);

rt_status claim_check(folder_claim *claim, const char *name, const char *replacement,
                      rt_error *error);

/* Once every file is checked: fails if the table has rows of a record that this job lacks. */
rt_status claim_check_rows(const folder_claim *claim, rt_error *error);

/* Lists the new file as this job's, and as no other's. */
rt_status claim_take(folder_claim *claim, const char *name, const char *replacement,
                     rt_error *error);

/* The entries that still have files, and last this job's; NULL if memory ran out. */
json_t *claim_writers(const folder_claim *claim);

/* Whether every file that the folder's last writer wrote is there, and unchanged. */
rt_status derived_folder_is_whole(const char *path, json_t *writers, bool *is, rt_error *error);

/* Turns a sealed spool into its output, and writes the provenance file. */

/* `info` is NULL for a task that keeps no provenance, and so writes no folder. */
rt_status publish_output(spool *from, const char *path, const job_info *info, file_facts file,
                         rt_error *error);

#endif
