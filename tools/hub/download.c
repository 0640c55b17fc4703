/* Downloads one file: under its lock, from where it last stopped, and checked before it is named.
 *
 * Every write goes to its own offset and nothing truncates, so even processes whose lock does not
 * hold only write the same bytes twice. */
#include "atomic_file.h"
#include "hub/http.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct download {
    hub_job *job;
    const char *file;
    const char *checksum;
    uint64_t bytes, done;
    char blob[PATH_MAX], partial[PATH_MAX];
    int descriptor;
    http_request request;
} download;

static uint64_t megabytes(uint64_t bytes) { return (bytes + 999999) / 1000000; }

rt_status hub_show_progress(const hub_job *job, uint64_t done, uint64_t total, rt_error *error) {
    const rt_observer *observer = job->observer;
    if (observer->progress != NULL &&
        !observer->progress(observer->context, megabytes(done), megabytes(total), "MB")) {
        return RT_FAIL(error, RT_ERROR_CANCELLED, "stopped");
    }
    return RT_OK;
}

static rt_status show_progress(void *context, rt_error *error) {
    const download *state = context;
    return hub_show_progress(state->job, state->done, state->bytes, error);
}

static rt_status take_bytes(void *context, uint64_t offset, const char *data, size_t bytes,
                            rt_error *error) {
    download *state = context;
    if (offset + bytes > state->bytes) {
        return RT_FAIL(error, RT_ERROR_IO, "the server sends more than its %" PRIu64 " bytes",
                       state->bytes);
    }
    for (size_t done = 0; done < bytes;) {
        const ssize_t written =
            pwrite(state->descriptor, data + done, bytes - done, (off_t)(offset + done));
        if (written < 0 && errno != EINTR) {
            return cache_fail_write(state->partial, error);
        }
        done += written > 0 ? (size_t)written : 0;
    }
    state->done = offset + bytes;
    return show_progress(state, error);
}

static rt_status attempt(download *state, http_reply *reply, rt_error *error) {
    state->request.first_byte = state->done;
    const rt_status status = http_get(state->job, &state->request, reply, error);
    if (reply->code == 401 || reply->code == 403) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "access is refused (HTTP %ld); if the model is gated, accept its terms on "
                       "its page and set HF_TOKEN",
                       reply->code);
    }
    if (status == RT_OK && state->done < state->bytes) {
        reply->may_recover = true;
        return RT_FAIL(error, RT_ERROR_IO,
                       "the server stopped after %" PRIu64 " of %" PRIu64 " bytes", state->done,
                       state->bytes);
    }
    return status;
}

/* Only failures with no progress between them count against the retries. */
static rt_status receive(download *state, rt_error *error) {
    uint64_t furthest = state->done;
    for (int64_t failures = 0; state->done < state->bytes; failures++) {
        http_reply reply;
        const rt_status status = attempt(state, &reply, error);
        if (state->done > furthest) {
            furthest = state->done;
            failures = 0;
        }
        if (status == RT_OK || !reply.may_recover || failures >= state->job->retries) {
            return status;
        }
        RT_TRY(http_back_off(state->job, &state->request, &reply, failures, error));
    }
    return RT_OK;
}

static bool has_blob(const download *state) {
    return cache_file_size(state->blob) == (int64_t)state->bytes;
}

static rt_status fill_partial(download *state, bool *matches, rt_error *error) {
    state->done = (uint64_t)lseek(state->descriptor, 0, SEEK_END);
    RT_TRY(show_progress(state, error));
    if (state->bytes >= 1000000) {
        rt_say(state->job->observer, RT_NOTE, "%s: %s %s (%" PRIu64 " MB)", state->job->typed,
               state->done > 0 ? "resuming" : "downloading", state->file, megabytes(state->bytes));
    }
    RT_TRY(receive(state, error));
    /* It is read back, to cover what earlier runs wrote too. */
    RT_TRY(hub_verify(state->job, state->descriptor, state->checksum, matches, error));
    const bool is_stored = atomic_file_commit(state->partial, state->blob, *matches);
    return is_stored || !*matches || has_blob(state) ? RT_OK : cache_fail_write(state->blob, error);
}

