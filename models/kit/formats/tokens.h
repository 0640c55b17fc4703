#ifndef RT_KIT_TOKEN_LIST_H
#define RT_KIT_TOKEN_LIST_H

#include "rt/config.h"

/* Reads a list option of token ids into new memory. Free that whatever happens. */
rt_status tokens_from(rt_setting list, int64_t vocabulary, int32_t **tokens, int32_t *count,
                      rt_error *error);

#endif
