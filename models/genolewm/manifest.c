#include "manifest.h"

#include "driver/spool.h"
#include "formats/digest.h"
#include "formats/json_file.h"
#include "json_text.h"
#include "rt/guard.h"

#include <string.h>
#include <unistd.h>

static rt_status text_of(const rt_checkpoint *manifest, const char *part, const char *field,
                         const char **text, rt_error *error) {
    char key[64];
    snprintf(key, sizeof key, "%s%s%s", part, part[0] != '\0' ? "." : "", field);
    *text = rt_checkpoint_text(manifest, key);
    return *text != NULL ? RT_OK
                         : RT_FAIL(error, RT_ERROR_INPUT, "%s: manifest.json has no %s",
                                   rt_checkpoint_path(manifest), key);
}

/* Of its JSON with sorted keys, no blanks, and nulls for what a part leaves out. */
static rt_status hash_manifest(const char *folder, char id[RT_DIGEST_TEXT], rt_error *error) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/manifest.json", folder);
    json_t *whole;
    RT_TRY(json_file_read(path, &whole, error));
    static const char *const optional[] = {"dtype", "version"};
    const char *name;
    json_t *part;
    bool failed = false;
    json_object_foreach (whole, name, part) {
        for (size_t i = 0; i < 2 && json_object_get(part, "file") != NULL; i++) {
            failed = failed || (json_object_get(part, optional[i]) == NULL &&
                                json_object_set_new(part, optional[i], json_null()) != 0);
        }
    }
    char *text = failed ? NULL : json_text_of(whole, JSON_SORT_KEYS | JSON_COMPACT);
    digest made = {{0}};
    const rt_status status = text == NULL
                                 ? RT_FAIL_MEMORY(error)
                                 : digest_of(&(digest_part){text, strlen(text)}, 1, &made, error);
    digest_text(&made, id);
    free(text);
    json_decref(whole);
    return status;
}

rt_status manifest_check(const rt_checkpoint *manifest, char id[RT_DIGEST_TEXT], rt_error *error) {
    const char *version;
    RT_TRY(text_of(manifest, "", "schema_version", &version, error));
    return strcmp(version, "1.0.0") == 0
               ? hash_manifest(rt_checkpoint_path(manifest), id, error)
               : RT_FAIL(error, RT_ERROR_INPUT,
                         "%s: manifest.json is of version %.40s; rt reads 1.0.0",
                         rt_checkpoint_path(manifest), version);
}

rt_status manifest_hash(const rt_checkpoint *manifest, const char *part, const char **hash,
                        rt_error *error) {
    static const char prefix[] = "sha256:";
    RT_TRY(text_of(manifest, part, "hash", hash, error));
    if (strncmp(*hash, prefix, strlen(prefix)) != 0) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: in manifest.json, %s.hash must start with '%s'",
                       rt_checkpoint_path(manifest), part, prefix);
    }
    *hash += strlen(prefix);
    return RT_OK;
}

/* As geno-lewm chooses a folder's weights: the first of these that is there. */
static bool is_sharded(const char *path) {
    static const char *const names[] = {"model.safetensors", "model.safetensors.index.json",
                                        "pytorch_model.bin", "pytorch_model.bin.index.json"};
    char file[PATH_MAX];
    bool is_found = false;
    for (size_t i = 0; i < sizeof names / sizeof names[0] && !is_found; i++) {
        snprintf(file, sizeof file, "%s/%s", path, names[i]);
        is_found = access(file, F_OK) == 0;
    }
    return spool_has_suffix(is_found ? file : path, ".index.json");
}

/* The hash is of the weights alone only for one file under legacy_raw_v1. Under l2_normalized_v2
 * it covers geno-lewm's own source too, and for shards it covers their index. */
void manifest_check_encoder(const char *hash, bool is_normalised, const rt_checkpoint *carbon,
                            const char *found, const rt_observer *observer) {
    const char *path = rt_checkpoint_path(carbon);
    if (strcmp(hash, found) == 0) {
        return;
    }
    if (is_normalised || is_sharded(path)) {
        rt_say(observer, RT_NOTE, "%s: the manifest's hash cannot be checked for %s", path,
               is_normalised ? "l2_normalized_v2" : "a model in shards");
    } else {
        rt_say(observer, RT_WARNING,
               "%s: its SHA-256 is not the manifest's, so the predictor may have been trained on "
               "other weights",
               path);
    }
}

rt_status manifest_file(const rt_checkpoint *manifest, const char *part, bool may_be_absent,
                        char path[PATH_MAX], rt_error *error) {
    const char *folder = rt_checkpoint_path(manifest);
    const char *file;
    const char *expected;
    RT_TRY(text_of(manifest, part, strcmp(part, "training") == 0 ? "config_file" : "file", &file,
                   error));
    RT_TRY(manifest_hash(manifest, part, &expected, error));
    if (file[0] == '/' || strncmp(file, "../", 3) == 0 || strstr(file, "/../") != NULL ||
        snprintf(path, PATH_MAX, "%s/%s", folder, file) >= PATH_MAX) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: manifest.json names '%.200s', which is not in the folder", folder,
                       file);
    }
    if (may_be_absent && access(path, F_OK) != 0) {
        path[0] = '\0';
        return RT_OK;
    }
    digest found;
    char text[RT_DIGEST_TEXT];
    RT_TRY(rt_guard_input(path, error));
    RT_TRY(digest_of_file(path, &found, error));
    return strcmp(digest_text(&found, text), expected) == 0
               ? RT_OK
               : RT_FAIL(
                     error, RT_ERROR_INPUT,
                     "%s: its SHA-256 is not the manifest's, so it is damaged or has been changed",
                     path);
}
