/* Rigid motions on the host, to build atoms from frames and torsion angles. */
#ifndef RT_KIT_FOLDING_RIGID_H
#define RT_KIT_FOLDING_RIGID_H

#include <stdint.h>

typedef struct vector3 {
    double at[3];
} vector3;

vector3 vector3_of(const float numbers[3]);
vector3 vector3_minus(vector3 a, vector3 b);
vector3 vector3_cross(vector3 a, vector3 b);

/* It maps p to R p + t. */
typedef struct rigid {
    vector3 rows[3], origin;
} rigid;

/* One residue's frame, from a graph's outputs [residues, 3, 3] and [residues, 3, 1] */
rigid rigid_of(const float *rotations, const float *origins, int64_t residue);

/* The frame whose first axis is along `along`, and whose second is in the plane of that and
 * `across`. Each of the two is divided by its length + `epsilon`. */
rigid rigid_axes(vector3 along, vector3 across, vector3 origin, double epsilon);

/* A turn about the first axis */
rigid rigid_torsion(double cosine, double sine);

/* The motion that applies `inner` and then `outer` */
rigid rigid_compose(rigid outer, rigid inner);

vector3 rigid_apply(rigid motion, vector3 position);

#endif
