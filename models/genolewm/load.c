/* Reads the released folder, and the Carbon model that goes with it. */
#include "encoder_identity.h"
#include "formats/digest.h"
#include "manifest.h"
#include "network.h"

#include <inttypes.h>
#include <unistd.h>

#define PINNED_CARBON "HuggingFaceBio/Carbon-500M@" PINNED_REVISION

const rt_option option_carbon = RT_OPTION("carbon", .placeholder = "PATH|ORG/NAME",
                                          .help = "the Carbon model that gives the states");
const rt_option option_calibration =
    RT_OPTION("calibration", .placeholder = "FILE",
              .help = "the converted table; by default calibration.json in the model's folder");

static const dimensions published = {.state = 1024,
                                     .action = 64,
                                     .hidden = 768,
                                     .inner = 768,
                                     .heads = 8,
                                     .cross_blocks = 6,
                                     .self_blocks = 2,
                                     .most_steps = 16,
                                     .position = 128,
                                     .type = 64,
                                     .word = 128,
                                     .allele = 256,
                                     .projected = 1024};

bool genolewm_recognise(const rt_checkpoint *checkpoint) {
    const char *random_name = rt_checkpoint_random_name(checkpoint);
    return random_name != NULL ? strcmp(random_name, "genolewm") == 0
                               : rt_checkpoint_text(checkpoint, "predictor.file") != NULL &&
                                     rt_checkpoint_text(checkpoint, "action_encoder.file") != NULL;
}

rt_status require_carbon(const rt_network *network, rt_error *error) {
    return network->carbon.weights != NULL ? llama_require_dna(&network->carbon, error)
                                           : RT_FAIL(error, RT_ERROR_INPUT,
                                                     "GenoLeWM's folder does not hold Carbon; give "
                                                     "--carbon PATH, or --carbon " PINNED_CARBON);
}

/* A job records the digest of Carbon's weights, which leaves out what its configs say. */
static rt_status depend_on_carbon(rt_checkpoint *manifest, const llama *carbon, rt_error *error) {
    const double settings[] = {(double)carbon->dna_start, (double)carbon->heads, carbon->epsilon,
                               carbon->rope_base};
    if (carbon->was_misread) {
        rt_checkpoint_note_correction(manifest, "ignored its Carbon's RoPE base");
    }
    return rt_checkpoint_depend(manifest, settings, sizeof settings, error);
}

static rt_status load_carbon(const rt_load *request, const char *name, rt_network *network,
                             rt_error *error) {
    rt_load own = *request;
    RT_TRY(rt_load_checkpoint(request, name, &own.checkpoint, error));
    const llama_needs needs = {.digest = true, .only_states = true, .layer = network->layer};
    rt_status status = llama_recognise(own.checkpoint)
                           ? llama_load(&own, needs, &network->carbon, error)
                           : RT_FAIL(error, RT_ERROR_INPUT, "%s: not a Carbon model", name);
    if (status == RT_OK && rt_checkpoint_random_name(request->checkpoint) == NULL &&
        network->carbon.width == network->size.state) {
        status = encoder_check(request->checkpoint, network->how.mode == STATE_NORMALISED,
                               own.checkpoint, network->carbon.digest, request->observer, error);
    }
    if (status == RT_OK && rt_checkpoint_random_name(own.checkpoint) != NULL &&
        rt_checkpoint_random_name(request->checkpoint) == NULL) {
        rt_say(request->observer, RT_NOTICE, "%s has random weights, so the results mean nothing",
               name);
    }
    rt_checkpoint_close(own.checkpoint);
    RT_TRY(status);
    if (network->carbon.width != network->size.state) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: its states have %" PRId64 " numbers, but the predictor takes %" PRId64,
                       name, network->carbon.width, network->size.state);
    }
    RT_TRY(depend_on_carbon(request->checkpoint, &network->carbon, error));
    return llama_depth(&network->carbon, network->layer, name, &network->depth, error);
}

static rt_status load_calibration(const rt_load *request, rt_network *network, rt_error *error) {
    const rt_setting named = rt_config_get(request->config, request->task, &option_calibration);
    char path[PATH_MAX];
    const char *hash;
    RT_TRY(manifest_file(request->checkpoint, "calibration", true, path, error));
    RT_TRY(manifest_hash(request->checkpoint, "calibration", &hash, error));
    snprintf(path, sizeof path, "%s/calibration.json", rt_checkpoint_path(request->checkpoint));
    if (!named.given && access(path, F_OK) != 0) {
        return RT_OK;
    }
    digest sum;
    RT_TRY(calibration_read(named.given ? named.text : path, hash, &network->table, error));
    RT_TRY(digest_of_file(named.given ? named.text : path, &sum, error));
    digest_text(&sum, network->calibration_digest);
    return RT_OK;
}

static rt_status open_part(const rt_checkpoint *manifest, const char *part, rt_checkpoint **made,
                           rt_error *error) {
    char path[PATH_MAX];
    RT_TRY(manifest_file(manifest, part, false, path, error));
    return rt_checkpoint_open(path, made, error);
}

static rt_status load_folder(const rt_load *request, rt_checkpoint *parts[2], rt_network *network,
                             rt_error *error) {
    const rt_checkpoint *manifest = request->checkpoint;
    char path[PATH_MAX];
    network->size = (dimensions){.heads = published.heads,
                                 .cross_blocks = published.cross_blocks,
                                 .self_blocks = published.self_blocks};
    RT_TRY(manifest_check(manifest, network->id, error));
    RT_TRY(manifest_file(manifest, "eval", true, path, error));
    RT_TRY(manifest_file(manifest, "training", false, path, error));
    RT_TRY(read_settings(path, network, error));
    RT_TRY(load_calibration(request, network, error));
    RT_TRY(open_part(manifest, "action_encoder", &parts[0], error));
    RT_TRY(open_part(manifest, "predictor", &parts[1], error));
    return load_weights(parts[0], parts[1], request->precision, network, error);
}

static rt_status fill_network(const rt_load *request, rt_checkpoint *parts[2], rt_network *network,
                              rt_error *error) {
    const char *carbon = rt_config_get(request->config, request->task, &option_carbon).text;
    network->device = request->device;
    network->layer = 20;
    network->how = (pooling){STATE_RAW, 8};
    if (rt_checkpoint_random_name(request->checkpoint) != NULL) {
        network->size = published;
        carbon = carbon != NULL ? carbon : "random:carbon-500m";
        RT_TRY(load_weights(request->checkpoint, request->checkpoint, request->precision, network,
                            error));
    } else {
        RT_TRY(load_folder(request, parts, network, error));
    }
    return carbon != NULL ? load_carbon(request, carbon, network, error) : RT_OK;
}

rt_status genolewm_load(const rt_load *request, rt_network **network, rt_error *error) {
    rt_network *made = calloc(1, sizeof *made);
    if (made == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    rt_checkpoint *parts[2] = {NULL, NULL};
    const rt_status status = fill_network(request, parts, made, error);
    rt_checkpoint_close(parts[0]);
    rt_checkpoint_close(parts[1]);
    if (status != RT_OK) {
        genolewm_unload(made);
        return status;
    }
    *network = made;
    return RT_OK;
}

void genolewm_unload(rt_network *network) {
    llama_unload(&network->carbon);
    rt_store_destroy(network->weights);
    calibration_free(&network->table);
    free(network);
}
