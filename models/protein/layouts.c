#include "layouts.h"

static const tensor_names esm2_hub = {
    .architecture = ESM_2,
    .embedding = "embeddings.word_embeddings",
    .final_norm = "encoder.emb_layer_norm_after",
    .blocks = "encoder.layer.",
    .attention_norm = "attention.LayerNorm",
    .query_key_value = {"attention.self.query", "attention.self.key", "attention.self.value"},
    .output = "attention.output.dense",
    .feed_norm = "LayerNorm",
    .up = {"intermediate.dense"},
    .down = "output.dense",
    .frequencies = "attention.self.rotary_embeddings.inv_freq",
    .head_dense = "lm_head.dense",
    .head_norm = "lm_head.layer_norm",
    .head_output = "lm_head",
    .contact = "contact_head.regression",
    .head_matrix = "lm_head.decoder",
    .embedding_norm = "embeddings.layer_norm",
};

static const tensor_names esm2_original = {
    .architecture = ESM_2,
    .embedding = "embed_tokens",
    .final_norm = "emb_layer_norm_after",
    .blocks = "layers.",
    .attention_norm = "self_attn_layer_norm",
    .query_key_value = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"},
    .output = "self_attn.out_proj",
    .feed_norm = "final_layer_norm",
    .up = {"fc1"},
    .down = "fc2",
    .frequencies = "self_attn.rot_emb.inv_freq",
    .head_dense = "lm_head.dense",
    .head_norm = "lm_head.layer_norm",
    .head_output = "lm_head",
    .contact = "contact_head.regression",
    .head_matrix = "lm_head",
    .embedding_norm = "emb_layer_norm_before",
};

static const tensor_names esmc_original = {
    .architecture = ESM_C,
    .embedding = "embed",
    .final_norm = "transformer.norm",
    .blocks = "transformer.blocks.",
    .attention_norm = "attn.layernorm_qkv.0",
    .query_key_value = {"attn.layernorm_qkv.1"},
    .query_norm = "attn.q_ln",
    .key_norm = "attn.k_ln",
    .output = "attn.out_proj",
    .feed_norm = "ffn.0",
    .up = {"ffn.1"},
    .down = "ffn.3",
    .head_dense = "sequence_head.0",
    .head_norm = "sequence_head.2",
    .head_output = "sequence_head.3",
};

static const tensor_names esmc_fused = {
    .architecture = ESM_C,
    .embedding = "embed",
    .final_norm = "transformer.norm",
    .blocks = "transformer.blocks.",
    .attention_norm = "attn.layernorm_qkv.layer_norm",
    .query_key_value = {"attn.layernorm_qkv"},
    .query_norm = "attn.q_ln",
    .key_norm = "attn.k_ln",
    .output = "attn.out_proj",
    .feed_norm = "ffn.layer_norm",
    .up = {"ffn.fc1"},
    .down = "ffn.fc2",
    .head_dense = "lm_head.0",
    .head_norm = "lm_head.2",
    .head_output = "lm_head.3",
};

static const tensor_names esmc_ported = {
    .architecture = ESM_C,
    .embedding = "embed_tokens",
    .final_norm = "norm",
    .blocks = "layers.",
    .attention_norm = "input_layernorm",
    .query_key_value = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"},
    .query_norm = "self_attn.q_norm",
    .key_norm = "self_attn.k_norm",
    .output = "self_attn.o_proj",
    .feed_norm = "post_attention_layernorm",
    .up = {"mlp.gate_proj", "mlp.up_proj"},
    .down = "mlp.down_proj",
    .head_dense = "lm_head.dense",
    .head_norm = "lm_head.layer_norm",
    .head_output = "lm_head.decoder",
};

static const tensor_names t5 = {
    .architecture = PROT_T5,
    .embedding = "shared",
    .final_norm = "encoder.final_layer_norm",
    .blocks = "encoder.block.",
    .attention_norm = "layer.0.layer_norm",
    .query_key_value = {"layer.0.SelfAttention.q", "layer.0.SelfAttention.k",
                        "layer.0.SelfAttention.v"},
    .output = "layer.0.SelfAttention.o",
    .feed_norm = "layer.1.layer_norm",
    .up = {"layer.1.DenseReluDense.wi"},
    .down = "layer.1.DenseReluDense.wo",
    .relative = "layer.0.SelfAttention.relative_attention_bias.weight",
};

