/* band_messages.h: an exchange among bands as plain messages, for whatever carries them. */
#ifndef GN_COMPILE_BAND_MESSAGES_H
#define GN_COMPILE_BAND_MESSAGES_H

#include "compile/kernel.h"

/* Bytes from the input go to `peer`, and bytes from it into the output. Either count may be 0. */
typedef struct {
    int peer; /* may be the rank itself */
    int64_t from, sent, to, received;
} gn_band_message;

/* A rank's messages by number: false past the last, and at once for any other op. Two ranks list
 * theirs for each other in the same order. Rows of different samples lie apart, so travel apart. */
static inline bool gn_band_message_at(const gn_kernel *kernel, int rank, int index,
                                      gn_band_message *message)
{
    if (!gn_op_is_among_bands(kernel->op))
        return false;
    gn_exchange_attrs attrs = kernel->attrs.exchange;
    int64_t samples = kernel->in[0].shape.d[GN_N], sample = index % samples;
    int64_t in = gn_type_bytes(kernel->in[0]) / samples;
    int64_t out = gn_type_bytes(kernel->out[0]) / samples;
    int band = rank % attrs.bands, turn = (int)(index / samples);
    gn_band_message *m = message;
    if (kernel->op == GN_OP_JOIN_BANDS) {
        m->peer = rank - band + turn;
        m->from = sample * in;
        m->to = sample * out + turn * in;
        m->sent = m->received = in;
        return turn < attrs.bands;
    }
    int64_t row = in / kernel->in[0].shape.d[GN_H], pitch = attrs.pitch * row;
    int64_t above = attrs.above * row, below = out - above;
    bool up = turn + (band == 0) == 0;
    m->peer = up ? rank - 1 : rank + 1;
    m->from = sample * in + (up ? in - pitch : pitch - above);
    m->to = sample * out + (up ? 0 : above);
    m->sent = up ? below : above;
    m->received = up ? above : below;
    return turn < (band > 0) + (band < attrs.bands - 1);
}

#endif
