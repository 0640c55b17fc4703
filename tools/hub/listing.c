/* Asks the Hub which commit a revision is at, and which files that commit has. */
#include "checkpoint/checkpoint.h"
#include "hub/http.h"
#include "json_text.h"

#include <stdlib.h>

typedef struct body {
    char *text;
    size_t bytes, capacity;
} body;

static rt_status take_text(void *context, uint64_t offset, const char *data, size_t bytes,
                           rt_error *error) {
    body *kept = context;
    if (offset + bytes > MOST_JSON_BYTES) {
        return RT_FAIL(error, RT_ERROR_IO, "the server's answer is over the limit of 100 MB");
    }
    if (offset + bytes >= kept->capacity) {
        const size_t capacity = 2 * (offset + bytes) + 1;
        char *larger = realloc(kept->text, capacity);
        if (larger == NULL) {
            return RT_FAIL_MEMORY(error);
        }
        kept->text = larger;
        kept->capacity = capacity;
    }
    memcpy(kept->text + offset, data, bytes);
    kept->bytes = offset + bytes;
    return RT_OK;
}

static rt_status fail_answer(rt_error *error) {
    return RT_FAIL(error, RT_ERROR_IO,
                   "the server's answer is not the Hub's; check HF_ENDPOINT and any proxy");
}

static rt_status get_json(hub_job *job, const char *url, int64_t retries, http_reply *reply,
                          json_t **answer, rt_error *error) {
    body kept = {NULL, 0, 0};
    const http_request request = {.url = url,
                                  .silent_seconds = job->settings.lookup_seconds,
                                  .context = &kept,
                                  .take = take_text};
    rt_status status;
    for (int64_t failures = 0;; failures++) {
        kept.bytes = 0;
        status = http_get(job, &request, reply, error);
        /* A node with no way out should say so soon. */
        if (status == RT_OK || !reply->may_recover || failures >= retries ||
            (reply->has_no_address && failures > 0)) {
            break;
        }
        if ((status = http_back_off(job, &request, reply, failures, error)) != RT_OK) {
            break;
        }
    }
    *answer = NULL;
    if (status == RT_OK &&
        json_text_parse(kept.text, kept.bytes, 0, answer, NULL) == RT_ERROR_MEMORY) {
        status = RT_FAIL_MEMORY(error);
    }
    free(kept.text);
    return status;
}

static bool could_be_commit_of(const char *revision, const char *commit) {
    return hub_is_hexadecimal(commit, SHA1_DIGITS) &&
           (!hub_is_hexadecimal(revision, SHA1_DIGITS) || strcmp(revision, commit) == 0);
}

rt_status hub_find_commit(hub_job *job, int64_t retries, bool *is_unknown, rt_error *error) {
    char url[HUB_URL_SIZE];
    snprintf(url, sizeof url, "%s/api/models/%s/revision/", job->settings.endpoint,
             job->name.repository);
    hub_append_escaped(url, job->name.revision, "");
    http_reply reply;
    json_t *answer;
    rt_status status = get_json(job, url, retries, &reply, &answer, error);
    const char *commit = json_string_value(json_object_get(answer, "sha"));
    const bool lacks_revision = strcmp(reply.reason, "RevisionNotFound") == 0;
    *is_unknown = status != RT_OK && !lacks_revision;
    if (lacks_revision) {
        status = RT_FAIL(error, RT_ERROR_INPUT, "the repository has no branch, tag or commit '%s'",
                         job->name.revision);
    } else if (reply.code == 401 && job->is_token_refused) {
        status =
            RT_FAIL(error, RT_ERROR_INPUT,
                    "the Hub refuses the token (HTTP 401), and has no such public model; check "
                    "that the token gives access, and has not expired");
    } else if (reply.code == 401 || reply.code == 403 || reply.code == 404) {
        /* The Hub answers for a private repository as it does for none. */
        status =
            RT_FAIL(error, RT_ERROR_INPUT, "the Hub has no such model (HTTP %ld); %s", reply.code,
                    job->settings.token[0] != '\0'
                        ? "if it is private or gated, check that the token gives access"
                        : "if it is private or gated, set HF_TOKEN");
    } else if (status == RT_OK && could_be_commit_of(job->name.revision, commit)) {
        memcpy(job->commit, commit, sizeof job->commit);
    } else if (status == RT_OK) {
        status = fail_answer(error);
    } else if (status == RT_ERROR_CANCELLED) {
        *is_unknown = false;
    } else if (reply.code == 429) {
        rt_error_set(error, status, "the Hub has had too many requests from here (HTTP 429)");
    } else {
        rt_error_set(error, status, "the Hub cannot be reached: %s", error->message);
    }
    json_decref(answer);
    return status;
}

/* A file whose path could lead out of the cache is left out, and so can never be asked for. */
static rt_status add_page(const hub_job *job, const json_t *page, json_t *files, rt_error *error) {
    const size_t skipped = strlen(job->name.folder);
    for (size_t i = 0; i < json_array_size(page); i++) {
        json_t *facts = json_array_get(page, i);
        const char *type;
        const char *path;
        if (json_unpack(facts, "{s:s, s:s}", "type", &type, "path", &path) == 0 &&
            strcmp(type, "file") == 0 && hub_is_inner_path(path) &&
            strncmp(path, job->name.folder, skipped) == 0 &&
            json_object_set(files, path + skipped, facts) != 0) {
            return RT_FAIL_MEMORY(error);
        }
    }
    return json_is_array(page) ? RT_OK : fail_answer(error);
}

rt_status hub_list_files(hub_job *job, int64_t retries, json_t *files, rt_error *error) {
    enum { MOST_PAGES = 200 };
    char url[HUB_URL_SIZE];
    snprintf(url, sizeof url, "%s/api/models/%s/tree/%s?recursive=true", job->settings.endpoint,
             job->name.repository, job->commit);
    for (int32_t pages = 0; url[0] != '\0'; pages++) {
        if (pages == MOST_PAGES) {
            return RT_FAIL(error, RT_ERROR_IO, "its list of files is over the limit of %d pages",
                           MOST_PAGES);
        }
        http_reply reply;
        json_t *page;
        RT_TRY(get_json(job, url, retries, &reply, &page, error));
        const rt_status status = add_page(job, page, files, error);
        json_decref(page);
        RT_TRY(status);
        memcpy(url, reply.next_url, sizeof url);
    }
    return RT_OK;
}
