/* The lists behind rt/guard.h. A model has one, and each of its runs another. */
#ifndef RT_BASE_GUARD_H
#define RT_BASE_GUARD_H

#include "base/support.h"
#include "rt/guard.h"

#include <sys/stat.h>

typedef struct guard {
    const char *what;          /* as in "the output would replace the input" */
    const struct guard *outer; /* is consulted too; or NULL */
    LIST(struct stat) files;
} guard;

/* Makes `next`, which may be NULL, the calling thread's list, and gives the one before. */
guard *guard_swap(guard *next);

#endif
