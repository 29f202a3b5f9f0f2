#include "cli/program.h"

int main(int argc, char **argv)
{
    return gn_main(argc, argv, NULL);
}
