/* A pipeline is made the first time that a kernel is asked for. All share one layout. */
#include "backend.h"

#include <stdlib.h>

const shader *find_shader(const char *name) {
    const shader *at = shaders;
    while (at->name != NULL && strcmp(at->name, name) != 0) {
        at++;
    }
    return at->name != NULL ? at : NULL;
}

rt_status pipelines_open(rt_context *context, rt_error *error) {
    VkDescriptorSetLayoutBinding slots[1 + BINDINGS];
    for (uint32_t i = 0; i <= BINDINGS; i++) {
        slots[i] = (VkDescriptorSetLayoutBinding){
            i, i == 0 ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
            VK_SHADER_STAGE_COMPUTE_BIT, NULL};
    }
    const VkDescriptorSetLayoutCreateInfo set = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
        .bindingCount = 1 + context->card.bindings,
        .pBindings = slots};
    RT_TRY(CALL(context, error, CreateDescriptorSetLayout, context->device, &set, NULL,
                &context->bindings));
    const VkPushConstantRange first_group = {VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(uint32_t)};
    const VkPipelineLayoutCreateInfo layout = {.sType =
                                                   VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                               .setLayoutCount = 1,
                                               .pSetLayouts = &context->bindings,
                                               .pushConstantRangeCount = 1,
                                               .pPushConstantRanges = &first_group};
    return CALL(context, error, CreatePipelineLayout, context->device, &layout, NULL,
                &context->layout);
}

void pipelines_close(rt_context *context) {
    while (context->pipelines != NULL) {
        pipeline *first = context->pipelines;
        context->pipelines = first->next;
        context->vk.DestroyPipeline(context->device, first->handle, NULL);
        free(first);
    }
    context->vk.DestroyPipelineLayout(context->device, context->layout, NULL);
    context->vk.DestroyDescriptorSetLayout(context->device, context->bindings, NULL);
}

static rt_status build(rt_context *context, const kernel *wanted, VkPipeline *handle,
                       rt_error *error) {
    const shader *code = find_shader(wanted->name);
    const VkShaderModuleCreateInfo source = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, NULL, 0,
                                             code->bytes, code->words};
    VkShaderModule module;
    RT_TRY(CALL(context, error, CreateShaderModule, context->device, &source, NULL, &module));

    VkSpecializationMapEntry places[CONSTANTS];
    for (uint32_t i = 0; i < CONSTANTS; i++) {
        places[i] = (VkSpecializationMapEntry){i, 4 * i, sizeof(uint32_t)};
    }
    const VkSpecializationInfo constants = {CONSTANTS, places, sizeof wanted->constants,
                                            wanted->constants};
    /* A shader that uses subgroups is told their size, and the driver is held to that. */
    const bool has_subgroups =
        strstr(wanted->name, "_matrix") != NULL || strstr(wanted->name, "_subgroup") != NULL;
    const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo size = {
        VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO, NULL,
        context->card.subgroup};
    const VkComputePipelineCreateInfo whole = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, has_subgroups ? &size : NULL,
                  has_subgroups ? VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT : 0,
                  VK_SHADER_STAGE_COMPUTE_BIT, module, "main", &constants},
        .layout = context->layout};
    const rt_status status = CALL(context, error, CreateComputePipelines, context->device,
                                  context->cache, 1, &whole, NULL, handle);
    context->vk.DestroyShaderModule(context->device, module, NULL);
    return status;
}

rt_status pipeline_for(rt_context *context, const kernel *wanted, VkPipeline *handle,
                       rt_error *error) {
    for (const pipeline *at = context->pipelines; at != NULL; at = at->next) {
        if (strcmp(at->of.name, wanted->name) == 0 &&
            memcmp(at->of.constants, wanted->constants, sizeof wanted->constants) == 0) {
            *handle = at->handle;
            return RT_OK;
        }
    }
    RT_TRY(build(context, wanted, handle, error));
    pipeline *made = malloc(sizeof *made);
    if (made == NULL) {
        context->vk.DestroyPipeline(context->device, *handle, NULL);
        return RT_FAIL_MEMORY(error);
    }
    *made = (pipeline){*wanted, *handle, context->pipelines};
    context->pipelines = made;
    return RT_OK;
}
