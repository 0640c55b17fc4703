#include "checkpoint/blobs.h"

#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

blob_link blob_link_of(const char *path) {
    blob_link link = {.checksum = ""};
    char target[PATH_MAX] = "";
    const char *blob =
        readlink(path, target, sizeof target - 1) > 0 ? strstr(target, "../../blobs/") : NULL;
    const char *checksum = blob != NULL ? blob + strlen("../../blobs/") : "";
    const size_t digits = strspn(checksum, "0123456789abcdef");
    if (checksum[digits] != '\0' || (digits != SHA1_DIGITS && digits != SHA256_DIGITS)) {
        return link;
    }
    const char *slash = strrchr(path, '/');
    const char *name = slash != NULL ? slash + 1 : path;
    memcpy(link.checksum, checksum, digits);
    snprintf(link.file, sizeof link.file, "%.255s", name);
    struct stat facts;
    if (stat(path, &facts) != 0 ||
        snprintf(link.stamp_path, sizeof link.stamp_path, "%.*s%.*s../../.rt-checked/%s",
                 target[0] == '/' ? 0 : (int)(name - path), path, (int)(blob - target), target,
                 checksum) >= (int)sizeof link.stamp_path) {
        link.stamp_path[0] = '\0';
        return link;
    }
    link.changed = facts.st_ctim;
    snprintf(link.stamp, sizeof link.stamp, "%jd %jd.%09ld %ju %jd.%09ld\n",
             (intmax_t)facts.st_size, (intmax_t)facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec,
             (uintmax_t)facts.st_ino, (intmax_t)facts.st_ctim.tv_sec, facts.st_ctim.tv_nsec);
    return link;
}

/* A write in the clock tick of the check would leave the blob's time as it was. */
bool blob_is_checked(const blob_link *link) {
    const int descriptor = open(link->stamp_path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) {
        return false;
    }
    char stamp[BLOB_STAMP_SIZE] = "";
    struct stat facts;
    const bool is_read =
        fstat(descriptor, &facts) == 0 && read(descriptor, stamp, sizeof stamp - 1) > 0;
    close(descriptor);
    return is_read && strcmp(stamp, link->stamp) == 0 &&
           (facts.st_mtim.tv_sec != link->changed.tv_sec ||
            facts.st_mtim.tv_nsec != link->changed.tv_nsec);
}

void blob_note_check(const blob_link *link, bool matches) {
    const char *slash = strrchr(link->stamp_path, '/');
    if (slash == NULL || (matches && blob_is_checked(link))) {
        return;
    }
    unlink(link->stamp_path);
    if (!matches) {
        return;
    }
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s", (int)(slash - link->stamp_path), link->stamp_path);
    mkdir(folder, 0777);
    const int descriptor = open(link->stamp_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor >= 0) {
        dprintf(descriptor, "%s", link->stamp);
        close(descriptor);
    }
}
