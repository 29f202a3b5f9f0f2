/* numbers.h: numbers as files store them, and the values that they become in a picture. */
#ifndef GN_IMAGE_NUMBERS_H
#define GN_IMAGE_NUMBERS_H

#include "image/image.h"

typedef struct {
    char kind;    /* NumPy's letter: 'u', 'i', 'f', or 'b' for true and false */
    int bytes;    /* 1, 2, 4 or 8 */
    bool swapped; /* not in this machine's byte order */
} gn_number_type;

bool gn_number_type_known(gn_number_type type);

/* The depth of the pictures that hold such numbers, and what kind of integer they were. */
int gn_number_depth(gn_number_type type);
gn_integer gn_number_integer(gn_number_type type);

/* `at` need not be aligned. */
double gn_number_at(const void *at, gn_number_type type);

/* Turns `count` numbers into values of their depth. Both steps count elements. True is white. */
void gn_numbers_to_values(const void *in, size_t in_step, gn_number_type type, size_t count,
                          void *out, size_t out_step);

#endif
