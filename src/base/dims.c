#include "base/dims.h"

#include <string.h>

/* Far beyond any file, and small enough to multiply by an element's size. */
#define MOST_ELEMENTS ((int64_t)1 << 48)

int64_t gn_dims_count(gn_dims shape)
{
    int64_t count = 1;
    for (int i = 0; i < shape.rank; i++) {
        if (shape.dim[i] < 0 || shape.dim[i] > MOST_ELEMENTS / GN_MAX(count, 1))
            return -1;
        count *= shape.dim[i];
    }
    return count;
}

bool gn_dims_equal(gn_dims a, gn_dims b)
{
    return a.rank == b.rank && memcmp(a.dim, b.dim, (size_t)a.rank * sizeof *a.dim) == 0;
}

gn_text gn_dims_text(gn_dims shape)
{
    gn_text sides = {""};
    for (int i = 0; i < shape.rank; i++)
        sides = gn_textf("%s%s%lld", sides.s, i ? ", " : "", (long long)shape.dim[i]);
    return gn_textf("[%s]", sides.s);
}
