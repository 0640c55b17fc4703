/* Whether a file has the bytes that its name in the Hub cache promises. */
#include "hub/hub.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

rt_status hub_verify(const hub_job *job, int descriptor, const char *checksum, bool *matches,
                     rt_error *error) {
    const bool is_git = strlen(checksum) == SHA1_DIGITS;
    const uint64_t size = (uint64_t)lseek(descriptor, 0, SEEK_END);
    sha hash = sha_start(is_git ? EVP_sha1() : EVP_sha256());
    if (is_git) {
        char header[32];
        sha_add(&hash, header, (size_t)snprintf(header, sizeof header, "blob %" PRIu64, size) + 1);
    }
    rt_status status = RT_OK;
    for (off_t offset = 0; status == RT_OK && sha_add_piece(&hash, descriptor, &offset);) {
        status = hub_show_progress(job, (uint64_t)offset, size, error);
    }
    char digits[RT_DIGEST_TEXT];
    if (!sha_finish(&hash, NULL, digits)) {
        return RT_FAIL(error, RT_ERROR_IO, "cannot read it from the Hub cache: %s",
                       strerror(errno));
    }
    RT_TRY(status);
    *matches = strcmp(digits, checksum) == 0;
    return job->verdicts == NULL ||
                   json_object_set_new(job->verdicts, checksum, json_boolean(*matches)) == 0
               ? RT_OK
               : RT_FAIL_MEMORY(error);
}

rt_status hub_test_blob(const hub_job *job, const char *path, const blob_link *link,
                        bool *is_damaged, rt_error *error) {
    *is_damaged = false;
    if (link->checksum[0] == '\0') {
        return RT_OK;
    }
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        return rt_fail_opening(error, path);
    }
    bool matches = false;
    const rt_status status = hub_verify(job, descriptor, link->checksum, &matches, error);
    close(descriptor);
    RT_TRY(status);
    *is_damaged = !matches;
    blob_note_check(link, matches);
    return RT_OK;
}

rt_status hub_find_damage(const hub_job *job, const char *path, bool *is_damaged, rt_error *error) {
    *is_damaged = false;
    if (job->verdicts == NULL) {
        return RT_OK;
    }
    const blob_link link = blob_link_of(path);
    const json_t *verdict = json_object_get(job->verdicts, link.checksum);
    if (verdict == NULL) {
        return hub_test_blob(job, path, &link, is_damaged, error);
    }
    *is_damaged = json_is_false(verdict);
    blob_note_check(&link, !*is_damaged);
    return RT_OK;
}
