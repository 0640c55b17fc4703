#include "driver/compressor.h"

#include <htslib/bgzf.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(COMPRESSOR_BLOCK == BGZF_BLOCK_SIZE, "a block is htslib's");

enum { MOST_THREADS = 8, RING = 4 * MOST_THREADS };

typedef struct block {
    size_t size, packed_size; /* the second is 0 if it could not be compressed */
    bool is_packed;
    char text[COMPRESSOR_BLOCK];
    char packed[BGZF_MAX_BLOCK_SIZE];
} block;

/* Blocks [sent, taken) are packed or being so, [taken, filled) wait for a thread, and `filled` is
 * the one that text goes to. The lock guards `taken`, `filled`, `stops` and each `is_packed`. */
struct compressor {
    int level;
    compressor_sink *sink;
    void *context;
    uint64_t sent, taken, filled;
    bool stops;
    pthread_mutex_t lock;
    pthread_cond_t has_work, has_result;
    int32_t thread_count, most_threads;
    pthread_t threads[MOST_THREADS];
    block ring[RING];
};

/* The lock is held before and after. */
static void pack_next(compressor *blocks) {
    block *next = &blocks->ring[blocks->taken++ % RING];
    pthread_mutex_unlock(&blocks->lock);
    size_t size = sizeof next->packed;
    next->packed_size =
        bgzf_compress(next->packed, &size, next->text, next->size, blocks->level) == 0 ? size : 0;
    pthread_mutex_lock(&blocks->lock);
    next->is_packed = true;
    pthread_cond_signal(&blocks->has_result);
}

static void *work(void *context) {
    compressor *blocks = context;
    pthread_mutex_lock(&blocks->lock);
    while (!blocks->stops) {
        if (blocks->taken < blocks->filled) {
            pack_next(blocks);
        } else {
            pthread_cond_wait(&blocks->has_work, &blocks->lock);
        }
    }
    pthread_mutex_unlock(&blocks->lock);
    return NULL;
}

/* Signals stay with the caller. If no thread can be had, the caller does the packing. */
static void add_thread(compressor *blocks) {
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    if (pthread_create(&blocks->threads[blocks->thread_count], NULL, work, blocks) == 0) {
        blocks->thread_count++;
    } else {
        blocks->most_threads = blocks->thread_count;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

compressor *compressor_create(int32_t level, compressor_sink *sink, void *context) {
    compressor *blocks = calloc(1, sizeof *blocks);
    if (blocks == NULL) {
        return NULL;
    }
    cpu_set_t allowed;
    const int cores =
        sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : MOST_THREADS;
    blocks->most_threads = cores > MOST_THREADS ? MOST_THREADS : cores - 1;
    blocks->level = level > 0 ? level : -1;
    blocks->sink = sink;
    blocks->context = context;
    pthread_mutex_init(&blocks->lock, NULL);
    pthread_cond_init(&blocks->has_work, NULL);
    pthread_cond_init(&blocks->has_result, NULL);
    return blocks;
}

void compressor_destroy(compressor *blocks) {
    if (blocks == NULL) {
        return;
    }
    pthread_mutex_lock(&blocks->lock);
    blocks->stops = true;
    pthread_cond_broadcast(&blocks->has_work);
    pthread_mutex_unlock(&blocks->lock);
    for (int32_t i = 0; i < blocks->thread_count; i++) {
        pthread_join(blocks->threads[i], NULL);
    }
    pthread_cond_destroy(&blocks->has_work);
    pthread_cond_destroy(&blocks->has_result);
    pthread_mutex_destroy(&blocks->lock);
    free(blocks);
}

/* Sends on the blocks that are ready. While more than `most` are left, it packs or waits. */
static rt_status send_blocks(compressor *blocks, uint64_t most, rt_error *error) {
    while (blocks->sent < blocks->filled) {
        block *oldest = &blocks->ring[blocks->sent % RING];
        pthread_mutex_lock(&blocks->lock);
        while (!oldest->is_packed && blocks->filled - blocks->sent > most) {
            if (blocks->taken < blocks->filled) {
                pack_next(blocks);
            } else {
                pthread_cond_wait(&blocks->has_result, &blocks->lock);
            }
        }
        const bool is_ready = oldest->is_packed;
        oldest->is_packed = false;
        pthread_mutex_unlock(&blocks->lock);
        if (!is_ready) {
            break;
        }
        blocks->sent++;
        oldest->size = 0;
        RT_TRY(oldest->packed_size > 0
                   ? blocks->sink(blocks->context, oldest->packed, oldest->packed_size, error)
                   : RT_FAIL_MEMORY(error));
    }
    return RT_OK;
}

/* A thread is added only when those that there are fall behind. */
static rt_status submit(compressor *blocks, rt_error *error) {
    pthread_mutex_lock(&blocks->lock);
    const bool is_behind = blocks->filled++ - blocks->taken >= (uint64_t)blocks->thread_count;
    pthread_cond_signal(&blocks->has_work);
    pthread_mutex_unlock(&blocks->lock);
    if (is_behind && blocks->thread_count < blocks->most_threads) {
        add_thread(blocks);
    }
    return send_blocks(blocks, blocks->thread_count > 0 ? RING - 1 : 0, error);
}

rt_status compressor_add(compressor *blocks, const void *data, size_t size, rt_error *error) {
    for (size_t done = 0; done < size;) {
        block *open = &blocks->ring[blocks->filled % RING];
        const size_t room = sizeof open->text - open->size;
        const size_t taken = size - done < room ? size - done : room;
        memcpy(open->text + open->size, (const char *)data + done, taken);
        open->size += taken;
        done += taken;
        RT_TRY(taken == room ? submit(blocks, error) : RT_OK);
    }
    return RT_OK;
}

rt_status compressor_drain(compressor *blocks, const void **tail, size_t *size, rt_error *error) {
    const block *open = &blocks->ring[blocks->filled % RING];
    *tail = open->text;
    *size = open->size;
    return send_blocks(blocks, 0, error);
}

rt_status compressor_end(compressor *blocks, rt_error *error) {
    blocks->most_threads = blocks->thread_count;
    RT_TRY(blocks->ring[blocks->filled % RING].size > 0 ? submit(blocks, error) : RT_OK);
    RT_TRY(submit(blocks, error));
    return send_blocks(blocks, 0, error);
}
