/* One of a task's outputs. */
#ifndef RT_KIT_FILE_H
#define RT_KIT_FILE_H

#include "driver/spool.h"

typedef struct driver_file {
    const char *format; /* a word, such as "fastq"; NULL is "text" */
    const char *path;   /* NULL in the first file is the output option's, and ends the list after */
    const char *part;   /* tells a job's files apart, such as "R2"; or NULL */
    int32_t level;      /* of compression, from 1 to 9; 0 is the usual */
    spool_assembly assembly; /* for output that cannot be appended to */
    const char *table;       /* in a folder of named files, the one that has the header; or NULL */
    const char *header;      /* starts it; or NULL. The first file's may be the task's instead. */
    /* In a folder, a record has a file for each of these, after its id. The list ends in NULL. */
    const char *const *endings;
    bool is_derived; /* the user did not give this path, but rt made it from another */
} driver_file;

#endif
