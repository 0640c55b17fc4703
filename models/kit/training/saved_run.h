/* What a run that is to be resumed was trained on. */
#ifndef RT_KIT_SAVED_RUN_H
#define RT_KIT_SAVED_RUN_H

#include "training/recipe.h"

/* The "identity" of the run that --resume would take up; NULL if there is none. The caller frees
 * it. */
rt_status saved_run_identity(const recipe *given, json_t **identity, rt_error *error);

#endif
