#include "estimate/table.h"

#include "config/config.h"

#include <ctype.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <math.h>
#include <strings.h>

enum { VERSION = 1, MOST_CARDS = 256 };

/* The limits are far from any device, and catch a figure in the wrong unit. */
#define FIGURE(key, limit) RT_OPTION(key, .type = RT_OPTION_NUMBER, .least = 1e-3, .most = (limit))
static const rt_option memory = FIGURE("memory_gb", 1e4);
static const rt_option bandwidth = FIGURE("bandwidth_gb_s", 1e6);
static const rt_option bf16 = FIGURE("bf16_tflops", 1e5);
static const rt_option f32 = FIGURE("f32_tflops", 1e5);
static const rt_option price = RT_OPTION("dollars_per_hour", .type = RT_OPTION_NUMBER, .most = 1e4);
static const rt_option name = RT_OPTION("name", .type = RT_OPTION_TEXT);
static const rt_option reported_as = RT_OPTION("reported_as", .type = RT_OPTION_TEXT);
static const rt_option multiprocessors = RT_OPTION("multiprocessors", .type = RT_OPTION_INTEGER,
                                                   .fallback = "128", .least = 1, .most = 1024);
static const rt_option fuses =
    RT_OPTION("fused_products", .type = RT_OPTION_FLAG, .fallback = "no");
static const rt_option version = RT_OPTION("format_version", .type = RT_OPTION_INTEGER,
                                           .fallback = "1", .least = 1, .most = INT32_MAX);

static const rt_option *const required[] = {&memory, &bandwidth, &bf16, &f32, NULL};
static const rt_option *const processor_keys[] = {&memory, &bandwidth, &bf16, &f32, &price, NULL};
static const rt_option *const card_keys[] = {
    &memory, &bandwidth, &bf16, &f32, &price, &name, &reported_as, &multiprocessors, &fuses, NULL};

static rt_status add_machine(table *devices, const char *id, bool is_card, rt_error *error) {
    const rt_config *file = devices->file;
    RT_TRY(config_check(file, id, is_card ? card_keys : processor_keys, error));
    for (const rt_option *const *key = required; is_card && *key != NULL; key++) {
        if (!rt_config_get(file, id, *key).given) {
            return RT_FAIL(error, RT_ERROR_INPUT, "%s: [%.100s] needs the key '%s'", devices->path,
                           id, (*key)->key);
        }
    }
    if (devices->machines.count > MOST_CARDS) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: more than %d cards", devices->path, MOST_CARDS);
    }
    machine *added = LIST_PUSH(&devices->machines);
    if (added == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    const rt_setting named = rt_config_get(file, id, &name);
    const rt_setting reported = rt_config_get(file, id, &reported_as);
    const rt_setting dollars = rt_config_get(file, id, &price);
    *added = (machine){.id = id,
                       .name = named.given ? named.text : id,
                       .is_card = is_card,
                       .memory_bytes = 1e9 * rt_config_get(file, id, &memory).number,
                       .bytes_per_second = 1e9 * rt_config_get(file, id, &bandwidth).number,
                       .f32_flops = 1e12 * rt_config_get(file, id, &f32).number,
                       .narrow_flops = 1e12 * rt_config_get(file, id, &bf16).number,
                       .narrow_precision = RT_PRECISION_BF16,
                       .multiprocessors = rt_config_get(file, id, &multiprocessors).integer,
                       .fuses_products = rt_config_get(file, id, &fuses).integer != 0,
                       .dollars_per_hour = dollars.given ? dollars.number : NAN};
    added->reported_as = reported.given ? reported.text : added->name;
    return RT_OK;
}

static bool has_section(const table *devices, const char *section) {
    bool has = strcmp(section, "table") == 0;
    for (size_t i = 0; i < devices->machines.count; i++) {
        has = has || strcmp(devices->machines.items[i].id, section) == 0;
    }
    return has;
}

static rt_status find_file(rt_setting named, char **path, rt_error *error) {
    Dl_info library;
    if (named.given) {
        *path = strdup(named.text);
    } else if (dladdr(&version, &library) != 0) {
        char *roundabout = path_beside(library.dli_fname, "../share/rt/conf/devices.ini");
        *path = roundabout != NULL ? realpath(roundabout, NULL) : NULL;
        const bool is_missing = roundabout != NULL && *path == NULL && errno != ENOMEM;
        if (is_missing) {
            rt_error_set(error, RT_ERROR_INPUT, "%s is not there; give --devices FILE", roundabout);
        }
        free(roundabout);
        RT_TRY(is_missing ? RT_ERROR_INPUT : RT_OK);
    }
    return *path != NULL ? RT_OK : RT_FAIL_MEMORY(error);
}

rt_status device_table_read(rt_setting named, table *devices, rt_error *error) {
    RT_TRY(find_file(named, &devices->path, error));
    RT_TRY(rt_config_create(&devices->file, error));
    RT_TRY(rt_config_load(devices->file, devices->path, error));
    const rt_setting found = rt_config_get(devices->file, "table", &version);
    if (found.integer > VERSION) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: this rt reads version %d, not %" PRId64,
                       found.origin, VERSION, found.integer);
    }
    RT_TRY(config_check(devices->file, "table", (const rt_option *const[]){&version, NULL}, error));
    RT_TRY(add_machine(devices, "cpu", false, error));
    for (size_t i = 0; i < devices->file->entries.count; i++) {
        const char *section = devices->file->entries.items[i].section;
        RT_TRY(has_section(devices, section) ? RT_OK : add_machine(devices, section, true, error));
    }
    return RT_OK;
}

void table_free(table *devices) {
    free(devices->path);
    rt_config_destroy(devices->file);
    free(devices->machines.items);
}

/* In whole words and to the end, so that an L40S is no L4, and a laptop's card or a MIG slice is
 * not taken for the whole one. */
static bool ends_in_words(const char *text, const char *words, size_t length) {
    const size_t size = strlen(text);
    return size >= length && strncasecmp(text + size - length, words, length) == 0 &&
           (size == length || !isalnum((unsigned char)text[size - length - 1]));
}

size_t table_find_card(const table *devices, const char *reported) {
    size_t best = 0;
    size_t longest = 0;
    for (size_t i = 1; i < devices->machines.count; i++) {
        const char *cursor = devices->machines.items[i].reported_as;
        const char *words;
        for (size_t length; (length = text_next_item(&cursor, ",", &words)) > 0;) {
            if (length > longest && ends_in_words(reported, words, length)) {
                best = i;
                longest = length;
            }
        }
    }
    return best;
}