/* The rows with no root are of a model that was saved without its head. */
static const layout known[] = {
    {NULL, &esm2_hub, "esm.", "", false, ""},
    {NULL, &esm2_hub, "", "", false, ""},
    {NULL, &esm2_original, "encoder.sentence_encoder.", "encoder.", true, ""},
    {NULL, &esm2_original, "encoder.", "encoder.", true, ""},
    {NULL, &esm2_original, "", "", true, ""},
    {NULL, &esmc_original, "", "", false, ""},
    {NULL, &esmc_fused, "esmc.", "", false, ""},
    {NULL, &esmc_fused, "", "", false, ""},
    {NULL, &esmc_ported, "esmc.", "", false, ""},
    {NULL, &esmc_ported, "", "", false, ""},
    {NULL, &t5, "", "", false, ""},
    {NULL, &t5, "transformer.", "", false, ""},
};

full_name layout_name(const layout *in, int32_t place, const char *name, ending which) {
    static const char *const spellings[][3] = {
        [AS_IT_IS] = {"", "", ""},
        [WEIGHT] = {".weight", ".gamma", "_weight"},
        [BIAS] = {".bias", ".beta", "_bias"},
    };
    full_name made;
    for (int32_t i = 2; i >= 0; i--) {
        if (place >= 0) {
            snprintf(made.text, NAME_SIZE, "%s%s%s%d.%s%s", in->wrapper, in->root,
                     in->names->blocks, place, name, spellings[which][i]);
        } else {
            snprintf(made.text, NAME_SIZE, "%s%s%s%s", in->wrapper,
                     place == IN_BODY ? in->root : in->head_root, name, spellings[which][i]);
        }
        if (rt_checkpoint_shape(in->checkpoint, made.text) != NULL) {
            break;
        }
    }
    return made;
}

const rt_shape *layout_shape(const layout *in, int32_t place, const char *name, ending which) {
    if (name == NULL) {
        return NULL;
    }
    const full_name full = layout_name(in, place, name, which);
    return rt_checkpoint_shape(in->checkpoint, full.text);
}

static bool has(const layout *in, int32_t place, const char *name) {
    return layout_shape(in, place, name, WEIGHT) != NULL;
}

const char *layout_embedding(const layout *in) {
    static const char own[] = "encoder.embed_tokens";
    return in->names->architecture == PROT_T5 && has(in, IN_BODY, own) ? own : in->names->embedding;
}

/* One missing tensor must not hide the layout, so that loading can name it. */
static int32_t count_evidence(const layout *in) {
    const tensor_names *names = in->names;
    const char *type = rt_checkpoint_text(in->checkpoint, "model_type");
    /* Many language models have these names too. */
    if (names == &esmc_ported && in->root[0] == '\0' &&
        (type == NULL || strcmp(type, "esmc") != 0)) {
        return 0;
    }
    return has(in, IN_BODY, names->final_norm) + has(in, 0, names->attention_norm) +
           has(in, 0, names->query_key_value[0]) + has(in, 0, names->output) +
           has(in, 0, names->feed_norm) + has(in, 0, names->up[0]) + has(in, 0, names->down);
}

bool layout_find(const rt_checkpoint *checkpoint, layout *found) {
    enum { ENOUGH = 5 };
    const char *random_name = rt_checkpoint_random_name(checkpoint);
    const dimensions *shape = random_name != NULL ? published_shape(random_name) : NULL;
    static const char *const wrappers[] = {"", "module.", "model."};
    const size_t count = sizeof known / sizeof known[0];
    for (size_t i = 0; i < count * (sizeof wrappers / sizeof wrappers[0]); i++) {
        *found = known[i % count];
        found->wrapper = wrappers[i / count];
        found->checkpoint = checkpoint;
        if (shape != NULL ? found->names->architecture == shape->architecture
                          : count_evidence(found) >= ENOUGH) {
            return true;
        }
    }
    return false;
}
