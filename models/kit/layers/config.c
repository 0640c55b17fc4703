/* A model's config. Each call takes its keys out of `unread_keys`, and what is left is refused. */
#include "formats/word_list.h"
#include "json_text.h"
#include "layers/weights.h"

#include <inttypes.h>

/* Gives nested keys the form "outer.inner". NULL if memory ran out. */
static json_t *flatten(json_t *object) {
    json_t *flat = json_object();
    bool failed = flat == NULL;
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        const char *inner_key;
        json_t *inner;
        json_object_foreach (value, inner_key, inner) {
            char joined[512];
            snprintf(joined, sizeof joined, "%.250s.%.250s", key, inner_key);
            failed = failed || json_object_set_nocheck(flat, joined, inner) != 0;
        }
        failed = failed || (!json_is_object(value) && json_object_set(flat, key, value) != 0);
    }
    if (failed) {
        json_decref(flat);
    }
    return failed ? NULL : flat;
}

void weights_next_config(kit_weights *weights, const char *name, json_t *contents) {
    const char *key;
    const json_t *value;
    json_object_foreach (weights->unread_keys, key, value) {
        if (!json_is_null(value)) {
            kit_refuse(weights,
                       "%s has '%.200s', which rt does not know for this model; remove it if it "
                       "does not change what the model computes",
                       weights->config_name, key);
        }
    }
    json_decref(weights->unread_keys);
    weights->config_name = name;
    weights->unread_keys = contents != NULL ? flatten(contents) : NULL;
    if (contents != NULL && weights->unread_keys == NULL) {
        (void)RT_FAIL_MEMORY(kit_error(weights));
    }
}

int64_t kit_integer(kit_weights *weights, const char *keys, int64_t least, int64_t most,
                    int64_t otherwise) {
    char first[LISTED_WORD_SIZE] = "";
    int64_t value = otherwise;
    const char *rest = keys;
    for (char key[LISTED_WORD_SIZE]; kit_ok(weights) && word_list_next(&rest, key);) {
        int64_t found = KIT_REQUIRED;
        rt_checkpoint_integer(weights->request->checkpoint, key, least, most, &found,
                              kit_error(weights));
        json_object_del(weights->unread_keys, key);
        if (found != KIT_REQUIRED && first[0] == '\0') {
            memcpy(first, key, sizeof first);
            value = found;
        } else if (found != KIT_REQUIRED && found != value) {
            kit_refuse(weights, "%s is %" PRId64 ", but %s is %" PRId64, first, value, key, found);
        }
    }
    if (value == KIT_REQUIRED) {
        kit_refuse(weights, "config.json has no %.*s", (int)strcspn(keys, " "), keys);
    }
    return value != KIT_REQUIRED ? value : least;
}

int64_t kit_size(kit_weights *weights, const char *keys, int64_t otherwise) {
    return kit_integer(weights, keys, 1, 1 << 20, otherwise > 0 ? otherwise : KIT_REQUIRED);
}

double kit_number(kit_weights *weights, const char *key, double least, double most,
                  double otherwise) {
    rt_checkpoint_number(weights->request->checkpoint, key, least, most, &otherwise,
                         kit_error(weights));
    json_object_del(weights->unread_keys, key);
    return otherwise;
}

bool kit_flag(kit_weights *weights, const char *key, bool otherwise) {
    const bool is_null = json_is_null(json_object_get(weights->unread_keys, key));
    return kit_number(weights, key, 0, 1, otherwise && !is_null) != 0;
}

bool kit_has_key(const kit_weights *weights, const char *patterns) {
    const char *key;
    const json_t *value;
    json_object_foreach (weights->unread_keys, key, value) {
        if (word_list_matches(patterns, key)) {
            return true;
        }
    }
    return false;
}

