#include "driver/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <htslib/bgzf.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

struct spool {
    const rt_observer *observer;
    spool_assembly assembly;
    const char *name; /* as the user gave it */
    char *final_path; /* with links followed */
    char *spool_path; /* NULL unless there is a spool of ours on disk */
    int descriptor;   /* −1 when writing to the observer */
    bool compressed;
    size_t pending;
    char block[BGZF_BLOCK_SIZE];
    char packed[BGZF_MAX_BLOCK_SIZE];
};

static bool ends_with(const char *path, size_t length, const char *suffix) {
    const size_t size = strlen(suffix);
    return length >= size && strncasecmp(path + length - size, suffix, size) == 0;
}

/* The length of the name without a suffix for compression. */
static size_t plain_length(const char *path) {
    const size_t length = strlen(path);
    return length - (ends_with(path, length, ".gz") ? 3 : ends_with(path, length, ".bgz") ? 4 : 0);
}

bool spool_has_suffix(const char *path, const char *suffix) {
    return path != NULL && ends_with(path, plain_length(path), suffix);
}

static rt_status fail(const spool *output, const char *action, rt_error *error) {
    const int code = errno;
    rt_status status = RT_ERROR_IO;
    if (code == EPIPE) {
        status = RT_ERROR_CLOSED;
    } else if (code == ENOENT || code == ENOTDIR || code == EISDIR || code == ENAMETOOLONG ||
               code == ELOOP) {
        status = RT_ERROR_INPUT;
    }
    rt_error_set(error, status, "%s: cannot %s: %s", output->name, action, strerror(code));
    return status;
}

static bool is_same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

rt_status spool_check_input(const char *path, const char *input, rt_error *error) {
    struct stat facts[2];
    const bool replaces =
        path != NULL && input != NULL && stat(path, &facts[0]) == 0 &&
        (strcmp(input, "-") == 0 ? fstat(STDIN_FILENO, &facts[1]) : stat(input, &facts[1])) == 0 &&
        S_ISREG(facts[0].st_mode) && is_same_file(&facts[0], &facts[1]);
    return replaces ? RT_FAIL(error, RT_ERROR_INPUT, "%s: the output would replace the input", path)
                    : RT_OK;
}

/* Where a chain of links ends, even if nothing is there yet; in new memory. */
static char *follow_links(const char *name, bool is_folder) {
    enum { MOST_LINKS = 40 };
    size_t end = strlen(name);
    while (end > 1 && name[end - 1] == '/' && is_folder) {
        end--;
    }
    char *path = strndup(name, end);
    char target[PATH_MAX];
    ssize_t length;
    for (int32_t links = 0; path != NULL && (length = readlink(path, target, sizeof target)) > 0;
         links++) {
        const char *slash = target[0] == '/' ? NULL : strrchr(path, '/');
        char *next;
        errno = ELOOP;
        if (links == MOST_LINKS ||
            asprintf(&next, "%.*s%.*s", slash == NULL ? 0 : (int)(slash + 1 - path), path,
                     (int)length, target) < 0) {
            next = NULL;
        }
        free(path);
        path = next;
    }
    return path;
}

/* The lock tells a spool that is being written from one that a killed run left behind. */
static rt_status claim_spool(spool *output, const char *path, rt_error *error) {
    output->descriptor = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0666);
    if (output->descriptor < 0) {
        return fail(output, "create", error);
    }
    struct stat opened;
    struct stat named;
    /* Some cluster file systems have no locks, and fail in another way. */
    if ((flock(output->descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) ||
        fstat(output->descriptor, &opened) != 0 || stat(path, &named) != 0 ||
        !is_same_file(&opened, &named)) {
        return RT_FAIL(error, RT_ERROR_IO, "%s: another run is writing it", output->name);
    }
    return ftruncate(output->descriptor, 0) == 0 ? RT_OK : fail(output, "create", error);
}

static rt_status open_file(spool *output, rt_error *error) {
    struct stat existing;
    struct stat standard;
    const bool exists = stat(output->name, &existing) == 0;
    /* A name such as /dev/stdout must not replace the file that the shell opened. */
    const bool is_standard =
        exists && fstat(STDOUT_FILENO, &standard) == 0 && is_same_file(&existing, &standard);
    if (output->assembly.assemble == NULL &&
        (is_standard || (exists && !S_ISREG(existing.st_mode)))) {
        output->descriptor = is_standard ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                                         : open(output->name, O_WRONLY | O_CLOEXEC);
        return output->descriptor >= 0 ? RT_OK : fail(output, "open", error);
    }
    if (exists && access(output->name, W_OK) != 0) {
        return fail(output, "replace", error);
    }
    output->final_path = follow_links(output->name, output->assembly.assemble != NULL);
    char *path;
    const char *tag = output->assembly.tag != NULL ? output->assembly.tag : "";
    const char *ending = exists && S_ISDIR(existing.st_mode) ? "/.rt-spool" : ".rt-spool";
    if (output->final_path == NULL ||
        asprintf(&path, "%s%s%s", output->final_path, ending, tag) < 0) {
        return fail(output, "create", error);
    }
    const rt_status status = claim_spool(output, path, error);
    if (status != RT_OK) {
        free(path);
        return status;
    }
    output->spool_path = path;
    if (exists && S_ISREG(existing.st_mode)) {
        fchmod(output->descriptor, existing.st_mode & 0777);
    }
    return RT_OK;
}

