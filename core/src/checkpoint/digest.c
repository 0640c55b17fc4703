/* Hashes a checkpoint's files. One in the Hub cache is named by its hash, and must still have it.
 */
#include "checkpoint/checkpoint.h"

/* A piece at a time, so that the file is never resident as a whole. `second` may be NULL. */
static void add_file(sha *first, sha *second, mapped_file file) {
    const size_t piece = (size_t)1 << 20;
    for (size_t at = 0; at < file.bytes; at += piece) {
        const size_t bytes = file.bytes - at < piece ? file.bytes - at : piece;
        sha_add(first, file.data + at, bytes);
        if (second != NULL) {
            sha_add(second, file.data + at, bytes);
        }
        source_release(&(source_tensor){.data = file.data + at, .bytes = bytes, .mapped = true});
    }
}

/* Hashes a blob and compares that with its name. `whole`, if not NULL, gets the same bytes. */
static rt_status check_blob(const rt_checkpoint *checkpoint, size_t index, sha *whole,
                            char digest[RT_DIGEST_TEXT], rt_error *error) {
    const blob_link *link = &checkpoint->links.items[index];
    sha hash = sha256_start();
    add_file(&hash, whole, checkpoint->files.items[index]);
    if (!sha_finish(&hash, NULL, digest)) {
        return RT_FAIL_MEMORY(error);
    }
    const bool matches = strcmp(digest, link->checksum) == 0;
    blob_note_check(link, matches);
    return matches
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT,
                         "%s: %s is damaged in the Hub cache, as it does not match its checksum; "
                         "'rt pull' with the model's name downloads it again",
                         checkpoint->path, link->file);
}

static bool is_named_by_sha256(const rt_checkpoint *checkpoint, size_t index) {
    return strlen(checkpoint->links.items[index].checksum) == SHA256_DIGITS;
}

rt_status digest_check_blob(const rt_checkpoint *checkpoint, size_t index, rt_error *error) {
    char digest[RT_DIGEST_TEXT];
    return is_named_by_sha256(checkpoint, index) &&
                   !blob_is_checked(&checkpoint->links.items[index])
               ? check_blob(checkpoint, index, NULL, digest, error)
               : RT_OK;
}

rt_status rt_checkpoint_digest(const rt_checkpoint *checkpoint, char digest[RT_DIGEST_TEXT],
                               rt_error *error) {
    if (checkpoint->files.count == 1 && is_named_by_sha256(checkpoint, 0)) {
        return check_blob(checkpoint, 0, NULL, digest, error);
    }
    sha whole = sha256_start();
    rt_status status = RT_OK;
    for (size_t i = 0; status == RT_OK && i < checkpoint->files.count; i++) {
        if (is_named_by_sha256(checkpoint, i)) {
            status = check_blob(checkpoint, i, &whole, digest, error);
        } else {
            add_file(&whole, NULL, checkpoint->files.items[i]);
        }
    }
    return sha_finish(&whole, NULL, digest) || status != RT_OK ? status : RT_FAIL_MEMORY(error);
}

/* Each digest is of the one before it and the new bytes. */
rt_status rt_checkpoint_depend(rt_checkpoint *checkpoint, const void *data, size_t size,
                               rt_error *error) {
    sha hash = sha256_start();
    sha_add(&hash, checkpoint->extras_digest, RT_DIGEST_TEXT);
    sha_add(&hash, data, size);
    return sha_finish(&hash, NULL, checkpoint->extras_digest) ? RT_OK : RT_FAIL_MEMORY(error);
}
