/* weight_file.h: another trainer's file on its way in or out, and what each original's code does
 * to it. Patterns are the shell's, with bash's ?(a|b), @(a|b), +(a|b) and !(a|b). */
#ifndef GN_CONVERT_WEIGHT_FILE_H
#define GN_CONVERT_WEIGHT_FILE_H

#include "weights/torch_file.h"

typedef struct {
    const char *path, *cfg; /* as the user gave them; `cfg` may be NULL */
    gn_tensors *tensors;
    json_t *options;
    const gn_pickled *pickle; /* NULL for safetensors, and on the way out */
    gn_torch_modules modules; /* renamed and dropped along with the tensors */
    bool force;               /* --force, on the way out */
    char *caveat;             /* for the user, or NULL */
} gn_weight_file;

/* Adds a sentence to the caveat. */
void gn_caveat(gn_weight_file *file, const char *format, ...) GN_PRINTF(2, 3);

bool gn_matches(const char *pattern, const char *name);

const gn_host_tensor *gn_first_tensor(const gn_weight_file *file,
                                      const char *pattern); /* or NULL */
int gn_count_tensors(const gn_weight_file *file, const char *pattern);

/* Of the first that matches; 0 where there is no such tensor or axis. */
int64_t gn_tensor_side(const gn_weight_file *file, const char *pattern, int axis);

void gn_drop_tensors(gn_weight_file *file, const char *pattern);

/* Replaces the prefix `from`, which is no pattern. */
void gn_rename_tensors(gn_weight_file *file, const char *from, const char *to);

/* Adds the tensors that begin with `from` again under `to`, unless some begin with that. */
void gn_copy_tensors(gn_weight_file *file, const char *from, const char *to);

/* Makes floats of those that match. */
void gn_scale_tensors(gn_weight_file *file, const char *pattern, double factor);

/* Whether it is the outer product of `taps` with itself, to scale. */
bool gn_is_filter(gn_host_tensor *tensor, const float *taps, int count);

/* Where a file has G or G_ema alone, that one stands for both. */
void gn_complete_generators(gn_weight_file *file);

/* An attribute of the module whose tensors begin with `module`, or else an argument that it was
 * made with. NULL if the file shows neither. */
const gn_pickled *gn_module_setting(const gn_weight_file *file, const char *module,
                                    const char *name);

/* These set one of the model's flags. A size of 0 means that the file does not show it. */
void gn_tell_text(gn_weight_file *file, const char *flag, const char *value);
void gn_tell_size(gn_weight_file *file, const char *flag, int64_t value);
void gn_tell_switch(gn_weight_file *file, const char *flag, bool value);

#endif