rt_status spool_open(const char *path, const rt_observer *observer, spool_assembly assembly,
                     spool **output, rt_error *error) {
    spool *made = calloc(1, sizeof *made);
    if (made == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    made->observer = observer;
    made->descriptor = -1;
    if (path != NULL && strcmp(path, "-") != 0) {
        made->name = path;
        made->assembly = assembly;
        made->compressed = assembly.assemble == NULL && plain_length(path) < strlen(path);
        const rt_status status = open_file(made, error);
        if (status != RT_OK) {
            spool_close(made);
            return status;
        }
    }
    *output = made;
    return RT_OK;
}

static rt_status write_all(const spool *output, const char *data, size_t size, rt_error *error) {
    while (size > 0) {
        const ssize_t written = write(output->descriptor, data, size);
        /* An interrupted write to a stalled pipe ends the task, or no signal could. */
        if (written < 0 && (errno != EINTR || output->spool_path == NULL)) {
            return fail(output, "write", error);
        }
        data += written > 0 ? written : 0;
        size -= written > 0 ? (size_t)written : 0;
    }
    return RT_OK;
}

/* With nothing pending, this writes the empty block that marks the end of a BGZF file. */
static rt_status write_block(spool *output, rt_error *error) {
    size_t size = sizeof output->packed;
    if (bgzf_compress(output->packed, &size, output->block, output->pending, -1) != 0) {
        return RT_FAIL(error, RT_ERROR_MEMORY, "%s: cannot compress", output->name);
    }
    output->pending = 0;
    return write_all(output, output->packed, size, error);
}

rt_status spool_write(spool *output, const void *data, size_t size, rt_error *error) {
    const rt_observer *observer = output->observer;
    if (output->descriptor < 0) {
        const bool is_wanted = observer->write != NULL && size > 0;
        return is_wanted ? observer->write(observer->context, data, size, error) : RT_OK;
    }
    if (!output->compressed) {
        return write_all(output, data, size, error);
    }
    for (size_t done = 0; done < size;) {
        const size_t room = sizeof output->block - output->pending;
        const size_t taken = size - done < room ? size - done : room;
        memcpy(output->block + output->pending, (const char *)data + done, taken);
        output->pending += taken;
        done += taken;
        if (taken == room) {
            RT_TRY(write_block(output, error));
        }
    }
    return RT_OK;
}

static rt_status assemble(const spool *output, rt_error *error) {
    FILE *written = fopen(output->spool_path, "rbe");
    if (written == NULL) {
        return fail(output, "read back", error);
    }
    const spool_assembly *how = &output->assembly;
    const rt_status status = how->assemble(how->context, written, output->final_path, error);
    fclose(written);
    return status;
}

rt_status spool_finish(spool *output, rt_error *error) {
    if (output->assembly.assemble != NULL) {
        return assemble(output, error);
    }
    if (output->pending > 0) {
        RT_TRY(write_block(output, error));
    }
    if (output->compressed) {
        RT_TRY(write_block(output, error));
    }
    if (output->spool_path == NULL) {
        return RT_OK;
    }
    /* A network file system may report a full disk only here. */
    if (fsync(output->descriptor) != 0 && errno != EINVAL) {
        return fail(output, "write", error);
    }
    if (rename(output->spool_path, output->final_path) != 0) {
        /* The results are whole, so they stay. */
        rt_error_set(error, RT_ERROR_IO, "%s: cannot replace: %s; the results are in %s",
                     output->name, strerror(errno), output->spool_path);
        free(output->spool_path);
        output->spool_path = NULL;
        return RT_ERROR_IO;
    }
    free(output->spool_path);
    output->spool_path = NULL;
    return RT_OK;
}

void spool_close(spool *output) {
    if (output == NULL) {
        return;
    }
    if (output->spool_path != NULL) {
        unlink(output->spool_path);
    }
    if (output->descriptor >= 0) {
        close(output->descriptor);
    }
    free(output->spool_path);
    free(output->final_path);
    free(output);
}
