/* Gathers the kernels' __shared__ arrays, which are the only variables of the .cu files. */
SECTIONS
{
    .bss.rig_shared : {
        HIDDEN(rig_shared_begin = .);
        *.cu.o(.bss .bss.*)
        HIDDEN(rig_shared_end = .);
    }
}
INSERT BEFORE .bss;
