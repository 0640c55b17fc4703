/* How results, messages and progress leave the library, which prints nothing itself. */
#ifndef RT_OBSERVER_H
#define RT_OBSERVER_H

#include "rt/records.h"
#include "rt/status.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum rt_level {
    RT_NOTE = 0,   /* --quiet hides it */
    RT_NOTICE = 1, /* nothing is wrong, but the user needs it: a seed that was picked */
    RT_WARNING = 2,
} rt_level;

/* Any function may be NULL. Each is called on the thread that called rt, and must not call rt. */
typedef struct rt_observer {
    size_t size; /* sizeof(rt_observer) */
    void *context;

    /* Takes the results of a task whose `output` is not set. A failure ends the task. */
    rt_status (*write)(void *context, const void *data, size_t bytes, rt_error *error);

    void (*message)(void *context, rt_level level, const char *text);

    /* Called after every step. `total` is 0 if unknown, and `unit` is a plural such as "reads".
     * Returning false ends the task with RT_ERROR_CANCELLED. */
    bool (*progress)(void *context, uint64_t done, uint64_t total, const char *unit);

    /* If this is set, it takes the results in place of `write`: a run of records at a time, in
     * order, lasting only for the call. A run ends where a field's shape changes. A task that has
     * no fields, such as `train`, still calls `write`. A failure ends the task. */
    rt_status (*results)(void *context, const rt_records *records, rt_error *error);
} rt_observer;

/* Seconds from an arbitrary start, on a clock that never goes back. */
RT_API double rt_clock_seconds(void);

RT_PRINTF(3, 4)
static inline void rt_say(const rt_observer *observer, rt_level level, const char *format, ...) {
    char text[RT_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (observer->message != NULL) {
        observer->message(observer->context, level, text);
    }
}

#endif
