#include "checkpoint/origins.h"

rt_status origins_add(origins *files, const char *path, rt_error *error) {
    struct stat facts;
    if (stat(path, &facts) != 0) {
        return RT_OK;
    }
    struct stat *kept = LIST_PUSH(files);
    if (kept == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    *kept = facts;
    return RT_OK;
}

/* The time tells a file from a later one that was given its inode. */
static bool is_same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino &&
           a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

bool origins_have(const origins *files, const char *path) {
    struct stat facts;
    if (stat(path, &facts) != 0) {
        return false;
    }
    for (size_t i = 0; i < files->count; i++) {
        if (is_same_file(&files->items[i], &facts)) {
            return true;
        }
    }
    return false;
}
