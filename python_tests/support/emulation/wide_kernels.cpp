// The CPU kernels with AVX-512's width and register blocking, in instructions any processor has.
#define PTRNET_ISA wide
#define PTRNET_LANES 16

#include "decode/cpu/best_decode.cpp"
#include "decode/cpu/city_tree.cpp"
#include "decode/cpu/decode.cpp"
#include "decode/cpu/kernels.cpp"
#include "decode/cpu/lengths.cpp"
#include "decode/cpu/locations.cpp"
#include "decode/cpu/workspace.cpp"

using namespace ptrnet;
using namespace ptrnet::cpu;

template <class Request>
int64_t decode_with_check(const Weights& weights, const Batch& batch, const Request& request,
                          bool check, int threads) {
  const int64_t non_finite_index = check ? find_first_non_finite(batch) : -1;
  if (non_finite_index < 0) cpu::decode(wide::kKernels, weights, batch, request, threads);
  return non_finite_index;
}

extern "C" int64_t decode(const Weights* weights, const Batch* batch,
                          const SamplingParams* sampling, bool check, int threads) {
  return decode_with_check(*weights, *batch, *sampling, check, threads);
}

extern "C" int64_t best_decode(const Weights* weights, const Batch* batch,
                               const BestOfParams* request, bool check, int threads) {
  return decode_with_check(*weights, *batch, *request, check, threads);
}

extern "C" void point(const PointerParams* params, int threads) {
  run_pointer_step(wide::kKernels, *params, threads);
}
