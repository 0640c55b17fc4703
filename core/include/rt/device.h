/* An opened device, as a model sees it. Any thread may use one; calls take turns. */
#ifndef RT_DEVICE_H
#define RT_DEVICE_H

#include "rt/status.h"
#include "rt/tensor.h"

typedef struct rt_device rt_device;

/* The row count to build a graph for when a step has `rows`: the same or more. Rounding up keeps
 * the number of compiled graphs small. */
RT_API int64_t rt_device_bucket(rt_device *device, int64_t rows);

/* The rows per step past which the device gets no faster. */
RT_API int64_t rt_device_best_rows(const rt_device *device);

/* How many runs to post between two waits, to keep the device busy while the host works. It is 0 if
 * the device works only during a call. */
RT_API int32_t rt_device_queue_depth(const rt_device *device);

/* Bytes that may still be allocated, within `[runtime] memory_limit`. */
RT_API uint64_t rt_device_room(rt_device *device);

/* The most bytes in one piece, such as a program's scratch memory; UINT64_MAX for no limit. */
RT_API uint64_t rt_device_largest_buffer(const rt_device *device);

/* Writes a size for a message, such as "1.21 GB", and returns `text`. */
#define RT_SIZE_TEXT 32
static inline const char *rt_size_text(uint64_t bytes, char text[RT_SIZE_TEXT]) {
    static const char *const units[] = {"bytes", "kB", "MB", "GB", "TB", "PB", "EB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 999.5; unit++) {
        amount /= 1000;
    }
    snprintf(text, RT_SIZE_TEXT, "%.3g %s", amount, units[unit]);
    return text;
}

#endif
