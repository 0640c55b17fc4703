/* The harness: a GPU made of host code, behind stand-ins for NVIDIA's driver and cuBLASLt.
 * It runs the kernels' own source a thread at a time, and stops the process at the first thing that
 * CUDA leaves undefined. docs/testing.md lists its checks and settings. */
#ifndef RT_HARNESS_MACHINE_HPP
#define RT_HARNESS_MACHINE_HPP

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

#pragma GCC visibility push(default)

namespace harness {

constexpr int LANES = 32;

/* report.cpp */

[[noreturn]] __attribute__((format(printf, 1, 2))) void fault(const char *format, ...);

/* RT_HARNESS_NAME from the environment, or "". */
std::string setting(const char *name);
int64_t setting(const char *name, int64_t fallback);

bool is_tracing();
void trace(const std::string &json);

/* Traces a call to the API. True if RT_HARNESS_FAIL says that this one must fail. */
bool is_failing(const char *function);

/* Makes every later call fail, as a kernel's illegal access does. */
void crash();
bool has_crashed();

/* threads.cpp */

struct index3 {
    unsigned x, y, z;
};

struct kernel {
    const char *name;
    void (*run)(const void *arguments);
    size_t argument_bytes;
    unsigned most_threads;
    int oldest_architecture = 0;
    unsigned most_shared_bytes = 48 << 10;
};

/* The thread that is running. A stamp names a warp between two of its block's barriers. Those from
 * `launch_stamp` on are this launch's, and likewise for the block and for the present phase. */
struct running {
    const kernel *code;
    index3 thread, block, block_size, grid_size;
    uint32_t stamp, phase_stamp, block_stamp, launch_stamp;
    uint32_t warp_syncs;
};
extern running now;

/* A later kernel replaces an earlier one of its name. */
bool register_kernel(kernel code);
kernel *find_kernel(const std::string &name);
void run_grid(const kernel &code, index3 grid, unsigned threads, unsigned shared_bytes,
              const void *arguments);

struct offer {
    uint32_t words[6];
};

/* Parks the thread until its whole warp has come to the same line, and gives all 32 offers. */
const offer *meet_warp(int line, const offer &own);
void meet_block(int line);
void order_warp(int line);

/* memory.cpp: addresses are those of a range that the host cannot touch. */

uint64_t allocate(uint64_t bytes);
void release(uint64_t address);
uint64_t allocated_bytes();
char *shared_base();

void check_range(uint64_t address, size_t bytes);
/* For copies and cuBLASLt */
void read_block(uint64_t address, void *to, size_t bytes);
void write_block(uint64_t address, const void *from, size_t bytes);
/* For one instruction of a kernel, in global or shared memory */
void read(const void *address, void *to, size_t bytes, int line);
void write(void *address, const void *from, size_t bytes, int line);
/* The launch's traffic with each allocation, as JSON; the counts start again. */
std::string take_traffic();

/* shared.cpp: offsets are from the start of the block's shared memory. */

void shared_begin(unsigned bytes);
void shared_read(uint64_t offset, void *to, size_t bytes, int line);
void shared_write(uint64_t offset, const void *from, size_t bytes, int line);
void copy_async(void *to, const void *from, bool present, int line);
void commit_copies();
void wait_copies(int pending);
void shared_thread_ends();
/* Counts the bank conflicts of what the running warp has done since the last call. */
void shared_settle();
std::string take_conflicts();

/* devices.cpp */

void require_context(const char *function);
void require_ampere(const char *feature);
/* Whatever is counted must be freed before the context ends. */
void count_object(int change);

/* streams.cpp */

void enqueue(void *stream, const char *name, std::function<void()> work);

} // namespace harness

#pragma GCC visibility pop

#endif
