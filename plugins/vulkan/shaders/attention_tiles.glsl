/* A workgroup of 128 threads owns 64 rows of one sequence and head, and passes over the other
 * side's rows 32 at a time. Each product goes 32 deep through shared memory, 4×4 sums a thread, so
 * any head size takes the same 13 kB. A vector of a thread's sums holds four of the rows that it
 * owns. The workgroup makes SLICES × 32 channels of the result. Bound by the multipliers. */

layout(local_size_x = 2 * THREADS) in;
layout(constant_id = 0) const uint SLICES = 1;

/* Both sides' rows by channel; then weights, and the other side's channels, by its row */
shared vec4 left[KEY_TILE][QUERY_TILE / 4 + 1], right[KEY_TILE][KEY_TILE / 4 + 1];

#define DOWN (THREAD / 8)
#define ACROSS (THREAD % 8)

mat4 multiply_tiles(mat4 sums) {
    barrier();
    [[dont_unroll]] for (uint first = 0; first < KEY_TILE; first += 4) {
        [[unroll]] for (uint i = 0; i < 4; i++) {
            sums += outerProduct(left[first + i][DOWN], right[first + i][ACROSS]);
        }
    }
    barrier();
    return sums;
}

vec4 four_rows(uint operand, sequence own, int first, uint head, uint channel) {
    vec4 found;
    [[unroll]] for (int i = 0; i < 4; i++) {
        found[i] = element(operand, own, first + i, head, channel);
    }
    return found;
}

/* Of the share's rows of one operand with those of another from `first` on */
mat4 product_tile(share at, uint owned, uint other, int first, uint head) {
    mat4 products = mat4(0);
    for (uint begin = 0; begin < size_of(owned); begin += KEY_TILE) {
        const uint channel = THREAD % KEY_TILE;
        [[dont_unroll]] for (int quad = int(THREAD / KEY_TILE); quad < QUERY_TILE / 4; quad += 4) {
            left[channel][quad] =
                four_rows(owned, at.own, at.top + 4 * quad, head, begin + channel);
            if (quad < KEY_TILE / 4) {
                right[channel][quad] =
                    four_rows(other, at.own, first + 4 * quad, head, begin + channel);
            }
        }
        products = multiply_tiles(products);
    }
    return products;
}

/* The two rows that meet in element i of this thread's products */
ivec2 rows_at(share at, int first, int i) {
    return ivec2(at.top + int(4 * DOWN) + i % 4, first + int(4 * ACROSS) + i / 4);
}

mat4 sums[SLICES];

void clear_sums() {
    [[unroll]] for (uint slice = 0; slice < SLICES; slice++) { sums[slice] = mat4(0); }
}

/* Adds the weighted rows of the operand from `first` on. */
void add_weighted(share at, mat4 weights, uint operand, int first, uint head) {
    [[unroll]] for (uint i = 0; i < 4; i++) { left[4 * ACROSS + i][DOWN] = weights[i]; }
    [[unroll]] for (uint slice = 0; slice < SLICES; slice++) {
        [[dont_unroll]] for (uint row = DOWN; row < KEY_TILE; row += 16) {
            right[row][ACROSS] = four_elements(operand, at.own, first + int(row), head,
                                               at.first_channel + slice * KEY_TILE + 4 * ACROSS);
        }
        sums[slice] = multiply_tiles(sums[slice]);
    }
}

void scale_sums(vec4 by_row) {
    [[unroll]] for (uint slice = 0; slice < SLICES; slice++) {
        sums[slice] = matrixCompMult(sums[slice], mat4(by_row, by_row, by_row, by_row));
    }
}

/* The rows move up a place each time, so that the store's code is there once for a slice. */
void store_sums(uint operand, share at) {
    [[unroll]] for (uint slice = 0; slice < SLICES; slice++) {
        mat4 rows = transpose(sums[slice]);
        [[dont_unroll]] for (int i = 0; i < 4; i++) {
            store(operand, at, int(4 * DOWN) + i, slice * KEY_TILE + 4 * ACROSS, rows[0]);
            rows = mat4(rows[1], rows[2], rows[3], rows[0]);
        }
    }
}
