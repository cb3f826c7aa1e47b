// The CUDA training kernels' part of `ptrnet_fast._C`. `ptrnet_fast/backends/cuda_training.py`
// validates every argument.
#include <pybind11/pybind11.h>

#include "decode/cuda/launch.h"
#include "decode/python_structs.h"

namespace py = pybind11;
using namespace ptrnet;

void bind_cuda_training([[maybe_unused]] py::module_ module) {
#ifdef PTRNET_CUDA
  module.def("cuda_compute_trace_bytes", [](const Weights& weights, const Batch& batch) {
    return cuda::compute_scratch_bytes({weights, batch, cuda::TraceParams{}});
  });
  module.def(
      "cuda_trace_tours",
      [](const Weights& weights, const Batch& batch, Address neighbours, Address candidates,
         Address states, Address stream) {
        const cuda::TraceParams trace{to_pointer<int64_t>(neighbours),
                                      to_pointer<int64_t>(candidates)};
        cuda::decode({weights, batch, trace}, /*check=*/false, to_pointer<char>(states),
                     to_pointer<void>(stream));
      },
      py::call_guard<py::gil_scoped_release>());
  module.def(
      "cuda_evaluate_branches",
      [](const Weights& weights, const Batch& batch, Address steps, Address cities,
         Address extra_lengths, int branch_count, Address states, Address stream) {
        const cuda::BranchParams branches{to_pointer<int64_t>(steps), to_pointer<int64_t>(cities),
                                          to_pointer<float>(extra_lengths), branch_count};
        cuda::decode({weights, batch, branches}, /*check=*/false, to_pointer<char>(states),
                     to_pointer<void>(stream));
      },
      py::call_guard<py::gil_scoped_release>());
#endif
}
