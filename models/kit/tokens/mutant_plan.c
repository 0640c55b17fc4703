#include "tokens/mutant_plan.h"

#include "formats/names.h"
#include "tokens/tokenizers.h"

#include <inttypes.h>

rt_status mutant_plan_check_network(const kit_network *network, rt_error *error) {
    bool has_letters = !network_joins_letters(network);
    for (const char *at = network_molecule(network)->standard_letters; *at != '\0'; at++) {
        has_letters = has_letters && network->letters[(uint8_t)*at] >= 0;
    }
    return has_letters
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT,
                         "scoring mutants needs a token for each letter, which this %s model lacks",
                         network->name);
}

rt_status mutant_plan_start(mutant_plan *plan, ensemble *models, const single_sequence *wild_type,
                            score_method method, window_rule rule, const rule_set *rules,
                            rt_error *error) {
    const kit_network *network = models->network;
    *plan = (mutant_plan){passes_over(models, rule, wild_type->tokens, wild_type->count), method,
                          rule, rules->are_first,
                          .is_costed = calloc((size_t)wild_type->count, sizeof(bool))};
    for (int32_t i = 0; i < wild_type->count; i++) {
        if (wild_type->tokens[i] == network->mask) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "residue %d of the wild type is a mask; score needs its letter", i + 1);
        }
    }
    if (plan->passes.cut.size > network_longest(network)) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "the protein has %d residues, but this model takes at most %" PRId64
                       "; try --long window",
                       wild_type->count, network_longest(network));
    }
    return plan->is_costed != NULL ? RT_OK : RT_FAIL_MEMORY(error);
}

void mutant_plan_free(mutant_plan *plan) {
    passes_free(&plan->passes);
    buffer_free(&plan->scratch);
    free(plan->is_costed);
    *plan = (mutant_plan){.is_costed = NULL};
}

score_method mutant_plan_method(const mutant_plan *plan, const mutant *given) {
    return given->whole.count > 0 ? METHOD_LIKELIHOOD : plan->method;
}

static bool is_cut(const mutant_plan *plan) { return plan->passes.cut.count > 1; }

/* Whether a mutant's sites are read from one pass, which is centred on them */
static bool has_joint_pass(const mutant_plan *plan) {
    return plan->method == METHOD_MASKED ||
           (plan->method == METHOD_WILD_TYPE && is_cut(plan) && plan->has_first_rules);
}

/* Rules 1 took a site that is written as unchanged for one of the mutant's. */
static bool counts(const mutant_plan *plan, substitution site) {
    return site.from != site.to || plan->has_first_rules;
}

/* From the first site that counts to the last; 0 if none does */
static int32_t span_of(const mutant_plan *plan, const mutant *given) {
    int32_t first = -1;
    int32_t end = -1;
    for (int32_t i = 0; i < given->count; i++) {
        if (counts(plan, given->sites[i])) {
            first = first < 0 ? given->sites[i].index : first;
            end = given->sites[i].index + 1;
        }
    }
    return end - first;
}

const substitution *mutant_plan_single_site(const mutant_plan *plan, const mutant *given) {
    const substitution *found = NULL;
    int32_t count = 0;
    for (int32_t i = 0; i < given->count; i++) {
        if (given->count == 1 || counts(plan, given->sites[i])) {
            found = &given->sites[i];
            count++;
        }
    }
    return count == 1 ? found : NULL;
}

static sequence_passes passes_of_whole(const mutant_plan *plan, const mutant *given) {
    return passes_over(plan->passes.models, plan->rule, given->whole.tokens, given->whole.count);
}

static bool needs_likelihood(const mutant_plan *plan, const mutant *given) {
    return given->whole.count > 0 ||
           (plan->method == METHOD_LIKELIHOOD && span_of(plan, given) > 0);
}

bool mutant_plan_accepts(const mutant_plan *plan, const mutant *given,
                         char fault[PLAN_FAULT_TEXT]) {
    const sequence_passes whole = passes_of_whole(plan, given);
    char why[PASSES_FAULT_TEXT];
    if (given->fault != NULL) {
        snprintf(fault, PLAN_FAULT_TEXT, "%s", given->fault);
    } else if (given->whole.count > 0 && network_reads_structure(plan->passes.models->network)) {
        snprintf(fault, PLAN_FAULT_TEXT,
                 "'%.60s' is no substitution, so its structure is not known", given->name);
    } else if (given->whole.count > 0 && plan->method == METHOD_WILD_TYPE) {
        snprintf(
            fault, PLAN_FAULT_TEXT,
            "'%.60s' needs a forward pass for each residue, which --method wild-type does not take",
            given->name);
    } else if (needs_likelihood(plan, given) && !passes_fit_likelihood(&plan->passes, why)) {
        snprintf(fault, PLAN_FAULT_TEXT, "the wild type %s", why);
    } else if (given->whole.count > 0 && !passes_fit_likelihood(&whole, why)) {
        snprintf(fault, PLAN_FAULT_TEXT, "the mutant %s", why);
    } else if (has_joint_pass(plan) && span_of(plan, given) > plan->passes.cut.size) {
        snprintf(fault, PLAN_FAULT_TEXT, "the sites are too far apart for a window of %d residues",
                 plan->passes.cut.size);
    } else {
        return true;
    }
    return false;
}

