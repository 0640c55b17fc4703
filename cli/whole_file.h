/* A file that gets its name only when it is whole. A pipe or a device is written as it is. */
#ifndef RT_CLI_WHOLE_FILE_H
#define RT_CLI_WHOLE_FILE_H

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

typedef struct whole_file {
    FILE *stream;
    char path[PATH_MAX], part[PATH_MAX + 32]; /* `part` is empty for a pipe or a device */
} whole_file;

/* Whether it is a pipe, a device or an open descriptor. */
bool path_is_special(const char *path);

/* False, with errno set, if it cannot be opened. */
bool whole_file_open(const char *path, whole_file *file);

/* False, with errno set, if it was to be kept and could not be. */
bool whole_file_close(whole_file *file, bool keeps);

#endif
