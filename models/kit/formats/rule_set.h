/* Some input means something else now than it did to rt 0.1.0, whose rules are the first. A job
 * that it began keeps them. */
#ifndef RT_KIT_RULE_SET_H
#define RT_KIT_RULE_SET_H

#include <stdbool.h>
#include <stddef.h>

typedef struct rule_set {
    bool are_first;
    /* What rt 0.1.0 did where the rules first parted for this input; NULL if they have not. */
    const char *difference;
} rule_set;

/* Call it only where the two sets part. It notes that they do, and says whether to go by the first.
 * `difference` is static, and follows "rt 0.1.0, which". With no `rules`, the second apply. */
static inline bool rules_keep_first(rule_set *rules, const char *difference) {
    if (rules == NULL) {
        return false;
    }
    rules->difference = rules->difference != NULL ? rules->difference : difference;
    return rules->are_first;
}

#endif
