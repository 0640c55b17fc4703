/* The driver of every record-by-record task. It numbers the records, keeps the model's batch full,
 * puts the results back in order, reports progress and writes the output. A task says only how to
 * read, compute and format a record. Memory does not grow with the number of records. */
#ifndef RT_COMMON_DRIVER_H
#define RT_COMMON_DRIVER_H

#include "driver/spool.h"
#include "formats/buffer.h"
#include "rt/family.h"

/* A record stays at its address from `read` until it has been formatted. */
typedef struct record {
    uint64_t index; /* in the whole job, from 0 */
    bool done;      /* the task sets this */
    void *data;     /* the task's own `record_size` bytes, zeroed before `read` */
} record;

typedef struct driver_task {
    const char *name;   /* the section with the `output` option */
    const char *unit;   /* a plural, such as "reads" */
    uint64_t total;     /* for progress; 0 if unknown */
    const char *header; /* written first; or NULL */
    size_t record_size;
    /* The most records between the oldest unwritten one and the newest. If it is too small, a slow
     * record makes the batch run part empty. */
    size_t window;
    void *context;

    /* Fills in the next record, or sets *end. */
    rt_status (*read)(void *context, record *next, bool *end, rt_error *error);
    /* Adds a record to the batch. False if there is no room, and it will be offered again. */
    bool (*admit)(void *context, record *next);
    /* Computes one step for the batch. Records may finish in any order. */
    rt_status (*advance)(void *context, rt_error *error);
    void (*format)(void *context, const record *finished, buffer *text);

    /* How many finished records may wait, beyond the window. When a whole batch ends at once,
     * writing it over several steps keeps a device's queue from running dry. */
    size_t backlog;

    /* A task that queues a record's work in `read` gives these two in place of `admit`. No record
     * joins while it `is_full`, except the first. After each step, `check` is offered every record
     * that is not done. */
    bool (*is_full)(void *context);
    rt_status (*check)(void *context, record *pending, rt_error *error);

    /* Frees what `read` put in a record, once it is formatted or the job has failed; or NULL. */
    void (*release)(void *context, record *finished);
    /* Called after the last record. A failure leaves no output file. May be NULL. */
    rt_status (*conclude)(void *context, rt_error *error);
    spool_assembly assembly; /* for output that cannot be appended to */
    const rt_option *output; /* NULL for driver_output */
} driver_task;

/* Every task that uses the driver lists this among its options, or one like it with aliases. */
extern const rt_option driver_output;
#define DRIVER_OUTPUT(other_keys)                                                                  \
    RT_OPTION("output", .letter = 'o', .placeholder = "FILE", .aliases = (other_keys),             \
              .help = "write here instead of to standard output; .gz compresses")

/* Also sets the unit, records and seconds of job->work. */
rt_status driver_run(const driver_task *task, const rt_job *job, rt_error *error);

#endif
