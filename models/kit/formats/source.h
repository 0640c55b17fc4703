/* Where a task's records come from: a file, or the caller's memory. */
#ifndef RT_KIT_SOURCE_H
#define RT_KIT_SOURCE_H

#include "rt/family.h"

typedef struct record_source {
    const char *path;          /* "-" is standard input; for records, the option's key; or NULL */
    const rt_records *records; /* NULL for a file */
} record_source;

static inline record_source source_file(const char *path) { return (record_source){path, NULL}; }

/* What an option of the job's task names. The option sets `record_fields` to take records. */
record_source source_of(const rt_job *job, const rt_option *option);

/* Whether it can be read more than once: memory and regular files can, and pipes cannot. */
bool source_can_rewind(record_source from);

/* Finds a field of records in memory. The error names it. */
rt_status source_field(record_source from, const char *name, const rt_field **field,
                       rt_error *error);

/* One record's value as text, or NULL if it has none. A number is written into `digits`, and reads
 * back exactly. */
enum { SOURCE_DIGITS = 40 };
const char *source_text(const rt_field *field, uint64_t index, char digits[SOURCE_DIGITS]);

/* Starts a message about one record: "FILE:LINE", or "KEY[INDEX]" from memory. The readers count
 * records from memory as lines, so the one at index 0 is on line 1. */
typedef struct source_place {
    char text[1024];
} source_place;
source_place source_at(record_source from, uint64_t line);

/* For rt_records.origins: the index of the record on that line, or -1 for a file. */
static inline int64_t source_origin(record_source from, uint64_t line) {
    return from.records != NULL ? (int64_t)line - 1 : -1;
}

#endif
