#include "workshop.h"

#include "rt/guard.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

const rt_option option_input =
    RT_OPTION("input", .placeholder = "FILE", .is_operand = true,
              .help = "a table with the columns formula and tc; - is standard input");
const rt_option option_batch =
    RT_OPTION("batch", .type = RT_OPTION_INTEGER, .placeholder = "N|auto", .fallback = "auto",
              .words = "auto", .least = 1, .most = 1 << 16, .help = "formulas at once");
const rt_option option_known =
    RT_OPTION("known", .placeholder = "FILE",
              .help = "the table that the model was trained on, if its folder lacks that");
const rt_option option_memory_rows =
    RT_OPTION("memory_rows", .type = RT_OPTION_WORD, .fallback = "28", .words = "28|24",
              .help = "24 leaves out the amounts' rows, as the original's generator does");
const rt_option option_tc =
    RT_OPTION("tc", .placeholder = "K[,K]", .help = "each formula's Tc in kelvins");

const char *model_file(const rt_network *network, const char *name, char path[PATH_MAX]) {
    struct stat facts;
    if (network->path == NULL || stat(network->path, &facts) != 0) {
        return NULL;
    }
    const char *slash = strrchr(network->path, '/');
    if (S_ISDIR(facts.st_mode)) {
        snprintf(path, PATH_MAX, "%s/%s", network->path, name);
    } else {
        snprintf(path, PATH_MAX, "%.*s%s", slash == NULL ? 0 : (int)(slash + 1 - network->path),
                 network->path, name);
    }
    return access(path, F_OK) == 0 ? path : NULL;
}

rt_status workshop_open(workshop *own, const rt_network *network, rt_error *error) {
    char beside[PATH_MAX];
    RT_TRY(rt_guard_input(model_file(network, KNOWN_FILE, beside), error));
    const rt_setting batch = workshop_setting(own, &option_batch);
    const uint64_t room = rt_device_room(network->device);
    own->model = (runner){.network = network,
                          .by = &own->by,
                          .memory_rows = workshop_setting(own, &option_memory_rows).word == 0
                                             ? MEMORY_ROWS
                                             : SHORT_MEMORY_ROWS};
    const int64_t wanted = batch.word < 0 ? batch.integer : rt_device_best_rows(network->device);
    for (int64_t count = own->most > 0 && own->most < wanted ? own->most : wanted;; count /= 2) {
        uint64_t scratch;
        own->model.capacity = count;
        RT_TRY(rt_store_create(network->device, "the cache", &own->store, error));
        RT_TRY(runner_open(&own->model, own->store, &scratch, error));
        if (batch.word < 0 || count == 1 || rt_store_bytes(own->store) + scratch <= room) {
            break;
        }
        workshop_close(own);
    }
    own->job->work->batch = own->model.capacity;
    own->waiting = calloc((size_t)own->model.capacity, sizeof(record *));
    own->materials = calloc((size_t)own->model.capacity, sizeof(const material *));
    return own->waiting == NULL || own->materials == NULL ? RT_FAIL_MEMORY(error)
                                                          : rt_store_commit(own->store, error);
}

rt_status workshop_choose_rules(workshop *own, spool_assembly assembly, rt_error *error) {
    const driver_file first = {.path = workshop_setting(own, &driver_output).text,
                               .assembly = assembly};
    return rules_choose(own->job, own->task, first, &own->rules, error);
}

void workshop_close(workshop *own) {
    runner_close(&own->model);
    rt_store_destroy(own->store);
    free(own->waiting);
    free(own->materials);
    own->materials = NULL;
    own->store = NULL;
    own->waiting = NULL;
}

rt_status read_known(const rt_network *network, const char *named, rule_set *rules,
                     const rt_observer *observer, buffer *list, rt_error *error) {
    char beside[PATH_MAX];
    const char *paths[] = {named, model_file(network, KNOWN_FILE, beside)};
    for (int32_t i = 0; i < 2; i++) {
        const skips muted = {
            .observer = i == 0 ? observer : &driver_silence, .muted = true, .rules = rules};
        RT_TRY(paths[i] != NULL ? materials_read_all(paths[i], muted, list, error) : RT_OK);
    }
    return RT_OK;
}

rt_status workshop_read_known(workshop *own, buffer *list, rt_error *error) {
    return read_known(own->model.network, workshop_setting(own, &option_known).text, &own->rules,
                      own->job->observer, list, error);
}

rt_status workshop_find_statistics(workshop *own, rt_error *error) {
    char path[PATH_MAX];
    if (model_file(own->model.network, STATISTICS_FILE, path) != NULL) {
        return statistics_read(path, &own->by, error);
    }
    buffer list = {0};
    rt_status status = workshop_read_known(own, &list, error);
    if (status == RT_OK && list.size == 0) {
        status = RT_FAIL(error, RT_ERROR_INPUT,
                         "the model has no " STATISTICS_FILE
                         " beside it; give the table that it was trained on as --known");
    } else if (status == RT_OK) {
        statistics_of((const material *)(const void *)list.data, list.size / sizeof(material),
                      &own->by);
    }
    buffer_free(&list);
    return status;
}

rt_status workshop_drive(const workshop *own, const material_table *from, driver_task task,
                         rt_error *error) {
    char paths[2][PATH_MAX];
    const rt_network *network = own->model.network;
    const driver_input inputs[] = {
        {"input", from != NULL ? from->path : NULL, NULL},
        {"known", workshop_setting(own, &option_known).text, NULL},
        {KNOWN_FILE, model_file(network, KNOWN_FILE, paths[0]), NULL},
        {STATISTICS_FILE, model_file(network, STATISTICS_FILE, paths[1]), NULL}};
    memcpy(task.inputs, inputs, sizeof inputs);
    task.skipped = from != NULL ? &from->skipped.count : NULL;
    task.rules = &own->rules;
    return driver_run(&task, own->job, error);
}

bool workshop_admit(void *context, record *next) {
    workshop *own = context;
    if (own->count == own->model.capacity) {
        return false;
    }
    own->waiting[own->count++] = next;
    return true;
}

const material *const *workshop_materials(const workshop *own) {
    for (int64_t i = 0; i < own->count; i++) {
        own->materials[i] = own->waiting[i]->data;
    }
    return own->materials;
}

rt_status workshop_open_table(workshop *own, material_table *from, rt_error *error) {
    const char *input = workshop_setting(own, &option_input).text;
    if (input == NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s needs a table of formulas, as in 'rt %s formulas.csv'", own->task,
                       own->task);
    }
    from->skipped = skips_for(own->job, own->task);
    from->skipped.rules = &own->rules;
    RT_TRY(materials_open(from, input, error));
    return materials_compare_rules(from, error);
}
