/* Thrust and CUB name their kernels after this list, and choose among them by it. So each build must see it whole. */
#undef __CUDA_ARCH_LIST__
#define __CUDA_ARCH_LIST__ ARCHSPLIT_ARCH_LIST
