/* Plain attention, packed and cached, for any head size and in f32 arithmetic. A block of one warp
 * serves one query and head: a lane scores a key, and then sums four channels. Shared memory holds
 * 32 weights and the query. Bound by its many small loads. */
#ifndef RT_CUDA_ATTEND_CUH
#define RT_CUDA_ATTEND_CUH

#include "bytes.cuh"
#include "sequences.cuh"

/* Where a head's numbers start in a matrix. */
struct head_place {
    const matrix &in;
    int64_t row, column;
    const float *steps = nullptr; /* of each row, if they are bytes */
};

DEVICE float element(const head_place &of, int64_t row, int channel) {
    if (of.steps == nullptr) {
        return element(of.in, of.row + row, of.column + channel);
    }
    const uint8_t *bytes = (const uint8_t *)of.in.data + (of.row + row) * of.in.stride;
    return byte_of(load(bytes + channel), 0) * load(of.steps + of.row + row);
}

template <typename Query, typename Bias>
DEVICE void attend(Query query_channel, head_place keys, head_place values, head_place out,
                   int count, int size, int value_size, float scale, Bias bias) {
    constexpr int SUMS = 4;
    const int lane = lane_index();
    float *weights = (float *)shared_memory();
    float *query = weights + WARP;
    for (int channel = lane; channel < size; channel += WARP) {
        store(query + channel, query_channel(channel));
    }
    sync_warp();
    for (int first_channel = 0; first_channel < value_size; first_channel += SUMS * WARP) {
        float sums[SUMS] = {};
        float peak = -INFINITY;
        float total = 0;
        for (int first = 0; first < count; first += WARP) {
            float score = -INFINITY;
            if (lane < count - first) {
                float product = 0;
                for (int channel = 0; channel < size; channel++) {
                    product += load(query + channel) * element(keys, first + lane, channel);
                }
                score = scale * product + bias(first + lane);
            }
            const float old_peak = peak;
            peak = fmaxf(peak, fold_lanes<taking_larger>(score));
            const float fading = expf(old_peak - shift_for(peak));
            const float weight = expf(score - shift_for(peak));
            total = total * fading + weight;
            store(weights + lane, weight);
            sync_warp();
            UNROLLED for (int i = 0; i < SUMS; i++) {
                const int channel = first_channel + i * WARP + lane;
                sums[i] *= fading;
                for (int key = 0; channel < value_size && key < smaller<int>(WARP, count - first);
                     key++) {
                    sums[i] += load(weights + key) * element(values, first + key, channel);
                }
            }
            sync_warp();
        }
        const float inverse = inverse_of(fold_lanes<adding>(total));
        UNROLLED for (int i = 0; i < SUMS; i++) {
            const int channel = first_channel + i * WARP + lane;
            sums[i] *= inverse;
            if (channel < value_size) {
                store_row<1>(out.in, out.row, out.column + channel, &sums[i]);
            }
        }
    }
}

KERNEL(attend_packed, attention_arguments, WARP, 16) {
    const int row = (int)(blockIdx.x / (unsigned)a.heads);
    const int head = (int)(blockIdx.x % (unsigned)a.heads);
    const int64_t group = head / (a.heads / a.groups);
    const sequence in = find_sequence(a, [&](int, int first_query) { return first_query <= row; });
    const int query = row - in.first_query;
    const int count = keys_seen(a, in, query);
    attend([&](int channel) { return element(a.query, row, (int64_t)head * a.size + channel); },
           {a.key, in.first_key, group * a.size}, {a.value, in.first_key, group * a.value_size},
           {a.out, row, (int64_t)head * a.value_size}, count, a.size, a.value_size, a.scale,
           [&](int key) { return bias_of(a, in, head, query, key); });
}

template <typename Channel>
DEVICE void append_channel(const cached_arguments &a, int64_t place, int channel, Channel number) {
    const float own = number(channel);
    if (a.steps == nullptr) {
        store_row<1>(a.cache, place, channel, &own);
        return;
    }
    float peak = 0;
    for (int other = 0; other < a.size; other++) {
        peak = taking_peak::apply(peak, number(other));
    }
    store((uint8_t *)a.cache.data + place * a.size + channel,
          (uint8_t)rounded_bits<128>(own, steps_a_unit(peak)));
    if (channel == 0) {
        store(a.steps + place, peak / 127);
    }
}

/* A thread stores one channel of a new key and value. */
KERNEL(append, cached_arguments, BLOCK, 1) {
    const int channel = (int)(thread_place() % a.size);
    const int group = (int)(thread_place() / a.size % a.groups);
    const int64_t row = thread_place() / a.size / a.groups;
    if (row >= a.rows) {
        return;
    }
    const int slot = element(a.slots, row);
    const int position = element(a.positions, row);
    if (!is_real(a, slot, position)) {
        return;
    }
    const auto key_channel = [&](int which) {
        float key;
        load_turned<1>(a.key, row, group, a.size, which, a.table, position, &key);
        return key;
    };
    const int64_t place = first_key_row(a, slot, group) + position;
    append_channel(a, place, channel, key_channel);
    append_channel(a, place + a.capacity, channel, [&](int which) {
        return element(a.value, row, (int64_t)group * a.size + which);
    });
}

/* It follows `append`. */
KERNEL(attend_cached, cached_arguments, WARP, 16) {
    const int row = (int)(blockIdx.x / (unsigned)a.heads);
    const int head = (int)(blockIdx.x % (unsigned)a.heads);
    const int slot = element(a.slots, row);
    const int position = element(a.positions, row);
    const bool real = is_real(a, slot, position);
    const int64_t keys = real ? first_key_row(a, slot, head / (a.heads / a.groups)) : 0;
    const auto query_channel = [&](int channel) {
        float value;
        load_turned<1>(a.query, row, head, a.size, channel, a.table, real ? position : 0, &value);
        return value;
    };
    attend(query_channel, {a.cache, keys, 0, a.steps}, {a.cache, keys + a.capacity, 0, a.steps},
           {a.out, row, (int64_t)head * a.size}, real ? position + 1 : 0, a.size, a.size, a.scale,
           [](int) { return 0.0F; });
}

#endif