/* A second round mends a piece that was damaged on disk or on its way. */
static rt_status make_blob(download *state, rt_error *error) {
    RT_TRY(cache_make_room(state->blob, error));
    bool matches = false;
    for (int32_t round = 0; round < 2 && !matches; round++) {
        state->descriptor = open(state->partial, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
        if (state->descriptor < 0) {
            return cache_fail_write(state->partial, error);
        }
        const rt_status status = fill_partial(state, &matches, error);
        close(state->descriptor);
        RT_TRY(status);
    }
    return matches ? RT_OK
                   : RT_FAIL(error, RT_ERROR_IO, "twice what came did not match its checksum, %s",
                             state->checksum);
}

static rt_status make_blob_under_lock(download *state, rt_error *error) {
    int lock = -1;
    for (bool is_first = true; !has_blob(state); is_first = false) {
        RT_TRY(cache_try_lock(state->job, state->checksum, &lock, error));
        if (lock >= 0) {
            const rt_status status = has_blob(state) ? RT_OK : make_blob(state, error);
            close(lock);
            return status;
        }
        if (is_first) {
            rt_say(state->job->observer, RT_NOTE,
                   "%s: waiting for another process that is downloading %s", state->job->typed,
                   state->file);
        }
        const int64_t written = cache_file_size(state->partial);
        state->done = written > 0 ? (uint64_t)written : state->done;
        RT_TRY(http_pause(state->job, &state->request, 0.2, error));
    }
    return RT_OK;
}

static rt_status read_facts(const json_t *facts, download *state, rt_error *error) {
    /* A file that is kept in LFS is known by its SHA-256, instead of Git's SHA-1. */
    const json_t *large = json_object_get(facts, "lfs");
    const bool is_large = json_is_object(large);
    facts = is_large ? large : facts;
    const json_t *size = json_object_get(facts, "size");
    state->checksum = json_string_value(json_object_get(facts, "oid"));
    state->bytes = (uint64_t)json_integer_value(size);
    /* The Hub masks the checksums of a gated model. */
    if (!json_is_integer(size) || json_integer_value(size) < 0 ||
        !hub_is_hexadecimal(state->checksum, is_large ? SHA256_DIGITS : SHA1_DIGITS)) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "the Hub gives no size and checksum for it; if the model is gated, accept "
                       "its terms on its page and set HF_TOKEN");
    }
    return RT_OK;
}

static rt_status store(download *state, const char *link, rt_error *error) {
    if (cache_file_size(link) == (int64_t)state->bytes) {
        return RT_OK;
    }
    RT_TRY(make_blob_under_lock(state, error));
    return cache_link(state->job, state->file, state->checksum, (int64_t)state->bytes, error);
}

static rt_status mend(download *state, const char *link, rt_error *error) {
    rt_say(state->job->observer, RT_WARNING,
           "%s: %s does not match its checksum in the Hub cache; downloading it again",
           state->job->typed, state->file);
    if ((unlink(state->blob) != 0 && errno != ENOENT) || (unlink(link) != 0 && errno != ENOENT)) {
        return cache_fail_write(link, error);
    }
    return store(state, link, error);
}

static rt_status fetch(hub_job *job, const char *file, const json_t *facts, rt_error *error) {
    download state = {.job = job, .file = file};
    RT_TRY(read_facts(facts, &state, error));
    char link[PATH_MAX];
    RT_TRY(cache_snapshot_path(job, file, link, error));
    RT_TRY(cache_blob_path(job, state.checksum, "", state.blob, error));
    RT_TRY(cache_blob_path(job, state.checksum, ".incomplete", state.partial, error));
    char url[HUB_URL_SIZE];
    snprintf(url, sizeof url, "%s/%s/resolve/%s/", job->settings.endpoint, job->name.repository,
             job->commit);
    hub_append_escaped(url, job->name.folder, "/");
    hub_append_escaped(url, file, "/");
    state.request = (http_request){.url = url,
                                   .silent_seconds = job->settings.download_seconds,
                                   .context = &state,
                                   .take = take_bytes,
                                   .tick = show_progress};
    RT_TRY(store(&state, link, error));
    bool is_damaged;
    RT_TRY(hub_find_damage(job, link, &is_damaged, error));
    return is_damaged ? mend(&state, link, error) : RT_OK;
}

rt_status hub_download(hub_job *job, const char *file, const json_t *facts, rt_error *error) {
    const rt_status status = fetch(job, file, facts, error);
    return status == RT_OK ? RT_OK : RT_FAIL(error, status, "%s: %s", file, error->message);
}
