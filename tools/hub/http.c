#include "hub/http.h"

#include "library_file.h"

#define CURL_DISABLE_DEPRECATION /* CURLOPT_PROTOCOLS_STR came only with 7.85 */
#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <strings.h>
#include <time.h>

/* libcurl brings some thirty libraries with it, so only a run that needs it opens it. */
#define CURL_FUNCTIONS(X)                                                                          \
    X(version_info)                                                                                \
    X(global_init)                                                                                 \
    X(easy_init)                                                                                   \
    X(easy_cleanup)                                                                                \
    X(easy_reset)                                                                                  \
    X(easy_setopt)                                                                                 \
    X(easy_getinfo)                                                                                \
    X(easy_perform)                                                                                \
    X(easy_strerror)                                                                               \
    X(slist_append)                                                                                \
    X(slist_free_all)

static struct {
#define DECLARE(name) __typeof__(curl_##name) *(name);
    CURL_FUNCTIONS(DECLARE)
    bool is_ready;
} curl;

static bool find_function(void *library, const char *name, void *place) {
    void *function = library != NULL ? dlsym(library, name) : NULL;
    memcpy(place, &function, sizeof function);
    return function != NULL;
}

/* Before 7.83, libcurl would send the token along a redirect to another port or scheme. */
static void open_library(void) {
    void *library = dlopen(LIBRARY_FILE("curl.so.4"), RTLD_NOW | RTLD_LOCAL);
    library = library != NULL ? library : dlopen("libcurl-gnutls.so.4", RTLD_NOW | RTLD_LOCAL);
#define FIND(name) find_function(library, "curl_" #name, &curl.name) &&
    curl.is_ready = CURL_FUNCTIONS(FIND) curl.version_info(CURLVERSION_NOW)->version_num >=
                        CURL_VERSION_BITS(7, 83, 0) &&
                    curl.global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
}

static rt_status connect_once(hub_job *job, rt_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_library);
    if (!curl.is_ready) {
        return RT_FAIL(error, RT_ERROR_UNAVAILABLE,
                       "downloading needs libcurl.so.4 of version 7.83 or later; install that");
    }
    job->connection = job->connection != NULL ? job->connection : curl.easy_init();
    return job->connection != NULL ? RT_OK : RT_FAIL_MEMORY(error);
}

void http_close(hub_job *job) {
    if (job->connection != NULL) {
        curl.easy_cleanup(job->connection);
    }
}

enum { MOST_REDIRECTS = 10 };

typedef struct transfer {
    CURL *connection;
    const http_request *request;
    http_reply *reply;
    uint64_t received;
    rt_status status; /* of the request's own functions */
    rt_error *error;
    char fault[CURL_ERROR_SIZE];
} transfer;

static const char *header_value(const char *line, const char *name) {
    const size_t length = strlen(name);
    return strncasecmp(line, name, length) == 0 ? line + length + strspn(line + length, " ") : NULL;
}

/* Link: <URL>; rel="next", among others */
static void read_link(const char *value, http_reply *reply) {
    const char *relation = strstr(value, "rel=\"next\"");
    const char *start = relation != NULL ? memrchr(value, '<', (size_t)(relation - value)) : NULL;
    if (start != NULL) {
        snprintf(reply->next_url, sizeof reply->next_url, "%.*s", (int)strcspn(start + 1, ">"),
                 start + 1);
    }
}

static void ask_to_wait(http_reply *reply, long seconds) {
    reply->asked_seconds = seconds > reply->asked_seconds ? seconds : reply->asked_seconds;
}

/* -1 if the item, which ends at a comma, has no such parameter. */
static long parameter_of(const char *item, char key) {
    for (const char *at = item; *(at += strcspn(at, ";,")) == ';';) {
        at += 1 + strspn(at + 1, " ");
        if (at[0] == key && at[1] == '=') {
            return strtol(at + 2, NULL, 10);
        }
    }
    return -1;
}

/* RateLimit: "api";r=REQUESTS LEFT;t=SECONDS, for each limit. The seconds are rounded down. */
static void read_rate_limit(const char *value, http_reply *reply) {
    for (const char *item = value; item != NULL; item = strchr(item, ',')) {
        item += *item == ',';
        const long seconds = parameter_of(item, 't');
        if (parameter_of(item, 'r') == 0 && seconds < LONG_MAX) {
            ask_to_wait(reply, seconds + 1);
        }
    }
}

