#include "decode/cpu/isa.h"

namespace ptrnet::cpu {

namespace portable {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
}

const std::map<std::string, const Kernels*>& get_usable_kernels() {
  static const auto usable = [] {
    std::map<std::string, const Kernels*> kernels{{"portable", &portable::kKernels}};
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
      kernels["avx2"] = &avx2::kKernels;
    }
    if (__builtin_cpu_supports("avx512f")) kernels["avx512"] = &avx512::kKernels;
#endif
    return kernels;
  }();
  return usable;
}

}  // namespace ptrnet::cpu
