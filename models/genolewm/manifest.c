#include "manifest.h"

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

rt_status manifest_hash_json(json_t *value, char hash[RT_DIGEST_TEXT], rt_error *error) {
    char *text = value != NULL ? json_text_of(value, JSON_SORT_KEYS | JSON_COMPACT) : NULL;
    digest made = {{0}};
    const rt_status status = text == NULL
                                 ? RT_FAIL_MEMORY(error)
                                 : digest_of(&(digest_part){text, strlen(text)}, 1, &made, error);
    digest_text(&made, hash);
    free(text);
    json_decref(value);
    return status;
}

/* With nulls for what a part leaves out */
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
    if (failed) {
        json_decref(whole);
    }
    return manifest_hash_json(failed ? NULL : whole, id, error);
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
