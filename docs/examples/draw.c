/* draw NETWORK SEED OUT.pnm [CLASS]: the picture that `ganglion generate` gives for that seed. */
#include <ganglion.h>
#include <stdio.h>
#include <stdlib.h>

static bool complain(const char *message)
{
    fprintf(stderr, "draw: %s\n", message);
    return false;
}

static bool draw(ganglion_network *network, uint32_t seed, int class_index, void *pixels)
{
    const ganglion_info *info = ganglion_describe(network);
    float *z = calloc((size_t)info->z_dim, sizeof *z);
    float *label = calloc((size_t)info->classes + 1, sizeof *label);
    float *ws = calloc((size_t)info->layers * (size_t)info->w_dim, sizeof *ws);
    if (label)
        label[class_index] = 1;
    bool drawn = ganglion_latent(network, seed, z) == GANGLION_OK &&
                 ganglion_map(network, 1, z, label, info->trunc, ws) == GANGLION_OK &&
                 ganglion_draw(network, 1, ws, &seed, pixels) == GANGLION_OK;
    free(ws);
    free(label);
    free(z);
    return drawn || complain(ganglion_message());
}

/* A PNM holds grey or RGB, of one byte or of two with the high one first. */
static bool save(const ganglion_info *info, const void *pixels, size_t count, const char *path)
{
    bool deep = info->output.type == GANGLION_UINT16;
    FILE *file = fopen(path, "wb");
    if (!file)
        return complain("cannot create the picture's file.");
    fprintf(file, "P%d\n%d %d\n%d\n", info->output.channels == 1 ? 5 : 6, info->width, info->height,
            deep ? UINT16_MAX : UINT8_MAX);
    for (size_t i = 0; i < count; i++) {
        int value = deep ? ((const uint16_t *)pixels)[i] : ((const uint8_t *)pixels)[i];
        if (deep)
            fputc(value >> 8, file);
        fputc(value & 255, file);
    }
    bool written = !ferror(file);
    return (fclose(file) == 0 && written) || complain("cannot write the picture.");
}

static bool run(ganglion_network *network, uint32_t seed, long class_index, const char *path)
{
    const ganglion_info *info = ganglion_describe(network);
    ganglion_values values = info->output;
    if (info->kind != GANGLION_GENERATOR)
        return complain("the network is no generator.");
    if ((values.channels != 1 && values.channels != 3) || values.type > GANGLION_UINT16)
        return complain("a PNM cannot hold this network's pictures.");
    if (class_index < 0 || (class_index > 0 && class_index >= info->classes))
        return complain("the network has no such class.");

    size_t count = (size_t)info->width * (size_t)info->height * (size_t)values.channels;
    void *pixels = calloc(count, ganglion_type_size(values.type));
    bool done =
        pixels ? draw(network, seed, (int)class_index, pixels) && save(info, pixels, count, path)
               : complain("out of memory.");
    free(pixels);
    return done;
}

int main(int argc, char **argv)
{
    char *end = NULL;
    unsigned long long seed = argc == 4 || argc == 5 ? strtoull(argv[2], &end, 10) : 0;
    if (!end || *end || end == argv[2] || seed > UINT32_MAX) {
        fputs("usage: draw NETWORK SEED OUT.pnm [CLASS]\n", stderr);
        return 2;
    }
    long class_index = argc == 5 ? strtol(argv[4], NULL, 10) : 0;
    ganglion_network *network = NULL;
    bool done = ganglion_open(argv[1], NULL, &network) == GANGLION_OK
                    ? run(network, (uint32_t)seed, class_index, argv[3])
                    : complain(ganglion_message());
    ganglion_close(network);
    return done ? 0 : 1;
}
