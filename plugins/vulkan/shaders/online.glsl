/* Online softmax. Scores are in units of log 2, and LOWEST stands for a key that is not seen. */

float weight_of(float score, float peak) {
    return mix(masked(exp2(max(score - peak, -127.0)), score > LOWEST), score, is_nan(score));
}

vec4 weight_of(vec4 score, vec4 peak) {
    return vec4(weight_of(score.x, peak.x), weight_of(score.y, peak.y), weight_of(score.z, peak.z),
                weight_of(score.w, peak.w));
}

/* A query that saw no key gives zeros. */
float averaged(float sum, float total) { return floatBitsToUint(total) == 0 ? 0 : sum / total; }

/* state: the peak, the total of the weights, and their sum of values */
void absorb(inout vec3 state, float score, float value) {
    const float peak = max(state.x, score);
    state =
        vec3(peak, state.yz * weight_of(state.x, peak) + vec2(1, value) * weight_of(score, peak));
}
