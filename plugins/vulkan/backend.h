/* The Vulkan backend. All work goes to one queue, in the order of the calls. */
#ifndef RT_VULKAN_BACKEND_H
#define RT_VULKAN_BACKEND_H

#include "common/choices.h"
#include "common/counts.h"
#include "hazards.h"
#include "rt/backend.h"
#include "shaders/arguments.h"

/* What has a tuned form, and a plainer one to fall back on. */
typedef enum tuned_part {
    TUNED_NONE,
    TUNED_ROWS,
    TUNED_PRODUCTS,
    TUNED_DECODE,
    TUNED_ATTENTION,
    TUNED_GRADIENT,
    TUNED_SUBGROUP_DECODE,
    TUNED_MATRIX_PRODUCTS,
    TUNED_MATRIX_ATTENTION,
    TUNED_COUNT
} tuned_part;

/* option_kernels' words */
enum { KERNELS_TUNED, KERNELS_BASELINE, KERNELS_PLAIN, KERNELS_MATRICES };

enum {
    /* Storage buffers; the arguments come before them. Every device must have the first number. */
    LEAST_BINDINGS = OUTPUT + 1,
    BINDINGS = STATISTICS + 1,
    CONSTANTS = 10,
    SUBMIT_SLOTS = 96,
    STAGING_BYTES = 4 << 20,
};

typedef struct block {
    VkBuffer buffer;
    VkDeviceMemory memory;
} block;

/* It has several blocks only if it is over `largest`, and then each but the last is that large. */
struct rt_buffer {
    block *blocks;
    size_t count;
};

struct rt_host_buffer {
    block block;
    char *memory;
    uint64_t used_until; /* the serial of the last submission that copies to or from it */
};

/* The cooperative matrices in use. All are 0 if there are none. */
typedef struct matrix_units {
    uint32_t m, n, k;
    bool has_half_sums; /* fp16 ones too, through which attention stores its weights */
} matrix_units;

typedef struct card {
    VkPhysicalDevice handle;
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceMemoryProperties memory;
    uint32_t queue_family;
    uint32_t timestamp_bits; /* of that family; 0 if it has no timestamps */
    uint64_t free_bytes;
    uint64_t largest; /* allocation; a multiple of the window */
    uint64_t window;  /* the most that one binding reaches; a power of two */
    uint32_t bindings;
    int64_t units; /* multiprocessors, or a guess; 0 for a software device, which is never idle */
    uint32_t subgroup; /* the size that shaders can hold subgroups to; or 0, and none uses them */
    matrix_units matrices;
} card;

typedef struct shader {
    const char *name;
    const uint32_t *words;
    size_t bytes;
} shader;

/* A shader's name, with its specialisation constants. */
typedef struct kernel {
    const char *name;
    uint32_t constants[CONSTANTS];
} kernel;

typedef struct pipeline {
    kernel of;
    VkPipeline handle;
    struct pipeline *next;
} pipeline;

/* Submissions have serials from 1, and use these in turn. */
typedef struct submit_slot {
    VkFence fence;
    VkCommandBuffer copies;
} submit_slot;

struct rt_context {
    library vk;
    card card;
    VkDevice device;
    const rt_observer *observer;
    bool tuned[TUNED_COUNT]; /* the device has it, and it has failed no self-test */
    bool self_tests;
    uint32_t *tested; /* a checksum of each list of shaders that has passed */
    size_t tested_count;
    choices timings; /* zeros unless a timing decides whether the matrix units are used */
    bool matrices_lose;
    double loads_per_second; /* from its caches */
    double submission_seconds;
    int64_t loop_limit; /* the most turns that a thread's loops may take in all */

    VkQueue queue;
    VkCommandPool pool;
    submit_slot submit_slots[SUBMIT_SLOTS];
    uint64_t submitted, finished;
    double patience; /* seconds to wait for one submission */
    rt_error broken; /* once set, every submission and wait gives it */
    bool is_hung;    /* then nothing may be freed */

    /* The copies that go out with the next submission */
    bool is_copying;
    bool is_downloading; /* some of those copies go to an inbox */
    hazards copy_hazards;
    rt_host_buffer *staging[2];
    size_t staged;

    VkDescriptorSetLayout bindings;
    VkPipelineLayout layout;
    pipeline *pipelines;
    VkPipelineCache cache;
    char *cache_path;
    size_t cache_bytes; /* when it was read */
};

/* survey.c */

extern const rt_option option_largest_buffer;

/* The visible devices are numbered with discrete GPUs first, then integrated, virtual and software
 * ones. */
rt_status survey(const library *vk, const rt_device_request *request, card *found, rt_error *error);
rt_status vulkan_describe(const rt_device_request *request, rt_device_info *info, rt_error *error);

/* features.c */

bool has_extension(const library *vk, const card *device, const char *name);
int64_t count_units(const library *vk, const card *device);

/* Sets the card's subgroup and matrices. */
void find_features(const library *vk, card *device);
rt_status create_device(rt_context *context, rt_error *error);

/* device.c */

extern const rt_option option_kernels, option_self_test, option_submission, option_timeout;

rt_status vulkan_open(const rt_device_request *request, rt_context **context, rt_error *error);
void vulkan_close(rt_context *context);

/* memory_types.c: -1 if none of the `allowed` types will do */

int32_t choose_memory(const card *device, uint32_t allowed, bool for_host);

/* memory.c */

