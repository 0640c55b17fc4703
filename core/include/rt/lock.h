/* One lock for the whole process, for calls into a library that takes one thread at a time. A
 * plugin's own lock would not keep out the other plugins that use that library. */
#ifndef RT_LOCK_H
#define RT_LOCK_H

#include "rt/status.h"

/* A thread that holds it must not take it again. */
RT_API void rt_process_lock(void);
RT_API void rt_process_unlock(void);

#endif
