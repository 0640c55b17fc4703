/* The one hook by which the core reaches a profiler, which the tools implement. */
#ifndef RT_DEVICE_PROFILER_H
#define RT_DEVICE_PROFILER_H

#include "rt/backend.h"
#include "rt/family.h"

/* What the host is doing. If it has entered several of these, the last in the list counts. */
typedef enum host_part {
    HOST_CALLER,
    HOST_START,
    HOST_TASK,
    HOST_ALLOCATE,
    HOST_DIGEST,
    HOST_CLOSE,
    HOST_LOAD,
    HOST_OPEN,
    HOST_COMPILE,
    HOST_PROFILE,
    HOST_UPLOAD,
    HOST_DOWNLOAD,
    HOST_LAUNCH,
    HOST_WAIT,
    HOST_PARTS
} host_part;

typedef struct profiler profiler;
struct plan;

/* Stands in for an executable on a profiled device, and times its steps. */
typedef struct meter meter;

struct profiler {
    /* Notes a device that has been opened. False if the profile has stopped. */
    bool (*adopt)(profiler *self, const char *name, const rt_backend *backend,
                  const rt_device_request *request, const rt_device_info *info);
    void (*destroy)(profiler *self);

    void (*enter)(profiler *self, host_part part);
    void (*leave)(profiler *self, host_part part);
    void (*count_transfer)(profiler *self, host_part part, size_t bytes);
    void (*count_task)(profiler *self, const char *task, const rt_work *work, rt_status status);

    rt_status (*compile)(rt_device *device, const struct plan *planned, const rt_step *const *steps,
                         meter **result, rt_error *error);
    void (*discard)(meter *program);
    /* On a device that queues work, it leaves the run pending, so that the host can overlap it. */
    rt_status (*run)(meter *program, rt_error *error);
    /* Waits for any pending run, and counts it. Call it before writing to scratch memory. */
    rt_status (*settle)(profiler *self, rt_error *error);
};

/* Runs a statement as one of the host's parts. `profile` may be NULL. */
#define PROFILED(profile, part, statement)                                                         \
    do {                                                                                           \
        profiler *const profiling = (profile);                                                     \
        if (profiling != NULL) {                                                                   \
            profiling->enter(profiling, part);                                                     \
        }                                                                                          \
        statement; /* NOLINT(bugprone-macro-parentheses) */                                        \
        if (profiling != NULL) {                                                                   \
            profiling->leave(profiling, part);                                                     \
        }                                                                                          \
    } while (0)

#endif
