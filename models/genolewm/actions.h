/* An action is an edit of a window, as the action encoder takes it. */
#ifndef RT_GENOLEWM_ACTIONS_H
#define RT_GENOLEWM_ACTIONS_H

#include "network.h"

typedef struct action {
    int32_t locus; /* from 0 */
    char ref[LONGEST_ALLELE + 1], alt[LONGEST_ALLELE + 1];
} action;

/* The encoder's own numbers */
typedef enum edit_type {
    EDIT_SNV,
    EDIT_INSERTION,
    EDIT_DELETION,
    EDIT_MNV,
    EDIT_INDEL,
    EDIT_TYPES
} edit_type;

edit_type type_of(const action *given);

extern const rt_option option_edits;

/* Adds the option's actions to `made`. `window` is NULL, or what each REF must match. */
rt_status actions_read(rt_setting list, const char *window, buffer *made, rt_error *error);

/* As the option takes it. */
#define ACTION_TEXT 48
const char *action_text(const action *given, char text[ACTION_TEXT]);

#endif
