#include "formats/digest.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static EVP_MD_CTX *start(void) {
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    if (context != NULL && EVP_DigestInit_ex(context, EVP_sha256(), NULL) != 1) {
        EVP_MD_CTX_free(context);
        return NULL;
    }
    return context;
}

static rt_status finish(EVP_MD_CTX *context, digest *made, rt_error *error) {
    const bool is_fine = context != NULL && EVP_DigestFinal_ex(context, made->bytes, NULL) == 1;
    EVP_MD_CTX_free(context);
    return is_fine ? RT_OK : RT_FAIL_MEMORY(error);
}

rt_status digest_of(const digest_part *parts, size_t count, digest *made, rt_error *error) {
    EVP_MD_CTX *context = start();
    for (size_t i = 0; context != NULL && i < count; i++) {
        EVP_DigestUpdate(context, parts[i].data, parts[i].size);
    }
    return finish(context, made, error);
}

rt_status digest_of_file(const char *path, digest *made, rt_error *error) {
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) {
        return rt_fail_opening(error, path);
    }
    struct stat facts;
    if (fstat(descriptor, &facts) != 0 || !S_ISREG(facts.st_mode)) {
        close(descriptor);
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: not a regular file", path);
    }
    EVP_MD_CTX *context = start();
    char piece[1 << 15];
    ssize_t size = 0;
    while (context != NULL && (size = read(descriptor, piece, sizeof piece)) > 0) {
        EVP_DigestUpdate(context, piece, (size_t)size);
    }
    const int reason = errno;
    close(descriptor);
    RT_TRY(finish(context, made, error));
    return size == 0 ? RT_OK
                     : RT_FAIL(error, RT_ERROR_IO, "%s: cannot read: %s", path, strerror(reason));
}

const char *digest_text(const digest *given, char text[RT_DIGEST_TEXT]) {
    for (size_t i = 0; i < sizeof given->bytes; i++) {
        snprintf(text + 2 * i, 3, "%02x", given->bytes[i]);
    }
    return text;
}
