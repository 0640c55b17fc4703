#include "folding/rigid.h"

#include <math.h>

vector3 vector3_of(const float numbers[3]) {
    return (vector3){{numbers[0], numbers[1], numbers[2]}};
}

vector3 vector3_minus(vector3 a, vector3 b) {
    return (vector3){{a.at[0] - b.at[0], a.at[1] - b.at[1], a.at[2] - b.at[2]}};
}

vector3 vector3_cross(vector3 a, vector3 b) {
    return (vector3){{a.at[1] * b.at[2] - a.at[2] * b.at[1], a.at[2] * b.at[0] - a.at[0] * b.at[2],
                      a.at[0] * b.at[1] - a.at[1] * b.at[0]}};
}

static double vector3_dot(vector3 a, vector3 b) {
    return a.at[0] * b.at[0] + a.at[1] * b.at[1] + a.at[2] * b.at[2];
}

static vector3 scaled(vector3 v, double factor) {
    return (vector3){{v.at[0] * factor, v.at[1] * factor, v.at[2] * factor}};
}

static vector3 unit(vector3 v, double epsilon) {
    return scaled(v, 1 / (sqrt(vector3_dot(v, v)) + epsilon));
}

static vector3 rotate(rigid by, vector3 v) {
    return (vector3){
        {vector3_dot(by.rows[0], v), vector3_dot(by.rows[1], v), vector3_dot(by.rows[2], v)}};
}

static rigid transposed(rigid motion) {
    rigid result = motion;
    for (int32_t i = 0; i < 9; i++) {
        result.rows[i / 3].at[i % 3] = motion.rows[i % 3].at[i / 3];
    }
    return result;
}

rigid rigid_of(const float *rotations, const float *origins, int64_t residue) {
    const float *rows = rotations + 9 * residue;
    return (rigid){{vector3_of(rows), vector3_of(rows + 3), vector3_of(rows + 6)},
                   vector3_of(origins + 3 * residue)};
}

rigid rigid_axes(vector3 along, vector3 across, vector3 origin, double epsilon) {
    const vector3 first = unit(along, epsilon);
    const vector3 second =
        unit(vector3_minus(across, scaled(first, vector3_dot(across, first))), epsilon);
    return transposed((rigid){{first, second, vector3_cross(first, second)}, origin});
}

rigid rigid_torsion(double cosine, double sine) {
    return (rigid){.rows = {{{1, 0, 0}}, {{0, cosine, -sine}}, {{0, sine, cosine}}}};
}

rigid rigid_compose(rigid outer, rigid inner) {
    rigid result = {.origin = rigid_apply(outer, inner.origin)};
    for (int32_t i = 0; i < 3; i++) {
        result.rows[i] = rotate(transposed(inner), outer.rows[i]);
    }
    return result;
}

vector3 rigid_apply(rigid motion, vector3 position) {
    return vector3_minus(rotate(motion, position), scaled(motion.origin, -1));
}
