#include "whole_file.h"

#include "atomic_file.h"
#include "descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool path_is_special(const char *path) {
    struct stat found;
    return descriptor_of(path) >= 0 ||
           (stat(path, &found) == 0 && !S_ISREG(found.st_mode) && !S_ISDIR(found.st_mode));
}

bool whole_file_open(const char *path, whole_file *file) {
    struct stat found;
    *file = (whole_file){NULL, "", ""};
    if (descriptor_of(path) >= 0) {
        fflush(stdout);
        const int copy = fcntl(descriptor_of(path), F_DUPFD_CLOEXEC, 0);
        file->stream = copy >= 0 ? fdopen(copy, "w") : NULL;
        if (file->stream == NULL && copy >= 0) {
            close(copy);
        }
        return file->stream != NULL;
    }
    if (path_is_special(path)) {
        file->stream = fopen(path, "we");
        return file->stream != NULL;
    }
    if (path[0] == '\0' || strlen(path) >= PATH_MAX ||
        (stat(path, &found) == 0 && S_ISDIR(found.st_mode))) {
        errno = path[0] == '\0' ? ENOENT : strlen(path) >= PATH_MAX ? ENAMETOOLONG : EISDIR;
        return false;
    }
    if (realpath(path, file->path) == NULL) {
        snprintf(file->path, sizeof file->path, "%s", path);
    }
    snprintf(file->part, sizeof file->part, "%s.%ld.part", file->path, (long)getpid());
    file->stream = fopen(file->part, "wxe");
    return file->stream != NULL;
}

bool whole_file_close(whole_file *file, bool keeps) {
    bool is_whole = keeps && !ferror(file->stream);
    is_whole = fclose(file->stream) == 0 && is_whole;
    if (file->part[0] != '\0') {
        is_whole = atomic_file_commit(file->part, file->path, is_whole);
    }
    return is_whole || !keeps;
}
