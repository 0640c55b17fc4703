#include "cpu.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { PAGE = 4096, HUGE_PAGE = 2 << 20 };

typedef struct region {
    volatile char *start;
    int64_t bytes;
} region;

/* Linux puts a page on the memory node of the thread that first writes it. The threads take huge
 * pages in turn, so every weight is spread over all their nodes, and only over those. */
static void touch_pages(void *context, cpu_worker *worker) {
    const region *memory = context;
    for (int64_t huge = worker->index; huge * HUGE_PAGE < memory->bytes; huge += worker->count) {
        const int64_t end = smaller((huge + 1) * HUGE_PAGE, memory->bytes);
        for (int64_t at = huge * HUGE_PAGE; at < end; at += PAGE) {
            memory->start[at] = 0;
        }
    }
}

rt_status cpu_allocate(rt_context *context, uint64_t bytes, rt_buffer **buffer, rt_error *error) {
    const bool is_large = bytes >= HUGE_PAGE;
    void *memory;
    if (posix_memalign(&memory, is_large ? HUGE_PAGE : RT_ALIGNMENT, bytes) != 0) {
        return RT_FAIL_MEMORY(error);
    }
    if (is_large) {
        madvise(memory, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
        /* With its pages taken now, a run that has started is not killed for memory later. */
        team_run(context->team, touch_pages, &(region){memory, (int64_t)bytes}, 1);
    }
    *buffer = memory;
    return RT_OK;
}

void cpu_release(rt_context *context, rt_buffer *buffer) {
    (void)context;
    free(buffer);
}

rt_status cpu_write(rt_context *context, rt_buffer *buffer, uint64_t offset, const void *data,
                    size_t bytes, rt_error *error) {
    (void)context;
    (void)error;
    memcpy((char *)buffer + offset, data, bytes);
    return RT_OK;
}

rt_status cpu_read(rt_context *context, rt_buffer *buffer, uint64_t offset, void *data,
                   size_t bytes, rt_error *error) {
    (void)context;
    (void)error;
    memcpy(data, (const char *)buffer + offset, bytes);
    return RT_OK;
}
