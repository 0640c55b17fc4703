#include "formats/model_config.h"

#include "formats/word_list.h"
#include "json_text.h"

#include <inttypes.h>

static bool add_member(json_t *flat, const char *outer, const char *inner, json_t *value) {
    char key[512];
    snprintf(key, sizeof key, "%.250s.%.250s", outer, inner);
    return json_object_set_nocheck(flat, key, value) == 0;
}

model_config model_config_start_other(const rt_checkpoint *checkpoint, const char *file,
                                      json_t *object, rt_error *error) {
    json_t *flat = json_object();
    bool is_fine = flat != NULL;
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        const char *inner_key;
        json_t *inner;
        json_object_foreach (value, inner_key, inner) {
            is_fine = is_fine && add_member(flat, key, inner_key, inner);
        }
        is_fine = is_fine && (json_is_object(value) || json_object_set(flat, key, value) == 0);
    }
    return (model_config){checkpoint, file, flat, is_fine ? RT_OK : RT_FAIL_MEMORY(error), error};
}

model_config model_config_start(const rt_checkpoint *checkpoint, rt_error *error) {
    const char *text = rt_checkpoint_config(checkpoint);
    json_t *object = NULL;
    if (json_text_parse(text, strlen(text), 0, &object, NULL) != RT_OK) {
        return (model_config){checkpoint, "", NULL, RT_FAIL_MEMORY(error), error};
    }
    const model_config config = model_config_start_other(checkpoint, "config.json", object, error);
    json_decref(object);
    return config;
}

void model_config_refuse(model_config *config, const char *format, ...) {
    if (config->status != RT_OK) {
        return;
    }
    char reason[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    config->status = RT_FAIL(config->error, RT_ERROR_INPUT, "%s: %s",
                             rt_checkpoint_path(config->checkpoint), reason);
}

rt_status model_config_finish(model_config *config) {
    const char *key;
    const json_t *value;
    json_object_foreach (config->unread, key, value) {
        if (!json_is_null(value)) {
            model_config_refuse(config,
                                "%s has '%.200s', which rt does not know for this model; remove it "
                                "if it does not change what the model computes",
                                config->file, key);
        }
    }
    json_decref(config->unread);
    return config->status;
}

bool model_config_has(const model_config *config, const char *patterns) {
    const char *key;
    const json_t *value;
    json_object_foreach (config->unread, key, value) {
        if (word_list_matches(patterns, key)) {
            return true;
        }
    }
    return false;
}

bool model_config_integer(model_config *config, const char *keys, int64_t least, int64_t most,
                          int64_t *value) {
    char first[LISTED_WORD_SIZE] = "";
    for (char key[LISTED_WORD_SIZE]; config->status == RT_OK && word_list_next(&keys, key);) {
        int64_t found = least - 1;
        config->status =
            rt_checkpoint_integer(config->checkpoint, key, least, most, &found, config->error);
        json_object_del(config->unread, key);
        if (found >= least && first[0] == '\0') {
            memcpy(first, key, sizeof first);
            *value = found;
        } else if (found >= least && found != *value) {
            model_config_refuse(config, "%s is %" PRId64 ", but %s is %" PRId64, first, *value, key,
                                found);
        }
    }
    return first[0] != '\0';
}

void model_config_number(model_config *config, const char *key, double least, double most,
                         double *value) {
    if (config->status == RT_OK) {
        config->status =
            rt_checkpoint_number(config->checkpoint, key, least, most, value, config->error);
        json_object_del(config->unread, key);
    }
}

void model_config_flag(model_config *config, const char *key, bool *value) {
    double number = *value && !json_is_null(json_object_get(config->unread, key));
    model_config_number(config, key, 0, 1, &number);
    *value = number != 0;
}

static void require_value(model_config *config, const char *key, const json_t *value,
                          const char *values) {
    char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT | JSON_REAL_PRECISION(15));
    if (text == NULL) {
        config->status = RT_FAIL_MEMORY(config->error);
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
        model_config_refuse(config, "in %s, %s is %.60s; for this model rt runs only %.*s",
                            config->file, key, text, (int)strcspn(values, " "), values);
    }
    free(text);
}

void model_config_require(model_config *config, const char *keys, const char *values) {
    for (char key[LISTED_WORD_SIZE]; config->status == RT_OK && word_list_next(&keys, key);) {
        const json_t *value = json_object_get(config->unread, key);
        if (value != NULL) {
            require_value(config, key, value, values);
        }
        json_object_del(config->unread, key);
    }
}

void model_config_ignore(model_config *config, const char *patterns) {
    const char *key;
    const json_t *value;
    void *next;
    json_object_foreach_safe(config->unread, next, key, value) {
        if (word_list_matches(patterns, key)) {
            json_object_del(config->unread, key);
        }
    }
}

void model_config_take_common(model_config *config) {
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
    model_config_require(config, "add_cross_attention is_decoder is_causal", CONFIG_FALSE);
    const char *const harmless[] = {bookkeeping, execution, training, other_heads, text_generation};
    for (size_t i = 0; i < sizeof harmless / sizeof harmless[0]; i++) {
        model_config_ignore(config, harmless[i]);
    }
}

/* To transformers, rope_scaling is the older name of rope_parameters, and replaces all of it. */
void model_config_rope(model_config *config, double *base) {
    const bool is_older = model_config_has(config, "rope_scaling.*");
    *base = 10000;
    model_config_number(config, "rope_theta", 1, 1e12, base);
    model_config_number(config, is_older ? "rope_scaling.rope_theta" : "rope_parameters.rope_theta",
                        1, 1e12, base);
    model_config_ignore(config, "rope_parameters.rope_theta");
    model_config_require(config,
                         "rope_parameters.rope_type rope_parameters.type rope_scaling.rope_type "
                         "rope_scaling.type",
                         "'default'");
    model_config_require(config, "partial_rotary_factor rope_parameters.partial_rotary_factor",
                         "1 1.0 null");
}
