/* The table of settings. */
#include "config/config.h"

#include <ctype.h>
#include <stdlib.h>

static char plain_letter(char letter) {
    return (char)(letter == '-' ? '_' : tolower((unsigned char)letter));
}

static char *plain_name(const char *name) {
    char *copy = strdup(name);
    for (char *at = copy; at != NULL && *at != '\0'; at++) {
        *at = plain_letter(*at);
    }
    return copy;
}

static bool same_name(const char *plain, const char *name) {
    while (*plain != '\0' && *plain == plain_letter(*name)) {
        plain++;
        name++;
    }
    return *plain == '\0' && *name == '\0';
}

static void free_entry(config_entry *entry) {
    free(entry->section);
    free(entry->key);
    free(entry->value);
    free(entry->origin);
    free(entry->file);
}

rt_status rt_config_create(rt_config **config, rt_error *error) {
    *config = calloc(1, sizeof **config);
    return *config == NULL ? RT_FAIL_MEMORY(error) : RT_OK;
}

void rt_config_destroy(rt_config *config) {
    if (config == NULL) {
        return;
    }
    for (size_t i = 0; i < config->entries.count; i++) {
        free_entry(&config->entries.items[i]);
    }
    free(config->entries.items);
    free(config);
}

const config_entry *config_find(const rt_config *config, const char *section, const char *key) {
    for (size_t i = 0; i < config->entries.count; i++) {
        const config_entry *entry = &config->entries.items[i];
        if (same_name(entry->section, section) && same_name(entry->key, key)) {
            return entry;
        }
    }
    return NULL;
}

rt_status config_put(rt_config *config, const config_entry *entry, rt_error *error) {
    config_entry copy = {
        .section = plain_name(entry->section),
        .key = plain_name(entry->key),
        .value = strdup(entry->value),
        .origin = entry->origin != NULL ? strdup(entry->origin)
                                        : text_printf("%s.%s", entry->section, entry->key),
        .file = entry->file != NULL ? strdup(entry->file) : NULL,
        .line = entry->line,
        .records = entry->records,
    };
    config_entry *place = NULL;
    if (copy.section != NULL && copy.key != NULL && copy.value != NULL && copy.origin != NULL &&
        (copy.file != NULL || entry->file == NULL)) {
        place = (config_entry *)config_find(config, copy.section, copy.key);
        place = place != NULL ? place : LIST_PUSH(&config->entries);
    }
    if (place == NULL) {
        free_entry(&copy);
        return RT_FAIL_MEMORY(error);
    }
    free_entry(place);
    *place = copy;
    return RT_OK;
}

void config_remove(rt_config *config, size_t index) {
    config_entry *entry = &config->entries.items[index];
    free_entry(entry);
    memmove(entry, entry + 1, (--config->entries.count - index) * sizeof *entry);
}

rt_status config_merge(rt_config *config, const rt_config *over, rt_error *error) {
    for (size_t i = 0; over != NULL && i < over->entries.count; i++) {
        RT_TRY(config_put(config, &over->entries.items[i], error));
    }
    return RT_OK;
}

rt_status rt_config_set(rt_config *config, const char *section, const char *key, const char *value,
                        const char *origin, rt_error *error) {
    const config_entry entry = {.section = (char *)section,
                                .key = (char *)key,
                                .value = (char *)value,
                                .origin = (char *)origin};
    return config_put(config, &entry, error);
}

rt_status rt_config_set_records(rt_config *config, const char *section, const char *key,
                                const rt_records *records, rt_error *error) {
    config_entry entry = {.section = (char *)section,
                          .key = (char *)key,
                          .value = (char *)key,
                          .origin = (char *)key,
                          .records = {.size = sizeof(rt_records)}};
    sized_copy(&entry.records, records);
    if (entry.records.count <= 0 || entry.records.field_count == 0 ||
        entry.records.fields == NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%.100s: it is empty", key);
    }
    for (size_t i = 0; i < entry.records.field_count; i++) {
        const rt_field *field = &entry.records.fields[i];
        if (field->name == NULL || field->data == NULL || field->shape.rank != 0 ||
            (uint32_t)field->type > RT_FIELD_F64) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "%.100s: field %zu needs a name, a type and one value for each record",
                           key, i);
        }
    }
    return config_put(config, &entry, error);
}
