#ifndef RT_CONFIG_CONFIG_H
#define RT_CONFIG_CONFIG_H

#include "base/support.h"
#include "rt/config.h"

typedef struct config_entry {
    char *section, *key, *value;
    char *origin; /* see rt_setting */
    char *file;   /* NULL unless it came from an INI file */
    uint64_t line;
    rt_records records; /* the caller's, which stand for a file; its size is 0 if there are none */
} config_entry;

struct rt_config {
    LIST(config_entry) entries;
};

static inline bool option_is_output(const rt_option *option) {
    return option->size > offsetof(rt_option, is_output) && option->is_output;
}

/* Copies the entry in, over any of the same name. */
rt_status config_put(rt_config *config, const config_entry *entry, rt_error *error);
rt_status config_merge(rt_config *config, const rt_config *over, rt_error *error);
void config_remove(rt_config *config, size_t index);
const config_entry *config_find(const rt_config *config, const char *section, const char *key);

/* Fails with "FILE:LINE: unknown key…", and `nearest` as a suggestion unless it is NULL. */
rt_status config_fail_unknown(const config_entry *entry, const char *nearest, rt_error *error);

/* Checks the name and value of one entry, or of all in a section. */
rt_status config_check_entry(const config_entry *entry, const rt_option *const *options,
                             rt_error *error);
rt_status config_check(const rt_config *config, const char *section,
                       const rt_option *const *options, rt_error *error);

#endif
