#include "driver/shard.h"

#include "driver/driver.h"
#include "driver/paths.h"

#include <limits.h>

enum { MOST_SHARDS = 1000000, MOST_SUMS = 1 << 18 };

const rt_option driver_shard =
    RT_OPTION("shard", .placeholder = "I/N",
              .help = "do part I, from 0, of N even parts; 'rt merge' joins them");

rt_status shard_asked(const rt_job *job, const char *task, shard *asked, rt_error *error) {
    static const char digits[] = "0123456789";
    const rt_setting given = rt_config_get(job->config, task, &driver_shard);
    *asked = (shard){.count = 1};
    if (!given.given) {
        return RT_OK;
    }
    const char *slash = given.text + strspn(given.text, digits);
    if (slash == given.text || *slash != '/' || slash[1 + strspn(slash + 1, digits)] != '\0') {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: expected I/N, such as 0/8, not '%.200s'",
                       given.origin, given.text);
    }
    asked->index = strtoull(given.text, NULL, 10);
    asked->count = strtoull(slash + 1, NULL, 10);
    return asked->index < asked->count && asked->count <= MOST_SHARDS
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT,
                         "%s: there is no shard %.200s; I goes from 0 to N - 1, and N up to %d",
                         given.origin, given.text, MOST_SHARDS);
}

rt_status survey_add(survey *costs, uint64_t cost, rt_error *error) {
    if (costs->sums == NULL && (costs->sums = calloc(MOST_SUMS, sizeof *costs->sums)) == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    if (costs->records >> costs->shift == MOST_SUMS) {
        for (size_t i = 1; i < MOST_SUMS / 2; i++) {
            costs->sums[i] = costs->sums[2 * i];
        }
        costs->shift++;
    }
    if (costs->records % (UINT64_C(1) << costs->shift) == 0) {
        costs->sums[costs->records >> costs->shift] = costs->cost;
    }
    costs->records++;
    costs->cost += cost;
    return RT_OK;
}

/* ⌊whole × index / count⌋, without overflow */
static uint64_t share_of(uint64_t whole, uint64_t index, uint64_t count) {
    return whole / count * index + whole % count * index / count;
}

/* The first record of a shard: the one before which the cost is nearest to an even share. */
static uint64_t boundary(const survey *costs, uint64_t index, uint64_t count) {
    if (costs->sums == NULL || index == 0 || index == count) {
        return share_of(costs->records, index, count);
    }
    const uint64_t share = share_of(costs->cost, index, count);
    const uint64_t last = (costs->records - 1) >> costs->shift;
    uint64_t below = 0;
    while (below < last && costs->sums[below + 1] <= share) {
        below++;
    }
    const uint64_t above = below < last ? costs->sums[below + 1] : costs->cost;
    if (share - costs->sums[below] <= above - share) {
        return below << costs->shift;
    }
    return below < last ? (below + 1) << costs->shift : costs->records;
}

void shard_place(shard *part, const survey *costs) {
    part->first = boundary(costs, part->index, part->count);
    part->end = boundary(costs, part->index + 1, part->count);
    part->total = costs->records;
}

char *lanes_piece(const rt_lane *lanes, int32_t index, size_t file, const char *path) {
    return path_format("%s/%d.%zu%s", lanes->folder, index, file,
                       spool_compresses(path) ? ".gz" : "");
}

rt_status lanes_write_plan(const rt_lane *lanes, const char *const *paths, size_t count,
                           rt_error *error) {
    buffer plan = {0};
    for (size_t i = 0; i < count; i++) {
        const char *path = paths[i] != NULL ? paths[i] : "-";
        buffer_add(&plan, path, strlen(path) + 1);
    }
    char *name = path_format("%s/outputs", lanes->folder);
    const rt_status status =
        name != NULL ? file_replace(name, &plan, 0666, error) : RT_FAIL_MEMORY(error);
    buffer_free(&plan);
    free(name);
    return status;
}

rt_status lanes_read_plan(const rt_lane *lanes, buffer *paths, rt_error *error) {
    char *name = path_format("%s/outputs", lanes->folder);
    rt_status status = name != NULL ? file_load(name, (size_t)DRIVER_MOST_FILES * PATH_MAX, paths,
                                                &(bool){false}, error)
                                    : RT_FAIL_MEMORY(error);
    if (status == RT_OK && paths->size > 0 && paths->data[paths->size - 1] != '\0') {
        status = RT_FAIL(error, RT_ERROR_INPUT, "%s: it is damaged", name);
    }
    free(name);
    return status;
}

rt_status lanes_have_plan(const rt_lane *lanes, bool *have, rt_error *error) {
    buffer paths = {0};
    const rt_status status = lanes_read_plan(lanes, &paths, error);
    *have = paths.size > 0;
    buffer_free(&paths);
    return status;
}
