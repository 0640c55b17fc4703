/* Requests to the Hub, through libcurl. */
#ifndef RT_HUB_HTTP_H
#define RT_HUB_HTTP_H

#include "hub/hub.h"

typedef struct http_request {
    const char *url;
    uint64_t first_byte; /* a server may start from 0 all the same */
    long silent_seconds;
    void *context;
    /* Takes the body of a successful reply, piece by piece. `offset` is within the whole file. */
    rt_status (*take)(void *context, uint64_t offset, const char *data, size_t bytes,
                      rt_error *error);
    /* Called at least each second. A failure ends the request. It may be NULL. */
    rt_status (*tick)(void *context, rt_error *error);
} http_request;

typedef struct http_reply {
    long code;        /* 0 if none came */
    bool may_recover; /* the failure is of a kind that passes */
    bool has_no_address;
    long asked_seconds;          /* by Retry-After or RateLimit */
    char reason[64];             /* the Hub's X-Error-Code */
    char next_url[HUB_URL_SIZE]; /* the next page, or empty */
} http_reply;

/* Makes one attempt, and follows redirects. The token goes only to the endpoint's own scheme, host
 * and port. The Hub refuses a stale token even for a public model, so the request is then made once
 * more without it. */
rt_status http_get(hub_job *job, const http_request *request, http_reply *reply, rt_error *error);
void http_close(hub_job *job);

/* Notes in `reply` what one line of its header says. */
void http_read_header(const char *line, http_reply *reply);

/* Sleeps, calling the request's `tick` meanwhile, or else reporting that nothing has come yet. */
rt_status http_pause(const hub_job *job, const http_request *request, double seconds,
                     rt_error *error);

/* Reports the failure in `error`, and sleeps the longer the more `failures` have gone before. */
rt_status http_back_off(const hub_job *job, const http_request *request, const http_reply *reply,
                        int64_t failures, rt_error *error);

#endif