void http_read_header(const char *line, http_reply *reply) {
    const char *value;
    if (header_value(line, "HTTP/") != NULL) {
        *reply = (http_reply){0}; /* it follows a redirect */
    } else if ((value = header_value(line, "link:")) != NULL) {
        read_link(value, reply);
    } else if ((value = header_value(line, "retry-after:")) != NULL) {
        ask_to_wait(reply, strtol(value, NULL, 10));
    } else if ((value = header_value(line, "ratelimit:")) != NULL) {
        read_rate_limit(value, reply);
    } else if ((value = header_value(line, "x-error-code:")) != NULL) {
        snprintf(reply->reason, sizeof reply->reason, "%.60s", value);
    }
}

static size_t on_header(char *data, size_t size, size_t count, void *context) {
    char line[HUB_URL_SIZE] = "";
    memcpy(line, data, size * count < sizeof line ? size * count : 0);
    line[strcspn(line, "\r\n")] = '\0';
    http_read_header(line, ((transfer *)context)->reply);
    return size * count;
}

static size_t on_body(char *data, size_t size, size_t count, void *context) {
    enum { LONGEST_EXCUSE = 1 << 20 };
    transfer *state = context;
    const http_request *request = state->request;
    long code = 0;
    curl.easy_getinfo(state->connection, CURLINFO_RESPONSE_CODE, &code);
    const uint64_t offset = (code == 206 ? request->first_byte : 0) + state->received;
    state->received += size * count;
    if (code != 200 && code != 206) {
        return state->received < LONGEST_EXCUSE ? size * count : 0;
    }
    state->status = request->take(request->context, offset, data, size * count, state->error);
    return state->status == RT_OK ? size * count : 0;
}

static int on_progress(void *context, curl_off_t total, curl_off_t done, curl_off_t upload_total,
                       curl_off_t upload_done) {
    (void)total, (void)done, (void)upload_total, (void)upload_done;
    transfer *state = context;
    if (state->status == RT_OK && state->request->tick != NULL) {
        state->status = state->request->tick(state->request->context, state->error);
    }
    return state->status != RT_OK;
}

static bool is_at_endpoint(const hub_settings *settings, const char *url) {
    const char *host = strstr(settings->endpoint, "://") + 3;
    const size_t length = (size_t)(host - settings->endpoint) + strcspn(host, "/");
    return strncasecmp(url, settings->endpoint, length) == 0 && url[length] == '/';
}

static bool sends_token(const hub_job *job, const char *url) {
    return job->settings.token[0] != '\0' && !job->is_token_refused &&
           is_at_endpoint(&job->settings, url);
}

