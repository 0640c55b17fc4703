/* Shell completion. The scripts in this folder send the line up to the cursor to
 * `rt completion answer`, so what is offered follows the plugins that are there. */
#ifndef RT_CLI_COMPLETION_H
#define RT_CLI_COMPLETION_H

#include "cli.h"

typedef enum path_kind { NO_PATHS, FOLDERS, FILES_TOO } path_kind;

/* What may stand at the cursor. */
typedef struct offers {
    const char *stem; /* the end of the word, which an offer replaces: "b" of --precision=b */
    json_t *words;    /* each offer, with its description */
    path_kind paths;  /* which the shell finds */
    bool failed;      /* memory ran out */
} offers;

/* values.c. Each offers only what starts with the stem. */

void offer(offers *found, const char *word, const char *description);

/* What a placeholder such as "N|plasma|FILE" stands for. */
void offer_placeholder(offers *found, const char *placeholder);
void offer_backends(offers *found, const rt_runtime *runtime);
void offer_value(offers *found, const rt_runtime *runtime, const rt_option *option);

/* context.c. `words` are the arguments before the cursor's, which is the stem at first. */
rt_status find_offers(char *const *words, int count, offers *found, rt_error *error);

#endif
