/* The driver's compiled pipelines, kept in a file for each kind of device and driver. Drivers trust
 * what they are given, so the file has a checksum, and is replaced whole. */
#include "atomic_file.h"
#include "backend.h"
#include "cache_folder.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

const rt_option option_pipeline_cache =
    RT_OPTION("pipeline_cache", .placeholder = "DIR|none", .fallback = "auto", .words = "auto|none",
              .help = "where to keep compiled shaders; auto is rt in the user's cache folder");

enum { FORMAT_VERSION = 1, MOST_BYTES = 256 << 20 };

typedef struct header {
    char magic[8];
    uint32_t version, bytes, checksum;
} header;

static header header_for(const void *data, size_t bytes) {
    return (header){"rt-pipe", FORMAT_VERSION, (uint32_t)bytes,
                    (uint32_t)crc32(0, data, (uInt)bytes)};
}

static char *choose_path(const card *device, rt_setting folder) {
    char kind[2 * VK_UUID_SIZE + 1];
    for (size_t i = 0; i < VK_UUID_SIZE; i++) {
        snprintf(kind + 2 * i, 3, "%02x", device->properties.pipelineCacheUUID[i]);
    }
    char name[64];
    snprintf(name, sizeof name, "vulkan-%x-%x-%s.bin", device->properties.vendorID,
             device->properties.deviceID, kind);
    return cache_folder_path(folder, name);
}

/* It sets `bytes` only if the file is whole. */
static void *read_file(const char *path, size_t *bytes) {
    FILE *file = path != NULL ? fopen(path, "rbe") : NULL;
    if (file == NULL) {
        return NULL;
    }
    header found;
    void *data = fread(&found, sizeof found, 1, file) == 1 && found.bytes <= MOST_BYTES
                     ? malloc(found.bytes + 1)
                     : NULL;
    if (data != NULL) {
        const header expected = header_for(data, fread(data, 1, found.bytes, file));
        *bytes = memcmp(&found, &expected, sizeof found) == 0 ? found.bytes : 0;
    }
    fclose(file);
    return data;
}

rt_status pipeline_cache_open(rt_context *context, const rt_config *config, rt_error *error) {
    char *path =
        choose_path(&context->card, rt_config_get(config, "vulkan", &option_pipeline_cache));
    void *data = read_file(path, &context->cache_bytes);
    const VkPipelineCacheCreateInfo saved = {VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO, NULL, 0,
                                             context->cache_bytes, data};
    const rt_status status =
        CALL(context, error, CreatePipelineCache, context->device, &saved, NULL, &context->cache);
    free(data);
    context->cache_path = path;
    return status;
}

static void write_file(const char *path, const void *data, size_t bytes) {
    char partial[PATH_MAX];
    if (snprintf(partial, sizeof partial, "%s.XXXXXX", path) >= (int)sizeof partial) {
        return;
    }
    cache_folder_make(path);
    const int file = mkstemp(partial);
    if (file < 0) {
        return;
    }
    const header first = header_for(data, bytes);
    const bool is_written = write(file, &first, sizeof first) == sizeof first &&
                            write(file, data, bytes) == (ssize_t)bytes;
    atomic_file_commit(partial, path, close(file) == 0 && is_written);
}

void pipeline_cache_close(rt_context *context) {
    size_t bytes = 0;
    if (context->cache_path != NULL && context->cache != VK_NULL_HANDLE &&
        context->broken.status == RT_OK &&
        context->vk.GetPipelineCacheData(context->device, context->cache, &bytes, NULL) ==
            VK_SUCCESS &&
        bytes > context->cache_bytes && bytes <= MOST_BYTES) {
        void *data = malloc(bytes);
        if (data != NULL && context->vk.GetPipelineCacheData(context->device, context->cache,
                                                             &bytes, data) == VK_SUCCESS) {
            write_file(context->cache_path, data, bytes);
        }
        free(data);
    }
    context->vk.DestroyPipelineCache(context->device, context->cache, NULL);
    free(context->cache_path);
}
