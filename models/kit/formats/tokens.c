#include "formats/tokens.h"

#include <inttypes.h>

rt_status tokens_from(rt_setting list, int64_t vocabulary, int32_t **tokens, int32_t *count,
                      rt_error *error) {
    *count = 0;
    *tokens = calloc(strlen(list.text), sizeof **tokens);
    if (*tokens == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    for (int64_t token; rt_list_next(&list.text, &token);) {
        if (token < 0 || token >= vocabulary) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "%s: item %d is %" PRId64 "; expected a token from 0 to %" PRId64,
                           list.origin, *count + 1, token, vocabulary - 1);
        }
        (*tokens)[(*count)++] = (int32_t)token;
    }
    return RT_OK;
}
