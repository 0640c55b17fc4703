#include "encoder_identity.h"

#include "driver/spool.h"
#include "formats/digest.h"
#include "formats/json_file.h"
#include "formats/model_files.h"
#include "manifest.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The SHA-256 of model.safetensors at PINNED_REVISION */
#define PINNED_WEIGHTS "e257506988203fdb8bb46976ee81c97e24f29073754bbff70137c7704dbadaa8"

/* As geno-lewm chooses a folder's weights: the first of these that is there. */
static void find_weights(const char *model, char path[PATH_MAX]) {
    static const char *const names[] = {"model.safetensors", "model.safetensors.index.json",
                                        "pytorch_model.bin", "pytorch_model.bin.index.json"};
    for (size_t i = 0; i < sizeof names / sizeof names[0]; i++) {
        snprintf(path, PATH_MAX, "%s/%s", model, names[i]);
        if (access(path, F_OK) == 0) {
            return;
        }
    }
    snprintf(path, PATH_MAX, "%s", model);
}

static rt_status add_file(const rt_checkpoint *carbon, const char *name, json_t *list,
                          rt_error *error) {
    char path[PATH_MAX];
    digest sum;
    char text[RT_DIGEST_TEXT];
    RT_TRY(model_find_file(carbon, name, path, error));
    RT_TRY(digest_of_file(path, &sum, error));
    return json_array_append_new(list, json_pack("{s:s, s:s+}", "path", name, "sha256",
                                                 "sha256:", digest_text(&sum, text))) == 0
               ? RT_OK
               : RT_FAIL_MEMORY(error);
}

/* The first shard's name that sorts after `last`; or NULL. */
static const char *next_shard(json_t *index, const char *last) {
    const char *next = NULL;
    const char *tensor;
    const json_t *place;
    json_object_foreach (json_object_get(index, "weight_map"), tensor, place) {
        const char *name = json_string_value(place);
        if (name != NULL && strcmp(name, last) > 0 && (next == NULL || strcmp(name, next) < 0)) {
            next = name;
        }
    }
    return next;
}

/* geno-lewm hashes a list of the hashes of the index and its shards. */
static rt_status hash_shards(const rt_checkpoint *carbon, const char *index_path,
                             char hash[RT_DIGEST_TEXT], rt_error *error) {
    json_t *index;
    RT_TRY(json_file_read(index_path, &index, error));
    json_t *files = json_array();
    rt_status status = RT_OK;
    for (const char *name = ""; status == RT_OK && (name = next_shard(index, name)) != NULL;) {
        status = add_file(carbon, name, files, error);
    }
    const char *slash = strrchr(index_path, '/');
    json_t *own = json_array();
    status = status == RT_OK ? add_file(carbon, slash != NULL ? slash + 1 : index_path, own, error)
                             : status;
    if (status == RT_OK) {
        status = manifest_hash_json(json_pack("{s:s, s:O, s:O}", "contract",
                                              "geno_lewm.encoder_weight_bundle.v1", "index",
                                              json_array_get(own, 0), "files", files),
                                    hash, error);
    }
    json_decref(own);
    json_decref(files);
    json_decref(index);
    return status;
}

/* Under l2_normalized_v2 the manifest's hash covers geno-lewm's own source too, so no one else can
 * compute it. The revision then says which weights were meant. NULL if rt does not know it. */
static const char *weights_of_revision(const char *revision, const char *model, const char *found) {
    enum { COMMIT_DIGITS = 40 };
    if (revision == NULL || strlen(revision) != COMMIT_DIGITS) {
        return NULL;
    }
    if (strcmp(revision, PINNED_REVISION) == 0) {
        return PINNED_WEIGHTS;
    }
    /* The files of a snapshot in the Hub cache have been checked against their commit. */
    const char *snapshot = strstr(model, "/snapshots/");
    return snapshot != NULL &&
                   strncmp(snapshot + strlen("/snapshots/"), revision, COMMIT_DIGITS) == 0
               ? found
               : NULL;
}

rt_status encoder_check(const rt_checkpoint *manifest, bool is_normalised,
                        const rt_checkpoint *carbon, const char *found, const rt_observer *observer,
                        rt_error *error) {
    const char *model = rt_checkpoint_path(carbon);
    const char *expected;
    RT_TRY(manifest_hash(manifest, "encoder", &expected, error));
    char weights[PATH_MAX];
    char of_shards[RT_DIGEST_TEXT];
    find_weights(model, weights);
    if (is_normalised && strcmp(expected, found) != 0) {
        expected =
            weights_of_revision(rt_checkpoint_text(manifest, "encoder.revision"), model, found);
    } else if (!is_normalised && spool_has_suffix(weights, ".index.json")) {
        RT_TRY(hash_shards(carbon, weights, of_shards, error));
        found = of_shards;
    }
    if (expected == NULL) {
        rt_say(observer, RT_NOTICE,
               "%s: rt cannot tell whether the predictor was trained on these weights; name Carbon "
               "on the Hub, at the manifest's encoder.revision",
               model);
    } else if (strcmp(expected, found) != 0) {
        rt_say(observer, RT_WARNING,
               "%s: its SHA-256 is not the manifest's, so the predictor may have been trained on "
               "other weights",
               model);
    }
    return RT_OK;
}