rt_status buffer_make(rt_context *context, uint64_t bytes, rt_buffer *buffer, rt_error *error);
void buffer_free(rt_context *context, rt_buffer *buffer);
region region_of(const rt_context *context, const rt_buffer *buffer, uint64_t offset,
                 uint64_t bytes);

rt_status vulkan_allocate(rt_context *context, uint64_t bytes, rt_buffer **buffer, rt_error *error);
void vulkan_release(rt_context *context, rt_buffer *buffer);
rt_status vulkan_host_allocate(rt_context *context, size_t bytes, rt_host_buffer **buffer,
                               void **memory, rt_error *error);
void vulkan_host_release(rt_context *context, rt_host_buffer *buffer);

/* queue.c */

rt_status queue_open(rt_context *context, rt_error *error);
void queue_close(rt_context *context);

rt_status begin_commands(rt_context *context, VkCommandBuffer commands,
                         VkCommandBufferUsageFlags usage, rt_error *error);

/* Records a copy that the next submission starts with. */
rt_status queue_copy(rt_context *context, region from, region to, rt_error *error);

/* Submits the copies so far, and then `commands` unless that is NULL. */
rt_status queue_submit(rt_context *context, VkCommandBuffer commands, rt_error *error);

/* Waits for a submission, or for the next one, which it then makes. */
rt_status queue_wait(rt_context *context, uint64_t serial, rt_error *error);

/* Waits for everything. False if the device hangs, when what it uses must not be freed. */
bool queue_drain(rt_context *context);

/* Gives a device that seemed to hang a last moment. If it was only slow, its driver's threads are
 * then idle when the process ends, and do not crash it. */
void queue_linger(rt_context *context);

/* transfers.c */

rt_status vulkan_write(rt_context *context, rt_buffer *buffer, uint64_t offset, const void *data,
                       size_t bytes, rt_error *error);
rt_status vulkan_read(rt_context *context, rt_buffer *buffer, uint64_t offset, void *data,
                      size_t bytes, rt_error *error);
rt_status vulkan_download(rt_context *context, rt_buffer *buffer, uint64_t offset, size_t bytes,
                          rt_host_buffer *target, size_t place, rt_error *error);
rt_status vulkan_await(rt_context *context, rt_host_buffer *buffer, rt_error *error);

/* pipelines.c */

extern const shader shaders[]; /* made by the build; it ends in NULLs */

const shader *find_shader(const char *name);
rt_status pipelines_open(rt_context *context, rt_error *error);
void pipelines_close(rt_context *context);
rt_status pipeline_for(rt_context *context, const kernel *wanted, VkPipeline *handle,
                       rt_error *error);

/* pipeline_cache.c. A file that cannot be read or written only makes the next start slower. */

extern const rt_option option_pipeline_cache;

rt_status pipeline_cache_open(rt_context *context, const rt_config *config, rt_error *error);
void pipeline_cache_close(rt_context *context);

/* stopwatch.c. A zeroed stopwatch records nothing. */

typedef struct stopwatch {
    VkQueryPool queries;
    uint32_t count, recorded;
    size_t *dispatches_before; /* each query, for the caller to fill in */
    uint64_t *ticks;
} stopwatch;

/* Free it whether or not this succeeds, once the queue has drained. */
rt_status stopwatch_make(rt_context *context, size_t steps, stopwatch *made, rt_error *error);
void stopwatch_free(rt_context *context, stopwatch *watch);

/* Records the queries that are due after so many dispatches. */
void stopwatch_record(const rt_context *context, stopwatch *watch, VkCommandBuffer commands,
                      size_t dispatches);
rt_status stopwatch_read(rt_context *context, const stopwatch *watch, double *seconds,
                         rt_error *error);

/* executable.c */

rt_status vulkan_compile(rt_context *context, const rt_step *const *steps, size_t count,
                         rt_executable **executable, rt_error *error);
rt_status vulkan_compile_timed(rt_context *context, const rt_step *const *steps, size_t count,
                               rt_executable **executable, rt_error *error);
rt_status vulkan_step_seconds(rt_context *context, rt_executable *executable, double *seconds,
                              rt_error *error);
rt_status vulkan_run(rt_context *context, rt_executable *executable, rt_error *error);
void vulkan_discard(rt_context *context, rt_executable *executable);

/* probes.c */

/* Finds the loop limit and the rate of loads. */
rt_status probe_device(rt_context *context, rt_error *error);
rt_status vulkan_measure(rt_context *context, rt_precision precision, rt_ceilings *ceilings,
                         rt_error *error);

/* Sets matrices_lose by the timing in the cache folder, which it first makes if there is none. */
rt_status time_matrix_units(rt_context *context, const rt_config *config, rt_error *error);
void vulkan_choices(rt_context *context, char *text, size_t size);
bool vulkan_adopt_choices(rt_context *context, const char *text);

/* ops/ */

bool vulkan_accepts(rt_context *context, const rt_step *step);
bool vulkan_narrows(rt_context *context, const rt_step *step);
uint64_t vulkan_workspace_bytes(rt_context *context, const rt_step *step);
uint64_t vulkan_cache_bytes(rt_context *context, const rt_shape *shape, rt_dtype dtype);
uint64_t vulkan_packed_bytes(rt_context *context, const rt_matrix *matrix);
rt_status vulkan_pack(rt_context *context, const rt_matrix *matrix, rt_buffer *buffer,
                      uint64_t offset, rt_error *error);

#endif
