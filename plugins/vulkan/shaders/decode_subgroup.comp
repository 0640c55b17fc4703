#version 450
/* Cached attention with its append, and no shared memory or barrier. A subgroup serves one head of
 * a tile of rows, or one part of its keys. It is cut into teams of LANES threads. A team takes one
 * key at a time and keeps its own online softmax, and each of its threads holds one 16-byte piece
 * of the queries, the key and the value. Bound by memory: a pass reads each cached byte once.
 *
 * New keys come from the op's inputs, and never from the cache, so no subgroup waits for another.
 * Their rows, and the table's, must be aligned to four numbers. */
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_KHR_shader_subgroup_shuffle : require
#include "cached.glsl"

layout(local_size_x = THREADS) in;
layout(constant_id = 1) const uint LANES = 8;   /* a power of two, and at least the pieces */
layout(constant_id = 2) const uint QUERIES = 1; /* the most rows in a tile */
layout(constant_id = 3) const uint SUBGROUP = 32;
const uint TEAMS = SUBGROUP / LANES;
const uint LOADS = QUERIES == 1 ? 4 : 2; /* keys in flight, for a team */

UPDATES(6, uvec4, cache);
UPDATES(6, float, steps);
RESULTS(OUTPUT, result)

#include "appending.glsl"

#define OWN_TEAM (gl_SubgroupInvocationID / LANES)
#define OWN_PIECE (gl_SubgroupInvocationID % LANES)
#define EACH_QUERY(q) [[unroll]] for (uint q = 0; q < QUERIES; q++)
#define EACH_QUAD(i) [[unroll]] for (uint i = 0; i < WIDTH / 4; i++)
#define WITHIN_TEAM(bit) [[unroll]] for (uint bit = 1; bit < LANES; bit *= 2)
#define ACROSS_TEAMS(bit) [[unroll]] for (uint bit = LANES; bit < SUBGROUP; bit *= 2)

vec4 given_quad(uint operand, uint at) {
    return operand == QUERY ? query_aligned(at)
           : operand == KEY ? key_aligned(at)
                            : value_aligned(at);
}

/* As channel_of, for this thread's piece */
mat4 new_piece(uint operand, uint row, uint head, uint position) {
    const uint first = head_start(operand, row, head);
    const uint middle = a.size / 2;
    mat4 piece = mat4(0);
    EACH_QUAD(i) {
        piece[i] = given_quad(operand, first + min(OWN_PIECE * WIDTH + 4 * i, a.size - 4));
    }
    if (operand != VALUE && a.has_table != 0) {
        EACH_QUAD(i) {
            const uint channel = min(OWN_PIECE * WIDTH + 4 * i, a.size - 4);
            const uint low = channel < middle ? channel : channel - middle;
            const uint angle = position * a.table_stride + low;
            const vec4 partners =
                given_quad(operand, first + (channel < middle ? low + middle : low));
            piece[i] = piece[i] * table_aligned(angle) +
                       (channel < middle ? -partners : partners) * table_aligned(angle + middle);
        }
    }
    EACH_QUAD(i) { piece[i] = masked(piece[i], bvec4(OWN_PIECE * WIDTH + 4 * i < a.size)); }
    return piece;
}

mat4 queries[QUERIES], sums[QUERIES];
float peak[QUERIES], total[QUERIES];

entry entries[LOADS];
uint first_to_see[LOADS]; /* among the queries; none does if it is QUERIES */

void absorb(uint count) {
    float scores[LOADS * QUERIES];
    [[unroll]] for (uint i = 0; i < count; i++) {
        const mat4 key = channels_of(entries[i].key);
        EACH_QUERY(q) {
            vec4 products = vec4(0);
            EACH_QUAD(j) { products += key[j] * queries[q][j]; }
            float score = products.x + products.y + (products.z + products.w);
            WITHIN_TEAM(bit) { score += subgroupShuffleXor(score, bit); }
            scores[i * QUERIES + q] = q >= first_to_see[i] ? score * entries[i].steps.x : LOWEST;
        }
    }
    EACH_QUERY(q) {
        const float old_peak = peak[q];
        [[unroll]] for (uint i = 0; i < count; i++) {
            peak[q] = max(peak[q], scores[i * QUERIES + q]);
        }
        total[q] *= weight_of(old_peak, peak[q]);
        sums[q] *= weight_of(old_peak, peak[q]);
    }
    [[unroll]] for (uint i = 0; i < count; i++) {
        const mat4 value = channels_of(entries[i].value);
        EACH_QUERY(q) {
            const float weight = weight_of(scores[i * QUERIES + q], peak[q]);
            total[q] += weight;
            EACH_QUAD(j) { sums[q][j] += weight * entries[i].steps.y * value[j]; }
        }
    }
}

