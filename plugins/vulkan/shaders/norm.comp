#version 450
#include "rows.glsl"

READS(1, float, gain);
READS(2, float, bias);
WRITES(float, result);

void main() {
    if (LINE >= a.rows) {
        return;
    }
    float mean = 0;
    if (a.centred != 0) {
        for (uint i = LANE; i < a.width; i += LANES) {
            mean += element(LINE, i);
        }
        mean = fold(FUNCTION_ADD, mean) / float(a.width);
    }
    float square = 0;
    for (uint i = LANE; i < a.width; i += LANES) {
        const float centred = element(LINE, i) - mean;
        square += centred * centred;
    }
    const float factor = inversesqrt(fold(FUNCTION_ADD, square) / float(a.width) + a.epsilon);
    for (uint i = LANE; i < a.width; i += LANES) {
        float y = (element(LINE, i) - mean) * factor;
        y *= a.has_gain != 0 ? gain[START(1) + i] : 1;
        result[START(OUTPUT) + LINE * a.width + i] = y + (a.has_bias != 0 ? bias[START(2) + i] : 0);
    }
}
