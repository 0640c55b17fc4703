/* A job's files, from their spools to their provenance files, and the state that lets it be
 * resumed. */
#ifndef RT_KIT_OUTPUTS_H
#define RT_KIT_OUTPUTS_H

#include "driver/provenance.h"

#include <limits.h>
#include <sys/stat.h>

typedef struct outputs {
    const driver_task *task;
    const rt_job *job;
    /* The driver sets the shard's range, and keeps the counts up to date. */
    resume_state now;
    bool is_finished; /* an earlier run did it all */
    bool is_resumed;  /* `now` is an earlier run's */

    /* If the earlier run's output lacks records: which, and where its text is. Else NULL. */
    json_t *to_refill;
    char *refill_source;
    /* The output, if it is a folder that has files already; else NULL */
    const char *filled_folder;
    bool lacks_offsets; /* the state did not tell how much text there is */

    const char *paths[DRIVER_MOST_FILES]; /* NULL for the observer */
    char *pieces[DRIVER_MOST_FILES];      /* a lane's, which `paths` then are */
    spool *spools[DRIVER_MOST_FILES];
    bool is_published[DRIVER_MOST_FILES];
    char *state_path; /* NULL if the job cannot be resumed */
    buffer saved;     /* the state that was read, or the task's summary */
    json_t *run;      /* NULL if there are no provenance files */
    struct stat stamps[DRIVER_MOST_INPUTS];
    bool has_begun;
    uint64_t saved_records;
    bool is_saved_whole;
    double saved_at, interval;
} outputs;

/* Claims the files, and finds out what earlier runs left, which it does not change. Close them
 * whatever happens. */
rt_status outputs_open(outputs *out, const driver_task *task, const rt_job *job, rt_error *error);

/* Puts the spools and the task's summary back to the saved point, or else starts them. */
rt_status outputs_begin(outputs *out, rt_error *error);

void outputs_add_headers(const outputs *out, buffer *texts);

/* Empties a buffer into each file. */
rt_status outputs_write(outputs *out, buffer *texts, rt_error *error);

/* Notes where a record that failed belongs: after `waiting` bytes that are yet to be written. */
rt_status outputs_note_missing(outputs *out, uint64_t index, size_t waiting, rt_error *error);

/* For a job with several outputs, a closed pipe is a failure, since it leaves the others undone. */
rt_status outputs_fail_closed(rt_status status, rt_error *error);

/* All that has been formatted must have been written. */
rt_status outputs_save(outputs *out, rt_error *error);
bool outputs_save_is_due(const outputs *out);

rt_status outputs_seal(outputs *out, rt_error *error);
rt_status outputs_publish(outputs *out, rt_error *error);

/* After a failure it keeps what can be resumed, and adds that to the message. */
void outputs_close(outputs *out, rt_status status, rt_error *error);

/* resume.c: what earlier runs left under the same names */

/* Takes up the state if it is this job's, and refuses it if not. */
rt_status resume_take_state(outputs *out, bool *exists, rt_error *error);

/* Whether `paths` hold this shard's whole result. Another job's is refused. */
rt_status resume_is_finished(const outputs *out, const char *const *paths, shard part, bool *is,
                             rt_error *error);

/* If the output is whole but for records that failed, takes up its counts and sets `to_refill`. */
rt_status resume_take_missing(outputs *out, rt_error *error);

/* Where the text of an assembled output waits while it lacks records; false if that is too long. */
bool resume_kept_name(const spool *output, char name[PATH_MAX]);

/* For a run that starts afresh: refuses to discard a state that holds over ten minutes of work. */
rt_status restart_check_state(const char *state_path, const rt_observer *observer, rt_error *error);
/* The same for the state of this output, which it then removes. */
rt_status restart_remove_state(const char *path, spool_assembly assembly,
                               const rt_observer *observer, rt_error *error);

/* For a shard that starts afresh: refuses a folder with other files, which a merge would take for
 * the shard's, and a further output that another shard has begun. */
rt_status restart_check_shard(const outputs *out, rt_error *error);

/* Refuses to replace the result of another shard of this job. */
rt_status restart_check_output(const outputs *out, const char *path, shard part, rt_error *error);

#endif