void absorb_cached(place at, uint group, uint begin, uint end) {
    const uint piece = min(OWN_PIECE, a.pieces - 1);
    for (uint first = begin; first < end; first += LOADS * TEAMS) {
        [[unroll]] for (uint i = 0; i < LOADS; i++) {
            const uint key = min(first + i * TEAMS + OWN_TEAM, end - 1);
            const uint step = first_step(at, group) + key;
            entries[i] =
                entry(cache[first_key(at, group) + piece * a.capacity + key],
                      cache[first_value(at, group) + key * a.pieces + piece],
                      TYPE == TYPE_Q8 ? vec2(steps[step], steps[step + a.capacity]) : vec2(1));
            first_to_see[i] = first + i * TEAMS + OWN_TEAM < end ? 0 : QUERIES;
        }
        absorb(LOADS);
    }
}

/* The slot's rows in this step, from `earlier` before `row` to the last of the `rows`. A group's
 * first head stores those that are this subgroup's own. */
void absorb_new(place at, uint row, int earlier, int rows, uint head) {
    const uint group = head / (a.heads / a.groups);
    for (int first = -earlier; first < rows; first += int(TEAMS)) {
        const bool is_real = first + int(OWN_TEAM) < rows;
        const int ahead = min(first + int(OWN_TEAM), rows - 1);
        place own = at;
        own.position += ahead;
        const mat4 key = new_piece(KEY, row + ahead, group, own.position);
        const mat4 value = new_piece(VALUE, row + ahead, group, own.position);
        uvec2 peaks = uvec2(largest_magnitude(key), largest_magnitude(value));
        if (TYPE == TYPE_Q8) {
            WITHIN_TEAM(bit) { peaks = max(peaks, subgroupShuffleXor(peaks, bit)); }
        }
        entries[0] = entry_of(key, value, peaks);
        first_to_see[0] = is_real ? max(ahead, 0) : QUERIES;
        if (is_real && ahead >= 0 && head % (a.heads / a.groups) == 0 && OWN_PIECE < a.pieces) {
            store_entry(own, group, OWN_PIECE, entries[0]);
        }
        absorb(1);
    }
}

/* Joins the teams' first queries. With several parts, the result is for decode_merge.comp. */
void conclude(uint row, uint head, uint part) {
    float highest = peak[0];
    ACROSS_TEAMS(bit) { highest = max(highest, subgroupShuffleXor(highest, bit)); }
    float whole = total[0] * weight_of(peak[0], highest);
    mat4 mixed = sums[0] * weight_of(peak[0], highest);
    ACROSS_TEAMS(bit) {
        whole += subgroupShuffleXor(whole, bit);
        EACH_QUAD(i) { mixed[i] += subgroupShuffleXor(mixed[i], bit); }
    }
    const uint first = a.parts > 1 ? part_place(row, head, part) : (row * a.heads + head) * a.size;
    EACH_QUAD(i) {
        const uint channel = OWN_PIECE * WIDTH + 4 * i;
        if (OWN_TEAM == 0 && channel < a.size) {
            store_aligned_result(first + channel,
                                 a.parts > 1 ? mixed[i] : averaged(mixed[i], whole));
        }
    }
    if (a.parts > 1 && gl_SubgroupInvocationID == 0) {
        store_aligned_result(first + a.size, vec4(highest, whole, 0, 0));
    }
}

uint count_earlier(uint row, place at) {
    uint count = 0;
    for (; count < min(row, at.position); count++) {
        const place before = place_of(row - 1 - count);
        if (!before.is_here || before.slot != at.slot) {
            break;
        }
    }
    return count;
}

/* Serves up to `most` rows of one slot from `row` on, and returns how many. */
uint attend(uint row, uint most, uint head, uint part) {
    const place at = place_of(row);
    uint rows = 1;
    EACH_QUERY(q) {
        sums[q] = mat4(0);
        peak[q] = LOWEST;
        total[q] = 0;
    }
    if (at.is_here) {
        rows = QUERIES > 1 ? count_run(row, most, at) : 1;
        const uint earlier = count_earlier(row, at);
        EACH_QUERY(q) {
            const uint own = min(q, rows - 1);
            queries[q] = new_piece(QUERY, row + own, head, at.position + own) * (a.scale * LOG2_E);
        }
        const uint cached = at.position - earlier;
        const uint span = divide_up(cached, a.parts);
        absorb_cached(at, head / (a.heads / a.groups), part * span, min((part + 1) * span, cached));
        if (part == a.parts - 1) {
            absorb_new(at, row, int(earlier), int(rows), head);
        }
    }
    /* Each query moves to the front in turn, so that none is indexed by a variable. */
    for (uint done = 0; done < rows && (at.is_here || at.is_padding); done++) {
        conclude(row + done, head, part);
        [[unroll]] for (uint q = 1; q < QUERIES; q++) {
            sums[q - 1] = sums[q];
            peak[q - 1] = peak[q];
            total[q - 1] = total[q];
        }
    }
    return rows;
}

void main() {
    const uint index = GROUP * (THREADS / SUBGROUP) + gl_SubgroupID;
    const uint first = index / a.parts / a.heads * a.tile;
    const uint end = min(first + a.tile, a.rows);
    for (uint row = first; row < end;) {
        row += attend(row, end - row, index / a.parts % a.heads, index % a.parts);
    }
}
