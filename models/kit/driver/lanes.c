#include "driver/lanes.h"

#include "driver/driver.h"
#include "driver/paths.h"

#include <limits.h>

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
