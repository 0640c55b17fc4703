/* Runs each tuned kernel beside its plain form on small, ragged inputs, when a device opens. It is
 * there for what no test without that GPU can see: a compiler's fault, or a misread layout. */
#ifndef RT_VULKAN_SELF_TEST_H
#define RT_VULKAN_SELF_TEST_H

#include "rt/backend.h"

typedef enum trials {
    TRIALS_OF_ROWS,
    TRIALS_OF_PRODUCTS,
    TRIALS_OF_DECODE,
    TRIALS_OF_ATTENTION
} trials;

typedef struct tuned_kernels {
    const char *name; /* a plural */
    trials kind;
    bool *are_on; /* the backend's switch */
} tuned_kernels;

typedef struct tested_device {
    const rt_backend *backend;
    rt_context *context;
    const char *backend_name, *name;
    const rt_observer *observer;
    const rt_config *config;
} tested_device;

extern const rt_option option_self_test;

/* Turns on each part that agrees with what runs while it is off, and warns of the others. With the
 * option off, it turns them all on. */
rt_status self_test(const tested_device *device, const tuned_kernels *parts, size_t count,
                    rt_error *error);

#endif
