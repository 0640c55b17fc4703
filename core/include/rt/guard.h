/* Keeps a run from replacing a file that it reads. While a model is loaded or a task runs, rt
 * remembers the files that the calling thread opens through rt_text and rt_checkpoint, the INI
 * files, and the files that the task's options name. At other times these calls do nothing. */
#ifndef RT_GUARD_H
#define RT_GUARD_H

#include "rt/status.h"

/* Call it for a file that is opened in any other way. "-" is standard input. What is not a regular
 * file is passed over, and so is NULL. It fails only for lack of memory. */
RT_API rt_status rt_guard_input(const char *path, rt_error *error);

/* Fails if `path` is one of those files, by whatever name. rt has done this for the options that
 * are marked `is_output`; call it again before replacing a file, and for names that you derive. */
RT_API rt_status rt_guard_output(const char *path, rt_error *error);

#endif
