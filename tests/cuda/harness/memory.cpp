/* Device memory. Its addresses lie in a range that is mapped with no access, so the host faults if
 * it follows one. Each allocation has a window of its own there, and its bytes elsewhere. */
#include "machine.hpp"

#include <cstring>
#include <cwchar>
#include <sys/mman.h>
#include <utility>

namespace harness {
namespace {

constexpr uint64_t WINDOW = uint64_t{1} << 32;
constexpr uint64_t WINDOWS = 128; /* the first is shared memory */
constexpr uint64_t START = 256;   /* in the window: all the alignment that the driver promises */
constexpr uint32_t COPY_STAMP = 1;

struct traffic {
    uint64_t read, read_again, read_in_16, written;
};

struct allocation {
    uint64_t bytes; /* 0 if the window is free */
    char *data;
    uint32_t *writers, *readers; /* the last stamp to do so, for every two bytes */
    traffic counts;
};

allocation allocations[WINDOWS];
uint64_t total_bytes;

void *map(uint64_t bytes, int access) {
    void *memory = mmap(nullptr, bytes, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) {
        fault("cannot map %lu bytes", bytes);
    }
    return memory;
}

char *const base = (char *)map(WINDOWS * WINDOW, PROT_NONE);

uint64_t mapped_bytes(uint64_t bytes) { return 5 * (bytes + 4); }

struct place {
    allocation &in;
    uint64_t offset;
};

place find(uint64_t address, size_t bytes, const char *access) {
    const uint64_t window = (address - (uintptr_t)base) / WINDOW;
    if (window >= WINDOWS || allocations[window].bytes == 0) {
        fault("%s out of bounds: %#lx is in no allocation", access, address);
    }
    const place found = {allocations[window], (address - (uintptr_t)base) % WINDOW - START};
    if (found.offset > found.in.bytes || bytes > found.in.bytes - found.offset) {
        fault("%s out of bounds: %zu bytes at %ld of %lu", access, bytes, (long)found.offset,
              found.in.bytes);
    }
    return found;
}

/* Whether nothing orders the running warp after the one with this stamp. */
bool races_with(uint32_t stamp) {
    return stamp >= now.launch_stamp && stamp != now.stamp &&
           (stamp < now.block_stamp || stamp >= now.phase_stamp);
}

bool is_shared(const void *address) { return (uintptr_t)address - (uintptr_t)base < WINDOW; }

void require_aligned(const void *address, size_t bytes) {
    if ((uintptr_t)address % bytes != 0) {
        fault("a misaligned access of %zu bytes", bytes);
    }
}

} // namespace

uint64_t allocate(uint64_t bytes) {
    /* Going round, so that a stale address stays out of use for long. */
    static uint64_t window;
    for (uint64_t tries = 0; window == 0 || allocations[window].bytes > 0 || tries == 0; tries++) {
        if (tries > WINDOWS) {
            fault("over %lu allocations at once", WINDOWS - 1);
        }
        window = (window + 1) % WINDOWS;
    }
    const uint64_t units = (bytes + 1) / 2;
    uint32_t *stamps = (uint32_t *)map(mapped_bytes(bytes), PROT_READ | PROT_WRITE);
    allocations[window] = {bytes, (char *)(stamps + 2 * units), stamps, stamps + units, {}};
    memset(allocations[window].data, 0xFF, bytes);
    total_bytes += bytes;
    return (uintptr_t)base + window * WINDOW + START;
}

void release(uint64_t address) {
    const place found = find(address, 0, "a free");
    if (found.offset != 0) {
        fault("a free in the middle of an allocation");
    }
    munmap(found.in.writers, mapped_bytes(found.in.bytes));
    total_bytes -= found.in.bytes;
    found.in = {};
}

uint64_t allocated_bytes() { return total_bytes; }
char *shared_base() { return base; }
void check_range(uint64_t address, size_t bytes) { find(address, bytes, "a range"); }

void read_block(uint64_t address, void *to, size_t bytes) {
    const place from = find(address, bytes, "a read");
    const uint32_t *writers = from.in.writers + from.offset / 2;
    if (wmemchr((const wchar_t *)writers, 0, bytes / 2) != nullptr) {
        fault("a read of device memory that was never written");
    }
    memcpy(to, from.in.data + from.offset, bytes);
}

void write_block(uint64_t address, const void *from, size_t bytes) {
    const place to = find(address, bytes, "a write");
    wmemset((wchar_t *)to.in.writers + to.offset / 2, COPY_STAMP, (bytes + 1) / 2);
    memcpy(to.in.data + to.offset, from, bytes);
}

void read(const void *address, void *to, size_t bytes, int line) {
    if (is_shared(address)) {
        return shared_read((uintptr_t)address - (uintptr_t)base, to, bytes, line);
    }
    require_aligned(address, bytes);
    const place from = find((uintptr_t)address, bytes, "a read");
    for (uint64_t unit = from.offset / 2; unit < (from.offset + bytes) / 2; unit++) {
        if (from.in.writers[unit] == 0) {
            fault("a read of device memory that was never written");
        }
        if (races_with(from.in.writers[unit])) {
            fault("a race: a read of global memory that another warp writes in this launch");
        }
        from.in.counts.read_again += from.in.readers[unit] >= now.launch_stamp ? 2 : 0;
        from.in.readers[unit] = now.stamp;
    }
    from.in.counts.read += bytes;
    from.in.counts.read_in_16 += bytes == 16 ? bytes : 0;
    memcpy(to, from.in.data + from.offset, bytes);
}

void write(void *address, const void *from, size_t bytes, int line) {
    if (is_shared(address)) {
        return shared_write((uintptr_t)address - (uintptr_t)base, from, bytes, line);
    }
    require_aligned(address, bytes);
    const place to = find((uintptr_t)address, bytes, "a write");
    for (uint64_t unit = to.offset / 2; unit < (to.offset + bytes) / 2; unit++) {
        if (races_with(to.in.writers[unit]) || races_with(to.in.readers[unit])) {
            fault("a race: a write to global memory that another warp uses in this launch");
        }
        to.in.writers[unit] = now.stamp;
    }
    to.in.counts.written += bytes;
    memcpy(to.in.data + to.offset, from, bytes);
}

std::string take_traffic() {
    std::string list;
    for (allocation &each : allocations) {
        const traffic counts = std::exchange(each.counts, {});
        if (counts.read + counts.written > 0) {
            list += std::string(list.empty() ? "" : ", ") + R"({"bytes": )" +
                    std::to_string(each.bytes) + R"(, "read": )" + std::to_string(counts.read) +
                    R"(, "read_again": )" + std::to_string(counts.read_again) +
                    R"(, "read_in_16": )" + std::to_string(counts.read_in_16) + R"(, "written": )" +
                    std::to_string(counts.written) + "}";
        }
    }
    return R"("allocations": [)" + list + "]";
}

} // namespace harness
