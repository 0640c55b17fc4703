#include "cpu.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { PAGE = 4096, HUGE_PAGE = 2 << 20 };

rt_status cpu_allocate(rt_context *context, uint64_t bytes, rt_buffer **buffer, rt_error *error) {
    const bool is_large = bytes >= HUGE_PAGE;
    void *memory;
    if (posix_memalign(&memory, is_large ? HUGE_PAGE : RT_ALIGNMENT, bytes) != 0) {
        return RT_FAIL_MEMORY(error);
    }
    if (is_large) {
        madvise(memory, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
        /* Taking the pages now spreads them over the threads' memory nodes, and means that a run
         * which has started will not be killed for memory later. */
#pragma omp parallel for num_threads(context->threads) schedule(static)
        for (uint64_t at = 0; at < bytes; at += PAGE) {
            ((volatile char *)memory)[at] = 0;
        }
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
