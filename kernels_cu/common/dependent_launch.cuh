// Programmatic dependent launch, by which a kernel overlaps the end of the one before it in its
// stream. GPUs before Hopper lack it, and these functions do nothing there.
#pragma once

namespace cuconv {

// A kernel that is launched so may begin once every block of the one before it has called this.
__device__ inline void let_next_kernel_begin() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Such a kernel calls this before it touches any memory that kernels write.
__device__ inline void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  let_next_kernel_begin();
}

}  // namespace cuconv
