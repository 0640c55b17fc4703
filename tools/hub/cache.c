/* The cache's paths, links and locks. Any number of processes may use it at once. */
#include "checkpoint/checkpoint.h"
#include "hub/hub.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* CACHE/AREAmodels--ORG--NAME/ and then the rest */
RT_PRINTF(5, 6)
static rt_status make_path(const hub_job *job, const char *area, char path[PATH_MAX],
                           rt_error *error, const char *format, ...) {
    const char *repository = job->name.repository;
    const int owner = (int)strcspn(repository, "/");
    int length = snprintf(path, PATH_MAX, "%s/%smodels--%.*s--%s/", job->settings.cache, area,
                          owner, repository, repository + owner + 1);
    if (length < PATH_MAX) {
        va_list arguments;
        va_start(arguments, format);
        length += vsnprintf(path + length, (size_t)(PATH_MAX - length), format, arguments);
        va_end(arguments);
    }
    return length < PATH_MAX ? RT_OK
                             : RT_FAIL(error, RT_ERROR_IO, "its path in the Hub cache is too long");
}

rt_status cache_snapshot_path(const hub_job *job, const char *file, char path[PATH_MAX],
                              rt_error *error) {
    RT_TRY(
        make_path(job, "", path, error, "snapshots/%s/%s%s", job->commit, job->name.folder, file));
    if (file[0] == '\0') {
        path[strlen(path) - 1] = '\0';
    }
    return RT_OK;
}

rt_status cache_blob_path(const hub_job *job, const char *checksum, const char *suffix,
                          char path[PATH_MAX], rt_error *error) {
    return make_path(job, "", path, error, "blobs/%s%s", checksum, suffix);
}

int64_t cache_file_size(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISREG(facts.st_mode) ? facts.st_size : -1;
}

rt_status cache_fail_write(const char *path, rt_error *error) {
    return RT_FAIL(error, RT_ERROR_IO, "cannot write %.1500s: %s; HF_HOME moves the Hub cache",
                   path, strerror(errno));
}

rt_status cache_make_room(const char *path, rt_error *error) {
    char folder[PATH_MAX];
    for (const char *slash = path; (slash = strchr(slash + 1, '/')) != NULL;) {
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        if (access(folder, F_OK) != 0 && mkdir(folder, 0777) != 0 && errno != EEXIST) {
            return cache_fail_write(folder, error);
        }
    }
    return RT_OK;
}

rt_status cache_link(const hub_job *job, const char *file, const char *checksum, int64_t bytes,
                     rt_error *error) {
    char path[PATH_MAX];
    RT_TRY(cache_snapshot_path(job, file, path, error));
    RT_TRY(cache_make_room(path, error));
    char inner[2 * HUB_NAME_SIZE];
    snprintf(inner, sizeof inner, "%s%s", job->name.folder, file);
    char target[PATH_MAX] = "../../";
    for (const char *slash = inner; (slash = strchr(slash, '/')) != NULL; slash++) {
        text_append(target, sizeof target, "../");
    }
    text_append(target, sizeof target, "blobs/%s", checksum);
    /* A good link is never replaced, as another process may be about to open it. */
    if (symlink(target, path) == 0 || cache_file_size(path) == bytes) {
        return RT_OK;
    }
    unlink(path);
    return symlink(target, path) == 0 || errno == EEXIST ? RT_OK : cache_fail_write(path, error);
}

rt_status cache_try_lock(const hub_job *job, const char *checksum, int *lock, rt_error *error) {
    enum { SHARED_WITH_GROUP = 0664 };
    char path[PATH_MAX];
    RT_TRY(make_path(job, ".locks/", path, error, "%s.lock", checksum));
    RT_TRY(cache_make_room(path, error));
    *lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, SHARED_WITH_GROUP);
    if (*lock < 0) {
        return cache_fail_write(path, error);
    }
    fchmod(*lock, SHARED_WITH_GROUP);
    /* Some cluster file systems have no flock, which costs only a repeated download. Python's
     * filelock may unlink a lock as it lets go, and one that has no name guards nothing. */
    struct stat facts;
    if ((flock(*lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) ||
        (fstat(*lock, &facts) == 0 && facts.st_nlink == 0)) {
        close(*lock);
        *lock = -1;
    }
    return RT_OK;
}

static rt_status absence_path(const hub_job *job, const char *file, char path[PATH_MAX],
                              rt_error *error) {
    return make_path(job, "", path, error, ".no_exist/%s/%s%s", job->commit, job->name.folder,
                     file);
}

presence cache_read_presence(const hub_job *job, const char *file) {
    char path[PATH_MAX];
    rt_error unused;
    if (absence_path(job, file, path, &unused) == RT_OK && cache_file_size(path) >= 0) {
        return PRESENCE_ABSENT;
    }
    json_t *tree;
    if (make_path(job, "", path, &unused, "trees/%s.json", job->commit) != RT_OK ||
        checkpoint_load_json(path, &tree, &unused) != RT_OK) {
        return PRESENCE_UNKNOWN;
    }
    snprintf(path, sizeof path, "%s%s", job->name.folder, file);
    const json_t *files = json_object_get(tree, "files");
    const presence known = !json_is_object(files)                 ? PRESENCE_UNKNOWN
                           : json_object_get(files, path) != NULL ? PRESENCE_LISTED
                                                                  : PRESENCE_ABSENT;
    json_decref(tree);
    return known;
}

void cache_mark_absent(const hub_job *job, const char *file) {
    char path[PATH_MAX];
    rt_error unused;
    const int mark =
        absence_path(job, file, path, &unused) == RT_OK && cache_make_room(path, &unused) == RT_OK
            ? open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666)
            : -1;
    if (mark >= 0) {
        close(mark);
    }
}

bool cache_read_commit(const hub_job *job, char commit[SHA1_DIGITS + 1]) {
    char path[PATH_MAX];
    rt_error unused;
    const char *revision = job->name.revision;
    if (hub_is_hexadecimal(revision, SHA1_DIGITS)) {
        memcpy(commit, revision, SHA1_DIGITS + 1);
        return true;
    }
    FILE *file =
        make_path(job, "", path, &unused, "refs/%s", revision) == RT_OK ? fopen(path, "re") : NULL;
    if (file == NULL) {
        return false;
    }
    commit[fread(commit, 1, SHA1_DIGITS, file)] = '\0';
    fclose(file);
    return hub_is_hexadecimal(commit, SHA1_DIGITS);
}

rt_status cache_write_commit(const hub_job *job, rt_error *error) {
    char known[SHA1_DIGITS + 1];
    if (cache_read_commit(job, known) && strcmp(known, job->commit) == 0) {
        return RT_OK;
    }
    char path[PATH_MAX];
    RT_TRY(make_path(job, "", path, error, "refs/%s", job->name.revision));
    RT_TRY(cache_make_room(path, error));
    /* Not truncated first, so that no reader finds an old commit gone and no new one. */
    const int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    const bool is_written = file >= 0 && write(file, job->commit, SHA1_DIGITS) == SHA1_DIGITS &&
                            ftruncate(file, SHA1_DIGITS) == 0;
    const rt_status status = is_written ? RT_OK : cache_fail_write(path, error);
    if (file >= 0) {
        close(file);
    }
    return status;
}
