/* The driver's functions for allocating and copying. */
#include "api.hpp"

#include <cstring>
#include <map>
#include <vector>

using namespace harness;

namespace {

std::map<const char *, std::vector<char>> pinned;

uint64_t total_memory() { return (uint64_t)setting("MEMORY", 2'000'000'000); }

/* With other memory, the real call would wait. */
void require_pinned(const void *memory, size_t bytes) {
    auto block = pinned.upper_bound((const char *)memory);
    if (block == pinned.begin() ||
        (const char *)memory + bytes > (--block)->first + block->second.size()) {
        fault("an asynchronous copy with host memory that is not pinned");
    }
}

} // namespace

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice) {
    MAY_FAIL();
    *bytes = total_memory();
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free_bytes, size_t *total) {
    IN_CONTEXT();
    *total = total_memory();
    *free_bytes = *total - allocated_bytes();
    return CUDA_SUCCESS;
}

/* RT_HARNESS_TAKEN is memory that looks free, but that another job takes first. */
CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
    IN_CONTEXT();
    require_no_capture(__func__);
    if (bytes == 0) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (allocated_bytes() + bytes + (uint64_t)setting("TAKEN", 0) > total_memory()) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    count_object(1);
    *address = allocate(bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
    begin_freeing(__func__);
    release(address);
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **memory, size_t bytes, unsigned) {
    require_context(__func__);
    require_no_capture(__func__);
    if (is_failing(__func__)) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    std::vector<char> block(bytes, '\xFF');
    *memory = block.data();
    pinned[(char *)*memory] = std::move(block);
    count_object(1);
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *memory) {
    begin_freeing(__func__);
    return pinned.erase((char *)memory) > 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    IN_CONTEXT();
    require_pinned(from, bytes);
    const std::vector<char> given((const char *)from, (const char *)from + bytes);
    enqueue(stream, "upload", [=] {
        require_pinned(from, bytes);
        if (memcmp(from, given.data(), bytes) != 0) {
            fault("host memory changed before its copy ran");
        }
        write_block(to, from, bytes);
    });
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t count, CUstream stream) {
    IN_CONTEXT();
    enqueue(stream, "memset",
            [=] { write_block(to, std::vector<unsigned char>(count, byte).data(), count); });
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    IN_CONTEXT();
    require_pinned(to, bytes);
    enqueue(stream, "download", [=] {
        require_pinned(to, bytes);
        read_block(from, to, bytes);
    });
    return CUDA_SUCCESS;
}
