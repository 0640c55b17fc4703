#include "base/guard.h"

#include <unistd.h>

static _Thread_local guard *current;

guard *guard_swap(guard *next) {
    guard *before = current;
    current = next;
    return before;
}

/* The time tells a file from a later one that was given its inode. */
static bool is_same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino &&
           a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

rt_status rt_guard_input(const char *path, rt_error *error) {
    struct stat facts;
    if (current == NULL || path == NULL ||
        (strcmp(path, "-") == 0 ? fstat(STDIN_FILENO, &facts) : stat(path, &facts)) != 0 ||
        !S_ISREG(facts.st_mode)) {
        return RT_OK;
    }
    struct stat *kept = LIST_PUSH(&current->files);
    if (kept == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    *kept = facts;
    return RT_OK;
}

rt_status rt_guard_output(const char *path, rt_error *error) {
    struct stat facts;
    if (path == NULL || strcmp(path, "-") == 0 || stat(path, &facts) != 0) {
        return RT_OK;
    }
    for (const guard *each = current; each != NULL; each = each->outer) {
        for (size_t i = 0; i < each->files.count; i++) {
            if (is_same_file(&each->files.items[i], &facts)) {
                return RT_FAIL(error, RT_ERROR_INPUT, "%s: the output would replace %s", path,
                               each->what);
            }
        }
    }
    return RT_OK;
}
