/* Whether a file has the bytes that its name in the Hub cache promises. */
#include "hub/hub.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

static rt_status add_file(const hub_job *job, int descriptor, bool is_git, EVP_MD_CTX *digest,
                          rt_error *error) {
    char piece[1 << 16];
    const uint64_t size = (uint64_t)lseek(descriptor, 0, SEEK_END);
    if (is_git) {
        const int length = snprintf(piece, sizeof piece, "blob %" PRIu64, size);
        EVP_DigestUpdate(digest, piece, (size_t)length + 1);
    }
    ssize_t bytes;
    for (off_t at = 0; (bytes = pread(descriptor, piece, sizeof piece, at)) > 0; at += bytes) {
        EVP_DigestUpdate(digest, piece, (size_t)bytes);
        RT_TRY(hub_show_progress(job, (uint64_t)(at + bytes), size, error));
    }
    return bytes == 0
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_IO, "cannot read it from the cache: %s", strerror(errno));
}

rt_status hub_verify(const hub_job *job, int descriptor, const char *checksum, bool *matches,
                     rt_error *error) {
    const bool is_git = strlen(checksum) == SHA1_DIGITS;
    EVP_MD_CTX *digest = EVP_MD_CTX_new();
    const rt_status status =
        digest != NULL && EVP_DigestInit_ex(digest, is_git ? EVP_sha1() : EVP_sha256(), NULL) == 1
            ? add_file(job, descriptor, is_git, digest, error)
            : RT_FAIL(error, RT_ERROR_UNAVAILABLE, "libcrypto cannot compute the checksum");
    char digits[RT_DIGEST_TEXT];
    *matches = status == RT_OK && digest_finish(digest, digits) && strcmp(digits, checksum) == 0;
    EVP_MD_CTX_free(digest);
    RT_TRY(status);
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
