/* A block's shared memory: races, asynchronous copies and bank conflicts.
 *
 * A copy counts as a write both when it is issued and when its thread waits for it, and its target
 * is unreadable in between. That covers the earliest and the latest time at which it can land. */
#include "machine.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <set>
#include <utility>
#include <vector>

namespace harness {
namespace {

constexpr size_t WORD = 4;
constexpr int SEVERAL = -1;

struct touch {
    uint32_t phase_stamp, warp_syncs;
    int warp, lane;
};

struct word {
    touch written, read;
    bool is_set, is_arriving;
};

struct copy {
    uint64_t offset;
    char bytes[16];
    int group;
};

struct copy_queue {
    std::vector<copy> copies;
    int committed;
};

struct access {
    int line;
    unsigned lane;
    uint64_t offset;
    size_t bytes;
};

std::vector<char> data;
std::vector<word> words;
std::array<copy_queue, 1024> queues;
std::vector<access> accesses;
uint64_t instructions, conflicts;

touch own_touch() {
    return {now.phase_stamp, now.warp_syncs, (int)now.thread.x / LANES, (int)now.thread.x % LANES};
}

bool is_unordered(const touch &earlier, const touch &own) {
    return earlier.phase_stamp == own.phase_stamp &&
           (earlier.warp != own.warp ||
            (earlier.lane != own.lane && earlier.warp_syncs == own.warp_syncs));
}

word *words_at(uint64_t offset, size_t bytes, int line) {
    if (offset > data.size() || bytes > data.size() - offset) {
        fault("shared memory out of bounds: %zu bytes at %ld of %zu", bytes, (long)offset,
              data.size());
    }
    if (bytes < WORD || offset % bytes != 0) {
        fault("a misaligned access of %zu bytes to shared memory", bytes);
    }
    if (line > 0 && is_tracing()) {
        accesses.push_back({line, now.thread.x % LANES, offset, bytes});
    }
    return &words[offset / WORD];
}

void mark_written(uint64_t offset, size_t bytes, int line) {
    const touch own = own_touch();
    word *first = words_at(offset, bytes, line);
    for (word *at = first; at < first + bytes / WORD; at++) {
        if (at->is_arriving) {
            fault("a write to shared memory before the wait for its copy");
        }
        if (is_unordered(at->written, own) || is_unordered(at->read, own)) {
            fault("a race: a write to shared memory that another thread used, with no barrier "
                  "between");
        }
        at->written = own;
        at->is_set = true;
    }
}

void set_arriving(uint64_t offset, bool is_arriving) {
    for (size_t i = 0; i < sizeof(copy::bytes) / WORD; i++) {
        words[offset / WORD + i].is_arriving = is_arriving;
    }
}

/* The hardware serves 128 bytes' worth of lanes at a time, and takes a turn for each different word
 * that they want from one bank. */
uint64_t extra_turns(const std::vector<access> &instruction) {
    std::map<size_t, std::array<std::set<uint64_t>, LANES>> parts;
    for (const access &each : instruction) {
        for (uint64_t at = each.offset / WORD; at < (each.offset + each.bytes) / WORD; at++) {
            parts[each.lane * each.bytes / 128][at % LANES].insert(at);
        }
    }
    uint64_t extra = 0;
    for (const auto &part : parts) {
        size_t turns = 0;
        for (const auto &bank : part.second) {
            turns = std::max(turns, bank.size());
        }
        extra += turns - 1;
    }
    return extra;
}

} // namespace

void shared_begin(unsigned bytes) {
    data.assign(bytes, '\xFF');
    words.assign(bytes / WORD, {});
}

void shared_read(uint64_t offset, void *to, size_t bytes, int line) {
    const touch own = own_touch();
    word *first = words_at(offset, bytes, line);
    for (word *at = first; at < first + bytes / WORD; at++) {
        if (at->is_arriving) {
            fault("a read of shared memory before the wait for its copy");
        }
        if (!at->is_set || is_unordered(at->written, own)) {
            fault("a race: a read of shared memory with no barrier after its write, or with no "
                  "write");
        }
        touch readers = own;
        if (is_unordered(at->read, own)) {
            readers.lane = SEVERAL;
            readers.warp = at->read.warp == own.warp ? own.warp : SEVERAL;
        }
        at->read = readers;
    }
    memcpy(to, &data[offset], bytes);
}

void shared_write(uint64_t offset, const void *from, size_t bytes, int line) {
    mark_written(offset, bytes, line);
    memcpy(&data[offset], from, bytes);
}

void copy_async(void *to, const void *from, bool present, int line) {
    copy_queue &queue = queues[now.thread.x];
    copy made = {(uintptr_t)to - (uintptr_t)shared_base(), {}, queue.committed};
    check_range((uintptr_t)from, 0);
    if (present) {
        read(from, made.bytes, sizeof made.bytes, line);
    }
    mark_written(made.offset, sizeof made.bytes, line);
    set_arriving(made.offset, true);
    queue.copies.push_back(made);
}

void commit_copies() { queues[now.thread.x].committed++; }

void wait_copies(int pending) {
    copy_queue &queue = queues[now.thread.x];
    auto next = queue.copies.begin();
    for (; next != queue.copies.end() && next->group < queue.committed - pending; ++next) {
        set_arriving(next->offset, false);
        shared_write(next->offset, next->bytes, sizeof next->bytes, 0);
    }
    queue.copies.erase(queue.copies.begin(), next);
}

void shared_thread_ends() {
    if (!queues[now.thread.x].copies.empty()) {
        fault("the thread ends before the wait for its copy");
    }
}

/* The lanes' nth accesses from one line are one instruction. */
void shared_settle() {
    if (accesses.empty()) {
        return;
    }
    std::map<std::pair<int, unsigned>, int> seen;
    std::map<std::pair<int, int>, std::vector<access>> by_instruction;
    for (const access &each : accesses) {
        by_instruction[{each.line, seen[{each.line, each.lane}]++}].push_back(each);
    }
    for (const auto &instruction : by_instruction) {
        instructions++;
        conflicts += extra_turns(instruction.second);
    }
    accesses.clear();
}

std::string take_conflicts() {
    return R"("shared_instructions": )" + std::to_string(std::exchange(instructions, 0)) +
           R"(, "bank_conflicts": )" + std::to_string(std::exchange(conflicts, 0));
}

} // namespace harness