static void require_value(kit_weights *weights, const char *key, const json_t *value,
                          const char *values) {
    char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT | JSON_REAL_PRECISION(15));
    if (text == NULL) {
        (void)RT_FAIL_MEMORY(kit_error(weights));
        return;
    }
    if (json_is_string(value)) {
        text[0] = text[strlen(text) - 1] = '\'';
    }
    bool is_allowed = false;
    const char *rest = values;
    for (char allowed[LISTED_WORD_SIZE]; !is_allowed && word_list_next(&rest, allowed);) {
        is_allowed = strcmp(allowed, text) == 0;
    }
    if (!is_allowed) {
        kit_refuse(weights, "in %s, %s is %.60s; for this model rt runs only %.*s",
                   weights->config_name, key, text, (int)strcspn(values, " "), values);
    }
    free(text);
}

void kit_require(kit_weights *weights, const char *keys, const char *values) {
    for (char key[LISTED_WORD_SIZE]; word_list_next(&keys, key);) {
        const json_t *value = json_object_get(weights->unread_keys, key);
        if (value != NULL) {
            require_value(weights, key, value, values);
        }
        json_object_del(weights->unread_keys, key);
    }
}

void kit_ignore_keys(kit_weights *weights, const char *patterns) {
    const char *key;
    const json_t *value;
    void *next;
    json_object_foreach_safe(weights->unread_keys, next, key, value) {
        if (word_list_matches(patterns, key)) {
            json_object_del(weights->unread_keys, key);
        }
    }
}

void kit_ignore_transformers_keys(kit_weights *weights) {
    static const char bookkeeping[] =
        "_* *_version architectures auto_map.* custom_pipelines.* name_or_path model_name "
        "finetuning_task tokenizer_class processor_class dtype torch_dtype unsloth_* "
        "transformers.js_config.* *_token_id max_position_embeddings n_positions "
        "max_sequence_length";
    static const char execution[] =
        "use_cache cache_implementation attn_implementation experts_implementation return_dict "
        "output_attentions output_hidden_states output_past chunk_size_feed_forward torchscript "
        "use_flash_att* use_bfloat16 tf_legacy_loss xla_device is_encoder_decoder";
    static const char training[] =
        "*dropout *dropout_prob dropout_rate initializer_range initializer_factor "
        "gradient_checkpointing pretraining_tp loss_type";
    static const char other_heads[] =
        "id2label.* label2id.* num_labels problem_type tie_encoder_decoder";
    static const char text_generation[] =
        "task_specific_params.* prefix max_length min_length max_new_tokens do_sample "
        "early_stopping num_beams num_beam_groups temperature top_k top_p typical_p *_penalty "
        "*no_repeat_ngram_size bad_words_ids num_return_sequences output_scores "
        "return_dict_in_generate remove_invalid_values *suppress_tokens epsilon_cutoff eta_cutoff";
    kit_require(weights, "add_cross_attention is_decoder is_causal", KIT_FALSE);
    const char *const harmless[] = {bookkeeping, execution, training, other_heads, text_generation};
    for (size_t i = 0; i < sizeof harmless / sizeof harmless[0]; i++) {
        kit_ignore_keys(weights, harmless[i]);
    }
}

/* To transformers, rope_scaling is the older name of rope_parameters, and replaces all of it. */
double kit_rope_base(kit_weights *weights) {
    const char *key = kit_has_key(weights, "rope_scaling.*") ? "rope_scaling.rope_theta"
                                                             : "rope_parameters.rope_theta";
    const double outer = kit_number(weights, "rope_theta", 1, 1e12, 10000);
    const double base = kit_number(weights, key, 1, 1e12, outer);
    kit_ignore_keys(weights, "rope_parameters.rope_theta");
    kit_require(weights,
                "rope_parameters.rope_type rope_parameters.type rope_scaling.rope_type "
                "rope_scaling.type",
                "'default'");
    kit_require(weights, "partial_rotary_factor rope_parameters.partial_rotary_factor",
                "1 1.0 null");
    return base;
}
