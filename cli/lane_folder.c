#include "lanes.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

/* The file "lanes" is this, the number of lanes, and their shared random seed. */
#define LANES_START "rt-lanes 1 "

static bool is_file_or_folder(const char *output) {
    struct stat facts;
    struct stat standard;
    if (output == NULL || strcmp(output, "-") == 0 || stat(output, &facts) != 0) {
        return output != NULL && strcmp(output, "-") != 0;
    }
    return (S_ISREG(facts.st_mode) || S_ISDIR(facts.st_mode)) &&
           (fstat(STDOUT_FILENO, &standard) != 0 || standard.st_dev != facts.st_dev ||
            standard.st_ino != facts.st_ino);
}

void lane_folder_find(const char *output, lane_folder *found) {
    *found = (lane_folder){.is_temporary = !is_file_or_folder(output), .lock = -1};
    if (found->is_temporary) {
        const char *parent = getenv("TMPDIR");
        snprintf(found->path, sizeof found->path, "%s/rt-lanes-XXXXXX",
                 parent != NULL && parent[0] != '\0' ? parent : "/tmp");
        return;
    }
    size_t size = strlen(output);
    while (size > 1 && output[size - 1] == '/') {
        size--;
    }
    snprintf(found->path, sizeof found->path, "%.*s.rt-lanes", (int)size, output);
}

/* A lane's files start with its number. */
bool lane_folder_has_work(const lane_folder *folder) {
    DIR *files = opendir(folder->path);
    bool has = false;
    for (const struct dirent *entry; files != NULL && !has && (entry = readdir(files)) != NULL;) {
        has = entry->d_name[0] >= '0' && entry->d_name[0] <= '9';
    }
    if (files != NULL) {
        closedir(files);
    }
    return has;
}

static rt_status fail_folder(const lane_folder *folder, rt_error *error) {
    const rt_status status = errno == ENOENT || errno == ENOTDIR ? RT_ERROR_INPUT : RT_ERROR_IO;
    rt_error_set(error, status, "%s: cannot write: %s", folder->path, strerror(errno));
    return status;
}

/* The lanes of a run that was killed hold its lock until they have saved their work. */
static rt_status take_lock(lane_folder *folder, rt_error *error) {
    enum { TRIES = 240, MICROSECONDS = 50000 };
    char path[PATH_MAX + 8];
    snprintf(path, sizeof path, "%s/lanes", folder->path);
    const int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (descriptor < 0) {
        return fail_folder(folder, error);
    }
    for (int32_t i = 0; flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; i++) {
        if (i == TRIES) {
            close(descriptor);
            return RT_FAIL(error, RT_ERROR_IO, "%s: another run is writing it", folder->path);
        }
        usleep(MICROSECONDS);
    }
    folder->lock = descriptor;
    return RT_OK;
}

static rt_status read_lanes(lane_folder *folder, rt_error *error) {
    char line[128] = "";
    char *end = line;
    long count = 0;
    if (read(folder->lock, line, sizeof line - 1) > 0 &&
        strncmp(line, LANES_START, strlen(LANES_START)) == 0) {
        count = strtol(line + strlen(LANES_START), &end, 10);
        folder->lanes.noise = strtoull(end, &end, 10);
    }
    if (count < 1 || count > RT_MOST_LANES || *end != '\n') {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: it is damaged, or from a later rt; remove it to start afresh",
                       folder->path);
    }
    folder->lanes.count = (int32_t)count;
    return RT_OK;
}

static rt_status write_lanes(lane_folder *folder, rt_error *error) {
    rt_lane *lanes = &folder->lanes;
    return getentropy(&lanes->noise, sizeof lanes->noise) == 0 && ftruncate(folder->lock, 0) == 0 &&
                   dprintf(folder->lock, LANES_START "%d %" PRIu64 "\n", lanes->count,
                           lanes->noise) > 0 &&
                   (fsync(folder->lock) == 0 || errno == EINVAL)
               ? RT_OK
               : fail_folder(folder, error);
}

rt_status lane_folder_open(lane_folder *folder, bool resumes, int32_t count, rt_error *error) {
    folder->lanes = (rt_lane){.size = sizeof(rt_lane), .count = count, .folder = folder->path};
    if (folder->is_temporary ? mkdtemp(folder->path) == NULL
                             : mkdir(folder->path, 0777) != 0 && errno != EEXIST) {
        return fail_folder(folder, error);
    }
    RT_TRY(take_lock(folder, error));
    folder->is_resumed = lane_folder_has_work(folder);
    if (folder->is_resumed && !resumes) {
        return RT_FAIL(
            error, RT_ERROR_INPUT,
            "%s: it holds an unfinished run; give --resume, or remove it to start afresh",
            folder->path);
    }
    return folder->is_resumed ? read_lanes(folder, error) : write_lanes(folder, error);
}

/* The lanes' own file goes last, so that what a kill leaves can still be resumed. */
static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts;
    (void)kind;
    if (place->level > 1 || (place->level == 1 && strcmp(path + place->base, "lanes") != 0)) {
        remove(path);
    }
    return 0;
}

void lane_folder_close(lane_folder *folder, bool keeps) {
    if (folder->lock < 0) {
        return;
    }
    if (!keeps) {
        char path[PATH_MAX + 8];
        snprintf(path, sizeof path, "%s/lanes", folder->path);
        nftw(folder->path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
        unlink(path);
    }
    close(folder->lock);
    rmdir(folder->path);
}
