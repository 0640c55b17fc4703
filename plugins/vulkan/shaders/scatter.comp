#version 450
/* With one lane, a thread takes a line's entries in order. For few lines, a workgroup instead
 * writes one entry unless a later one has the same index. FUNCTION is 1 to accumulate. */
#include "walk.glsl"

#include "fold.glsl"

uint index_at(offsets line, uint entry) { return second[line.second + entry * a.along.y] - a.base; }

void write_entry(offsets line, uint entry) {
    const uint index = index_at(line, entry);
    if (index < a.limit) {
        const uint source = line.third + entry * a.along.z;
        const uint target = line.result + index * a.along.w;
        const uint bits = LOAD(third, source);
        store(target, FUNCTION == 1 ? combine(FUNCTION_ADD, TYPE, result[target], bits) : bits);
    }
}

void main() {
    if (LANES == 1) {
        const offsets line = locate(PLACE);
        for (uint entry = 0; PLACE < a.count && entry < a.extent; entry++) {
            write_entry(line, entry);
        }
        return;
    }
    const offsets line = locate(GROUP / a.extent);
    const uint entry = GROUP % a.extent;
    const uint index = index_at(line, entry);
    uint repeats = 0;
    for (uint later = entry + 1 + LANE; later < a.extent; later += LANES) {
        repeats += uint(index_at(line, later) == index);
    }
    if (fold(FUNCTION_ADD, TYPE_I32, repeats) == 0 && LANE == 0) {
        write_entry(line, entry);
    }
}
