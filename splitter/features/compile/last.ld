/* With the GPU code after everything else, its size moves no address, and may pass 2 GiB. */
SECTIONS
{
    .hip_fatbin : { *(.hip_fatbin) }
    __nv_relfatbin : { *(__nv_relfatbin) }
    .nv_fatbin : { *(.nv_fatbin) }
}
INSERT AFTER .bss;
