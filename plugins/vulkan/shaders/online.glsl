/* Online softmax. Scores are in units of log 2, and LOWEST stands for a key that is not seen. */

float weight_of(float score, float peak) {
    return mix(masked(exp2(max(score - peak, -127.0)), score > LOWEST), score, is_nan(score));
}

vec4 weight_of(vec4 score, vec4 peak) {
    return vec4(weight_of(score.x, peak.x), weight_of(score.y, peak.y), weight_of(score.z, peak.z),
                weight_of(score.w, peak.w));
}

/* A query that saw no key gives zeros. */
float inverse_or_zero(float total) { return floatBitsToUint(total) == 0 ? 0 : 1 / total; }
vec4 averaged(vec4 sums, float total) { return sums * inverse_or_zero(total); }

struct softmax {
    float peak, total;
    vec4 sums; /* of the values, by their weights */
};

const softmax NO_KEYS = softmax(LOWEST, 0, vec4(0));

/* One key is softmax(score, 1, value). */
softmax joined(softmax one, softmax other) {
    const float peak = max(one.peak, other.peak);
    const vec2 weights = vec2(weight_of(one.peak, peak), weight_of(other.peak, peak));
    return softmax(peak, weights.x * one.total + weights.y * other.total,
                   weights.x * one.sums + weights.y * other.sums);
}
