/* Stands in front of the allocator, mmap and pthread_create, for every library in the process. */
#include "injector.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <jansson.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define CALLER __builtin_return_address(0)

/* Declares `next`, the function that this one hides. */
#define FIND_NEXT(function)                                                                        \
    static __typeof__(function) *next;                                                             \
    if (next == NULL) {                                                                            \
        memcpy(&next, &(void *){dlsym(RTLD_NEXT, #function)}, sizeof next);                        \
    }

enum { BUCKETS = 1 << 14, MOST_BLOCKS = 1 << 20, MOST_SPOILED = 1024, FRAMES = 14 };

/* Chained by index, with 0 for the end. */
typedef struct block {
    const void *address, *caller;
    uint32_t next;
} block;

static block blocks[MOST_BLOCKS];
static uint32_t buckets[BUCKETS], used, spare;
static atomic_flag lock = ATOMIC_FLAG_INIT;

static uint32_t *locked_bucket(const void *address) {
    while (atomic_flag_test_and_set(&lock)) {
    }
    return &buckets[(uintptr_t)address / 16 % BUCKETS];
}

static void *remember(void *address, const void *caller) {
    if (trial_is_watching && address != NULL && address != MAP_FAILED) {
        uint32_t *bucket = locked_bucket(address);
        const uint32_t index = spare != 0 ? spare : ++used;
        if (index == MOST_BLOCKS) {
            abort();
        }
        spare = blocks[spare].next;
        blocks[index] = (block){address, caller, *bucket};
        *bucket = index;
        atomic_flag_clear(&lock);
    }
    return address;
}

static void forget(const void *address) {
    uint32_t *link = locked_bucket(address);
    while (*link != 0 && blocks[*link].address != address) {
        link = &blocks[*link].next;
    }
    const uint32_t index = *link;
    if (index != 0) {
        *link = blocks[index].next;
        blocks[index] = (block){.next = spare};
        spare = index;
    }
    atomic_flag_clear(&lock);
}

/* Adds " FILE+OFFSET", as addr2line takes them. The program's own FILE is empty. */
static void add_place(char *text, size_t size, const void *caller) {
    struct dl_find_object found;
    if (_dl_find_object((void *)caller, &found) == 0) {
        const struct link_map *object = found.dlfo_link_map;
        const char *slash = strrchr(object->l_name, '/');
        snprintf(text + strlen(text), size - strlen(text), " %s+%zx",
                 slash != NULL ? slash + 1 : "", (size_t)((uintptr_t)caller - object->l_addr - 1));
    }
}

void allocations_log_live(void) {
    for (uint32_t i = 1; i <= used; i++) {
        if (blocks[i].address != NULL) {
            char place[256] = "";
            add_place(place, sizeof place, blocks[i].caller);
            trial_log("live%s\n", place);
        }
    }
}

/* Jansson's reader and writer lose bytes or abort if one of their own allocations fails. So a call
 * of either counts as one allocation, and fails as a whole. */
static _Thread_local bool is_in_jansson __attribute__((tls_model("initial-exec")));

static bool fails(void) {
    const int code = errno;
    bool is_logged = false;
    const bool has_failed =
        trial_is_watching && !is_in_jansson && trial_fails(ALLOCATION, &is_logged);
    if (is_logged) {
        void *frames[FRAMES];
        char places[2048] = "";
        const int count = backtrace(frames, FRAMES);
        for (int i = 0; i < count; i++) {
            add_place(places, sizeof places, frames[i]);
        }
        trial_log("allocation%s\n", places);
    }
    errno = has_failed ? ENOMEM : code;
    return has_failed;
}

static void *allocate(size_t size, const void *caller) {
    FIND_NEXT(malloc)
    return fails() ? NULL : remember(next(size), caller);
}

EXPORTED void *malloc(size_t size) { return allocate(size, CALLER); }

/* Or the block would count as the C library's. */
EXPORTED char *strdup(const char *text) {
    char *copy = allocate(strlen(text) + 1, CALLER);
    return copy != NULL ? memcpy(copy, text, strlen(text) + 1) : NULL;
}

EXPORTED void *calloc(size_t count, size_t size) {
    FIND_NEXT(calloc)
    return fails() ? NULL : remember(next(count, size), CALLER);
}

static void *resize(void *address, size_t size, const void *caller) {
    FIND_NEXT(realloc)
    if (size > 0 && fails()) {
        return NULL;
    }
    forget(address);
    return remember(next(address, size), caller);
}

EXPORTED void *realloc(void *address, size_t size) { return resize(address, size, CALLER); }

EXPORTED void *reallocarray(void *address, size_t count, size_t size) {
    size_t bytes;
    return resize(address, __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes, CALLER);
}

EXPORTED void *memalign(size_t alignment, size_t size) {
    FIND_NEXT(memalign)
    return fails() ? NULL : remember(next(alignment, size), CALLER);
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size) {
    FIND_NEXT(aligned_alloc)
    return fails() ? NULL : remember(next(alignment, size), CALLER);
}

EXPORTED int posix_memalign(void **address, size_t alignment, size_t size) {
    FIND_NEXT(posix_memalign)
    const int code = fails() ? ENOMEM : next(address, alignment, size);
    remember(code == 0 ? *address : NULL, CALLER);
    return code;
}

EXPORTED void free(void *address) {
    /* dlsym frees its last error, which a sanitizer's start leaves behind. */
    static bool has_searched, has_found;
    if (has_searched && !has_found) {
        return;
    }
    has_searched = true;
    FIND_NEXT(free)
    has_found = true;
    /* So that a use after this shows. All of a large block would cost a fork its pages. */
    if (trial_is_watching && address != NULL) {
        const size_t size = malloc_usable_size(address);
        memset(address, 0xA5, size < MOST_SPOILED ? size : MOST_SPOILED);
    }
    forget(address);
    next(address);
}

EXPORTED void *mmap(void *address, size_t size, int access, int flags, int descriptor, off_t at) {
    FIND_NEXT(mmap)
    return fails() ? MAP_FAILED
                   : remember(next(address, size, access, flags, descriptor, at), CALLER);
}

EXPORTED int munmap(void *address, size_t size) {
    FIND_NEXT(munmap)
    forget(address);
    return next(address, size);
}

EXPORTED int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                            void *(*work)(void *), void *context) {
    FIND_NEXT(pthread_create)
    if (fails()) {
        return EAGAIN;
    }
    if (trial_is_watching) {
        trial_log("thread\n");
    }
    return next(thread, attributes, work, context);
}

EXPORTED json_t *json_loadb(const char *text, size_t size, size_t flags, json_error_t *fault) {
    FIND_NEXT(json_loadb)
    is_in_jansson = !fails();
    json_t *value = is_in_jansson ? next(text, size, flags, fault) : NULL;
    is_in_jansson = false;
    return value;
}

EXPORTED char *json_dumps(const json_t *value, size_t flags) {
    FIND_NEXT(json_dumps)
    is_in_jansson = !fails();
    char *text = is_in_jansson ? next(value, flags) : NULL;
    is_in_jansson = false;
    return text;
}