/* Shards are cut by these counts, so a change to them parts a job from its earlier shards. */
static uint64_t new_passes(mutant_plan *plan, const mutant *given) {
    uint64_t passes = 0;
    if (plan->method == METHOD_MASKED && given->count > 0) {
        const uint64_t before = plan->last_sites;
        plan->last_sites = 0;
        for (int32_t i = 0; i < given->count; i++) {
            const uint64_t so_far[] = {plan->last_sites, (uint64_t)given->sites[i].index};
            plan->last_sites = hash_of(so_far, sizeof so_far);
        }
        passes = plan->last_sites != before;
    } else if (plan->method == METHOD_MASKED_EACH ||
               (plan->method == METHOD_WILD_TYPE && is_cut(plan) && !plan->has_first_rules)) {
        for (int32_t i = 0; i < given->count; i++) {
            const int32_t index = given->sites[i].index;
            bool *is_costed = &plan->is_costed[plan->method == METHOD_WILD_TYPE
                                                   ? tiling_find(plan->passes.cut, index)
                                                   : index];
            passes += !*is_costed;
            *is_costed = true;
        }
    }
    return passes;
}

workload mutant_plan_work(mutant_plan *plan, const mutant *given) {
    static const char *const quicker[] = {
        [METHOD_MASKED] = "--method masked-each (a pass for each site) or wild-type (one pass)",
        [METHOD_MASKED_EACH] = "--method wild-type (one pass)",
        [METHOD_WILD_TYPE] = NULL,
        [METHOD_LIKELIHOOD] = "--method masked-each (a pass for each site)"};
    const bool is_whole = given->whole.count > 0;
    const tiling cut = is_whole ? passes_of_whole(plan, given).cut : plan->passes.cut;
    const double passes =
        needs_likelihood(plan, given) ? cut.length : (double)new_passes(plan, given);
    return (workload){passes, passes * passes_flops(plan->passes.models->network, cut.size),
                      is_whole || passes == 0 ? NULL : quicker[plan->method]};
}

static rt_status submit_likelihood(mutant_plan *plan, const mutant *given, log_sum *sum,
                                   rt_error *error) {
    sequence_passes passes = passes_of_whole(plan, given);
    if (given->whole.count == 0) {
        const sequence_passes *wild_type = &plan->passes;
        buffer_add(&plan->scratch, wild_type->tokens,
                   (size_t)wild_type->cut.length * sizeof(int32_t));
        RT_TRY(plan->scratch.failed ? RT_FAIL_MEMORY(error) : RT_OK);
        int32_t *tokens = (int32_t *)(void *)plan->scratch.data;
        for (const substitution *site = given->sites; site < given->sites + given->count; site++) {
            tokens[site->index] = wild_type->models->network->letters[(uint8_t)site->to];
        }
        passes = passes_over(wild_type->models, plan->rule, tokens, wild_type->cut.length);
    }
    const rt_status status = passes_add_likelihood(&passes, sum, error);
    passes_free(&passes);
    return status;
}

rt_status mutant_plan_submit(mutant_plan *plan, const mutant *given, log_sum *sum,
                             log_sum *baseline, rt_error *error) {
    plan->scratch.size = 0;
    if (needs_likelihood(plan, given)) {
        RT_TRY(baseline->terms.size == 0 ? passes_add_likelihood(&plan->passes, baseline, error)
                                         : RT_OK);
        return submit_likelihood(plan, given, sum, error);
    }
    for (const substitution *site = given->sites; site < given->sites + given->count; site++) {
        if (!counts(plan, *site) || plan->method == METHOD_LIKELIHOOD) {
            continue;
        }
        if (has_joint_pass(plan)) {
            buffer_add(&plan->scratch, site, sizeof *site);
        } else {
            RT_TRY(plan->method == METHOD_WILD_TYPE
                       ? passes_add_unmasked(&plan->passes, *site, sum, error)
                       : passes_add_centred(&plan->passes, site, 1, true, sum, error));
        }
    }
    RT_TRY(plan->scratch.failed ? RT_FAIL_MEMORY(error) : RT_OK);
    const int32_t joint = (int32_t)(plan->scratch.size / sizeof(substitution));
    return joint == 0
               ? RT_OK
               : passes_add_centred(&plan->passes, (substitution *)(void *)plan->scratch.data,
                                    joint, plan->method == METHOD_MASKED, sum, error);
}