static CURLcode perform(const hub_job *job, transfer *state) {
    const hub_settings *settings = &job->settings;
    CURL *connection = state->connection;
    const http_request *request = state->request;
    struct curl_slist *headers = NULL;
    if (sends_token(job, request->url)) {
        char line[sizeof settings->token + 32];
        snprintf(line, sizeof line, "Authorization: Bearer %s", settings->token);
        if ((headers = curl.slist_append(NULL, line)) == NULL) {
            return CURLE_OUT_OF_MEMORY;
        }
    }
    char range[32];
    snprintf(range, sizeof range, "%llu-", (unsigned long long)request->first_byte);
    curl.easy_setopt(connection, CURLOPT_URL, request->url);
    const bool is_plain = strncmp(settings->endpoint, "http://", strlen("http://")) == 0;
    curl.easy_setopt(connection, CURLOPT_PROTOCOLS,
                     (long)(CURLPROTO_HTTPS | (is_plain ? CURLPROTO_HTTP : 0)));
    curl.easy_setopt(connection, CURLOPT_FOLLOWLOCATION, 1L);
    curl.easy_setopt(connection, CURLOPT_MAXREDIRS, (long)MOST_REDIRECTS);
    curl.easy_setopt(connection, CURLOPT_HTTPHEADER, headers);
    curl.easy_setopt(connection, CURLOPT_RANGE, request->first_byte > 0 ? range : NULL);
    curl.easy_setopt(connection, CURLOPT_USERAGENT, "rt/" RT_VERSION);
    curl.easy_setopt(connection, CURLOPT_NOSIGNAL, 1L);
    curl.easy_setopt(connection, CURLOPT_BUFFERSIZE, 1L << 18);
    curl.easy_setopt(connection, CURLOPT_CONNECTTIMEOUT, request->silent_seconds);
    curl.easy_setopt(connection, CURLOPT_LOW_SPEED_TIME, request->silent_seconds);
    curl.easy_setopt(connection, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl.easy_setopt(connection, CURLOPT_ERRORBUFFER, state->fault);
    curl.easy_setopt(connection, CURLOPT_HEADERFUNCTION, on_header);
    curl.easy_setopt(connection, CURLOPT_HEADERDATA, state);
    curl.easy_setopt(connection, CURLOPT_WRITEFUNCTION, on_body);
    curl.easy_setopt(connection, CURLOPT_WRITEDATA, state);
    curl.easy_setopt(connection, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl.easy_setopt(connection, CURLOPT_XFERINFODATA, state);
    curl.easy_setopt(connection, CURLOPT_NOPROGRESS, 0L);
    if (settings->certificates != NULL) {
        curl.easy_setopt(connection, CURLOPT_CAINFO, settings->certificates);
    }
    const CURLcode result = curl.easy_perform(connection);
    curl.easy_getinfo(connection, CURLINFO_RESPONSE_CODE, &state->reply->code);
    curl.slist_free_all(headers);
    return result;
}

static rt_status judge(const transfer *state, CURLcode result, rt_error *error) {
    http_reply *reply = state->reply;
    const long code = reply->code;
    if (state->status != RT_OK) {
        return state->status;
    }
    if (code >= 400 || (result == CURLE_OK && code != 200 && code != 206)) {
        reply->may_recover = code == 408 || code == 429 || code >= 500;
        return RT_FAIL(error, RT_ERROR_IO, "the server answered with HTTP status %ld", code);
    }
    if (result == CURLE_OK) {
        return RT_OK;
    }
    if (result == CURLE_UNSUPPORTED_PROTOCOL) {
        return RT_FAIL(error, RT_ERROR_IO, "the server points to a URL that is not https");
    }
    if (result == CURLE_TOO_MANY_REDIRECTS) {
        return RT_FAIL(error, RT_ERROR_IO, "the server redirects over %d times", MOST_REDIRECTS);
    }
    reply->has_no_address =
        result == CURLE_COULDNT_RESOLVE_HOST || result == CURLE_COULDNT_RESOLVE_PROXY;
    reply->may_recover = result != CURLE_PEER_FAILED_VERIFICATION &&
                         result != CURLE_SSL_CACERT_BADFILE && result != CURLE_URL_MALFORMAT;
    return RT_FAIL(error, RT_ERROR_IO, "%s",
                   state->fault[0] != '\0' ? state->fault : curl.easy_strerror(result));
}

static rt_status attempt(hub_job *job, const http_request *request, http_reply *reply,
                         rt_error *error) {
    *reply = (http_reply){0};
    RT_TRY(connect_once(job, error));
    transfer state = {
        .connection = job->connection, .request = request, .reply = reply, .error = error};
    const CURLcode result = perform(job, &state);
    const char *last_url = "";
    curl.easy_getinfo(job->connection, CURLINFO_EFFECTIVE_URL, &last_url);
    job->is_token_refused |= reply->code == 401 && sends_token(job, last_url);
    /* It keeps the connections, and forgets the pointers into this frame. */
    curl.easy_reset(job->connection);
    return judge(&state, result, error);
}

rt_status http_get(hub_job *job, const http_request *request, http_reply *reply, rt_error *error) {
    const bool was_refused = job->is_token_refused;
    const rt_status status = attempt(job, request, reply, error);
    if (job->is_token_refused == was_refused) {
        return status;
    }
    RT_TRY(attempt(job, request, reply, error));
    rt_say(job->observer, RT_WARNING,
           "%s: the Hub refuses the token, which may have expired; going on without it",
           job->typed);
    return RT_OK;
}

rt_status http_pause(const hub_job *job, const http_request *request, double seconds,
                     rt_error *error) {
    const double end = rt_clock_seconds() + seconds;
    while (rt_clock_seconds() < end) {
        nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
        RT_TRY(request->tick != NULL ? request->tick(request->context, error)
                                     : hub_show_progress(job, 0, 0, error));
    }
    return RT_OK;
}

rt_status http_back_off(const hub_job *job, const http_request *request, const http_reply *reply,
                        int64_t failures, rt_error *error) {
    enum { LONGEST_OWN = 60, LONGEST_ASKED = 301 /* the Hub counts over five minutes */ };
    /* The clock's low digits keep a cluster's jobs from all coming back at once. */
    const double spread = 1 + fmod(rt_clock_seconds() * 1e4, 1);
    const double seconds = fmax(fmin(ldexp(0.25, (int)failures), LONGEST_OWN) * spread,
                                fmin((double)reply->asked_seconds, LONGEST_ASKED));
    rt_say(job->observer, RT_NOTE, "%s: %.1000s; trying again in %.1f s", job->typed,
           error->message, seconds);
    return http_pause(job, request, seconds, error);
}
