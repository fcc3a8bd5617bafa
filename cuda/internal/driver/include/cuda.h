// Comes first on the include path, so that gorgonia.org/cu also compiles against CUDA 13. That release gave five
// names that cu mentions to functions with other parameters. We call none of them.
#include_next <cuda.h>

#if CUDA_VERSION >= 13000 && !defined(GOYOLOX_CUDA_13)
#define GOYOLOX_CUDA_13

#undef cuCtxCreate
#undef cuMemAdvise
#undef cuMemPrefetchAsync
#undef cuGraphAddDependencies
#undef cuGraphGetEdges
#define cuCtxCreate cuCtxCreate_v2

CUresult cuCtxCreate(CUcontext *, unsigned int, CUdevice);
CUresult cuMemAdvise(CUdeviceptr, size_t, CUmem_advise, CUdevice);
CUresult cuMemPrefetchAsync(CUdeviceptr, size_t, CUdevice, CUstream);
CUresult cuGraphAddDependencies(CUgraph, const CUgraphNode *, const CUgraphNode *, size_t);
CUresult cuGraphGetEdges(CUgraph, CUgraphNode *, CUgraphNode *, size_t *);

// Drivers before 12.8 have only the first version of this one, which takes the same parameters.
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *, CUevent, CUevent);

#endif
