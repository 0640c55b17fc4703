/* Hashes a checkpoint's files. One in the Hub cache is named by its hash, and must still have it.
 */
#include "checkpoint/checkpoint.h"

bool digest_finish(EVP_MD_CTX *context, char digest[RT_DIGEST_TEXT]) {
    unsigned char sum[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    const bool is_fine = EVP_DigestFinal_ex(context, sum, &length) == 1;
    for (size_t i = 0; is_fine && i < length; i++) {
        snprintf(digest + 2 * i, 3, "%02x", sum[i]);
    }
    return is_fine;
}

/* A piece at a time, so that the file is never resident as a whole. `second` may be NULL. */
static bool add_file(EVP_MD_CTX *first, EVP_MD_CTX *second, mapped_file file) {
    const size_t piece = (size_t)1 << 20;
    bool is_fine = true;
    for (size_t at = 0; is_fine && at < file.bytes; at += piece) {
        const size_t bytes = file.bytes - at < piece ? file.bytes - at : piece;
        is_fine = EVP_DigestUpdate(first, file.data + at, bytes) == 1 &&
                  (second == NULL || EVP_DigestUpdate(second, file.data + at, bytes) == 1);
        source_release(&(source_tensor){.data = file.data + at, .bytes = bytes, .mapped = true});
    }
    return is_fine;
}

/* `hash` has had the whole blob. */
static rt_status judge_blob(const rt_checkpoint *checkpoint, const blob_link *link,
                            EVP_MD_CTX *hash, rt_error *error) {
    char digest[RT_DIGEST_TEXT];
    if (!digest_finish(hash, digest)) {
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

rt_status digest_check_blob(const rt_checkpoint *checkpoint, size_t index, rt_error *error) {
    const blob_link *link = &checkpoint->links.items[index];
    if (strlen(link->checksum) != SHA256_DIGITS || blob_is_checked(link)) {
        return RT_OK;
    }
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    const rt_status status = hash != NULL && EVP_DigestInit_ex(hash, EVP_sha256(), NULL) == 1 &&
                                     add_file(hash, NULL, checkpoint->files.items[index])
                                 ? judge_blob(checkpoint, link, hash, error)
                                 : RT_FAIL_MEMORY(error);
    EVP_MD_CTX_free(hash);
    return status;
}

static rt_status add_and_check(const rt_checkpoint *checkpoint, size_t index, EVP_MD_CTX *whole,
                               EVP_MD_CTX *single, rt_error *error) {
    const mapped_file file = checkpoint->files.items[index];
    const blob_link *link = &checkpoint->links.items[index];
    if (strlen(link->checksum) != SHA256_DIGITS) {
        return add_file(whole, NULL, file) ? RT_OK : RT_FAIL_MEMORY(error);
    }
    /* The first file's hash is that of the whole so far. */
    const bool is_added =
        index == 0
            ? add_file(whole, NULL, file) && EVP_MD_CTX_copy_ex(single, whole) == 1
            : EVP_DigestInit_ex(single, EVP_sha256(), NULL) == 1 && add_file(whole, single, file);
    return is_added ? judge_blob(checkpoint, link, single, error) : RT_FAIL_MEMORY(error);
}

rt_status rt_checkpoint_digest(const rt_checkpoint *checkpoint, char digest[RT_DIGEST_TEXT],
                               rt_error *error) {
    EVP_MD_CTX *whole = EVP_MD_CTX_new();
    EVP_MD_CTX *single = EVP_MD_CTX_new();
    rt_status status =
        whole != NULL && single != NULL && EVP_DigestInit_ex(whole, EVP_sha256(), NULL) == 1
            ? RT_OK
            : RT_FAIL_MEMORY(error);
    for (size_t i = 0; status == RT_OK && i < checkpoint->files.count; i++) {
        status = add_and_check(checkpoint, i, whole, single, error);
    }
    if (status == RT_OK && !digest_finish(whole, digest)) {
        status = RT_FAIL_MEMORY(error);
    }
    EVP_MD_CTX_free(whole);
    EVP_MD_CTX_free(single);
    return status;
}

/* Each digest is of the one before it and the new bytes. */
rt_status rt_checkpoint_depend(rt_checkpoint *checkpoint, const void *data, size_t size,
                               rt_error *error) {
    char *digest = checkpoint->extras_digest;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    const bool is_fine = context != NULL && EVP_DigestInit_ex(context, EVP_sha256(), NULL) == 1 &&
                         EVP_DigestUpdate(context, digest, RT_DIGEST_TEXT) == 1 &&
                         EVP_DigestUpdate(context, data, size) == 1 &&
                         digest_finish(context, digest);
    EVP_MD_CTX_free(context);
    return is_fine ? RT_OK : RT_FAIL_MEMORY(error);
}
