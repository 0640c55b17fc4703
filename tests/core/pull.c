/* pull NAME SIZE STOP calls rt_model_pull with a buffer of SIZE bytes, and cancels at STOP MB. It
 * prints the progress, and then the status with the path or the message. */
#include <rt/rt.h>

#include <inttypes.h>
#include <stdlib.h>

static bool show(void *context, uint64_t done, uint64_t total, const char *unit) {
    printf("%" PRIu64 " of %" PRIu64 " %s\n", done, total, unit);
    return done < strtoull(context, NULL, 10);
}

int main(int count, char **words) {
    rt_config *config;
    rt_runtime *runtime;
    rt_error error;
    const rt_observer observer = {
        .size = sizeof observer, .context = words[count - 1], .progress = show};
    if (rt_config_create(&config, &error) || rt_runtime_open(config, &observer, &runtime, &error)) {
        return 1;
    }
    const size_t size = strtoul(words[2], NULL, 10);
    char *path = malloc(size);
    const rt_status status = rt_model_pull(runtime, words[1], path, size, &error);
    printf("%d %s\n", status, status == RT_OK ? path : error.message);
    free(path);
    rt_runtime_close(runtime);
    rt_config_destroy(config);
    return 0;
}
