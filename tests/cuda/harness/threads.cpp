/* Runs a grid, with a fiber a thread. A block runs to its end, a warp to its block's next barrier,
 * and a lane to its warp's next collective, each in the order that RT_HARNESS_ORDER gives. */
#include "fiber.hpp"
#include "machine.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <random>
#include <vector>

namespace harness {

running now;

namespace {

constexpr unsigned MOST_THREADS = 1024;

enum class stop { WARP, BLOCK, END };

struct parking {
    stop kind;
    int line;
    bool operator!=(const parking &other) const { return kind != other.kind || line != other.line; }
};

fiber scheduler, fibers[MOST_THREADS];
unsigned fibers_made;
parking parked[MOST_THREADS];
const void *kernel_arguments;

/* The running warp. A lane may make its next offer before another has read the last. */
std::vector<unsigned> lane_order;
unsigned first_thread, turn, meetings;
offer offers[2][LANES];

std::map<std::string, kernel> &kernels() {
    static std::map<std::string, kernel> all;
    return all;
}

std::vector<unsigned> in_order(size_t count) {
    static const std::string order = setting("ORDER");
    static const bool is_fixed = order == "forward" || order == "reverse";
    static std::minstd_rand random(is_fixed ? 1 : (unsigned)setting("ORDER", 1));
    std::vector<unsigned> indices(count);
    std::iota(indices.begin(), indices.end(), 0);
    if (order == "reverse") {
        std::reverse(indices.begin(), indices.end());
    } else if (!is_fixed) {
        std::shuffle(indices.begin(), indices.end(), random);
    }
    return indices;
}

fiber &next_lane() {
    if (turn == LANES) {
        return scheduler;
    }
    now.thread.x = first_thread + lane_order[turn++];
    return fibers[now.thread.x];
}

void park(stop kind, int line) {
    const unsigned own = now.thread.x;
    parked[own] = {kind, line};
    fiber_switch(fibers[own], next_lane());
}

void thread_body() {
    for (;;) {
        now.code->run(kernel_arguments);
        shared_thread_ends();
        park(stop::END, 0);
    }
}

void require_together(unsigned first, unsigned count, const char *whole) {
    for (unsigned thread = first; thread < first + count; thread++) {
        if (parked[thread] != parked[first]) {
            now.thread.x = thread;
            fault("the %s diverges: this thread waits at line %d and another at line %d (0: it has "
                  "ended)",
                  whole, parked[thread].line, parked[first].line);
        }
    }
}

void run_warp(unsigned warp) {
    first_thread = warp * LANES;
    now.stamp = now.phase_stamp + warp;
    now.warp_syncs = 0;
    do {
        turn = 0;
        fiber_switch(scheduler, next_lane());
        meetings++;
        shared_settle();
        require_together(first_thread, LANES, "warp");
        /* order_warp marks its line by the sign. */
        now.warp_syncs += parked[first_thread].line < 0;
    } while (parked[first_thread].kind == stop::WARP);
}

void run_block(unsigned threads, uint32_t &next_stamp) {
    now.block_stamp = next_stamp;
    lane_order = in_order(LANES);
    do {
        now.phase_stamp = next_stamp;
        next_stamp += threads / LANES;
        for (const unsigned warp : in_order(threads / LANES)) {
            run_warp(warp);
        }
        require_together(0, threads, "block");
    } while (parked[0].kind == stop::BLOCK);
}

} // namespace

bool register_kernel(kernel code) {
    kernels().insert_or_assign(code.name, code);
    return true;
}

kernel *find_kernel(const std::string &name) {
    const auto found = kernels().find(name);
    return found != kernels().end() ? &found->second : nullptr;
}

const offer *meet_warp(int line, const offer &own) {
    offer *all = offers[meetings % 2];
    all[now.thread.x % LANES] = own;
    park(stop::WARP, line);
    return all;
}

void meet_block(int line) { park(stop::BLOCK, line); }
void order_warp(int line) { park(stop::WARP, -line); }

void run_grid(const kernel &code, index3 grid, unsigned threads, unsigned shared_bytes,
              const void *arguments) {
    /* 0 is for memory that was never written, and 1 for copies. */
    static uint32_t next_stamp = 2;
    for (; fibers_made < threads; fibers_made++) {
        fiber_make(fibers[fibers_made], thread_body);
    }
    now = {&code, {}, {}, {threads, 1, 1}, grid, 0, 0, 0, next_stamp, 0};
    kernel_arguments = arguments;
    for (const unsigned block : in_order((size_t)grid.x * grid.y)) {
        now.block = {block % grid.x, block / grid.x, 0};
        shared_begin(shared_bytes);
        run_block(threads, next_stamp);
    }
    now.code = nullptr;
    if (is_tracing()) {
        trace(std::string(R"({"kernel": ")") + code.name + "\", " + take_conflicts() + ", " +
              take_traffic() + "}");
    }
}

} // namespace harness
