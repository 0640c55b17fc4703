/* Attention over a packed batch. The queries before the first sequence, and those after the last,
 * count as two more sequences that have no keys. */
#define ARGUMENTS attention_arguments
#include "common.glsl"

#include "online.glsl"

READS(0, float, queries);
READS(1, float, keys);
READS(2, float, values);
READS(3, int, query_offsets);
READS(4, int, key_offsets);
READS(5, float, relative);
READS(6, float, bias);
WRITES(float, result);

struct sequence {
    int number, first_query, queries, first_key, keys;
};

int query_boundary(int number) {
    if (number == 0 || number == a.sequences + 2) {
        return number == 0 ? 0 : a.queries;
    }
    return clamp(query_offsets[START(3) + (number - 1) * a.query_offset_stride], 0, a.queries);
}

/* Each sequence has the places from its first query / unit + spare × its number on. */
sequence find_sequence(int place, int unit, int spare) {
    int number = 0;
    for (int end = a.sequences + 2; number + 1 < end;) {
        const int middle = (number + end) / 2;
        const bool has_begun = query_boundary(middle) / unit + spare * middle <= place;
        number = has_begun ? middle : number;
        end = has_begun ? end : middle;
    }
    sequence found = sequence(number, query_boundary(number), 0, 0, 0);
    found.queries = query_boundary(number + 1) - found.first_query;
    if (number > 0 && number <= a.sequences) {
        const uint at = START(4) + number * a.key_offset_stride;
        found.first_key = clamp(key_offsets[at - a.key_offset_stride], 0, a.keys);
        found.keys = clamp(key_offsets[at], found.first_key, a.keys) - found.first_key;
    }
    return found;
}

/* These count queries and keys from the start of a sequence that has some, and give zero outside
 * it. */

uint group_of(uint head) { return head / (a.heads / a.groups); }

#define ELEMENT(from, slot, first, row, rows, stride, head, channel, size)                         \
    as_used(from[START(slot) + (first + min(row, rows - 1)) * stride + head * size +               \
                 min(channel, size - 1)],                                                          \
            all(bvec2(row < rows, channel < size)))

float as_used(float given, bool is_inside) {
    return masked(mix(given, rounded(given), a.rounds != 0), is_inside);
}

float query_at(sequence own, int query, uint head, uint channel) {
    return ELEMENT(queries, 0, own.first_query, query, own.queries, a.query_stride, head, channel,
                   a.size);
}

float key_at(sequence own, int key, uint group, uint channel) {
    return ELEMENT(keys, 1, own.first_key, key, own.keys, a.key_stride, group, channel, a.size);
}

float value_at(sequence own, int key, uint group, uint channel) {
    return ELEMENT(values, 2, own.first_key, key, own.keys, a.value_stride, group, channel,
                   a.value_size);
}

/* How many keys a query sees. */
int keys_of(sequence own, int query) {
    return a.causal != 0 ? min(own.keys, query + own.keys - own.queries + 1) : own.keys;
}

float score_of(sequence own, int query, int key, uint head, float product) {
    if (query >= own.queries || key >= keys_of(own, query)) {
        return LOWEST;
    }
    float score = a.scale * product;
    if (a.reach >= 0) {
        const int gap = key - (query + own.keys - own.queries);
        score +=
            relative[START(5) + head * a.relative_stride + a.reach + clamp(gap, -a.reach, a.reach)];
    }
    if (key < a.longest) {
        score +=
            bias[START(6) + head * a.bias_stride + (own.first_query + query) * a.longest + key];
    }
    return score * LOG2_E;
}

void store(sequence own, int query, uint head, uint channel, float value) {
    if (query < own.queries && channel < a.value_size) {
        result[START(OUTPUT) + ((own.first_query + query) * a.heads + head) * a.value_size +
               channel] = value;
    }
}
