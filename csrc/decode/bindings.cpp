// The decoding functions of `ptrnet_fast._C`.
//
// The kernels take addresses rather than tensors and nothing links libtorch, so one build works
// with any torch release, with or without CUDA. The callers in `ptrnet_fast/backends` validate
// every argument and keep the arrays alive during the call.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <variant>

#include "common/threads.h"
#include "decode/cpu/best_decode.h"
#include "decode/cpu/decode.h"
#include "decode/cpu/isa.h"
#include "decode/cpu/lengths.h"
#include "decode/python_structs.h"
#ifdef PTRNET_CUDA
#include "decode/cuda/launch.h"
#endif

namespace py = pybind11;
using namespace ptrnet;

namespace {

using ReleaseGil = py::call_guard<py::gil_scoped_release>;
using Request = std::variant<SamplingParams, BestOfParams>;

const cpu::Kernels& get_kernels(const std::string& isa) {
  return *cpu::get_usable_kernels().at(isa);
}

void bind_cpu_kernels(py::module_ module) {
  module.def("cpu_list_isas", [] {
    std::vector<std::string> names;
    for (const auto& [name, kernels] : cpu::get_usable_kernels()) names.push_back(name);
    return names;
  });
  module.def(
      "cpu_decode",
      [](const std::string& isa, const Weights& weights, const Batch& batch, const Request& request,
         bool check, int thread_count) {
        if (check && cpu::find_first_non_finite(batch) >= 0) return false;
        const auto decode_batch = [&](const auto& params) {
          cpu::decode(get_kernels(isa), weights, batch, params, thread_count);
        };
        std::visit(decode_batch, request);
        return true;
      },
      ReleaseGil());
  module.def(
      "cpu_compute_tour_lengths",
      [](const Batch& batch, Address tour_lengths, int thread_count) {
        return cpu::compute_tour_lengths(batch, 1, to_pointer<void>(tour_lengths), thread_count);
      },
      ReleaseGil());
  module.def(
      "cpu_run_pointer_step",
      [](const std::string& isa, const PointerParams& params, int thread_count) {
        cpu::run_pointer_step(get_kernels(isa), params, thread_count);
      },
      ReleaseGil());
  module.def(
      "cpu_evaluate_branches",
      [](const std::string& isa, const Weights& weights, const Batch& batch, Address steps,
         Address cities, Address extra_lengths, int branch_count, int thread_count) {
        cpu::evaluate_branches(get_kernels(isa), weights, batch, to_pointer<int64_t>(steps),
                               to_pointer<int64_t>(cities), to_pointer<float>(extra_lengths),
                               branch_count, thread_count);
      },
      ReleaseGil());
  module.def(
      "cpu_list_nearest",
      [](const std::string& isa, EncoderType encoder, const Batch& batch, int sample_count,
         Address neighbours, Address candidates, int thread_count) {
        cpu::list_nearest(get_kernels(isa), encoder, batch, sample_count,
                          to_pointer<int64_t>(neighbours), to_pointer<int64_t>(candidates),
                          thread_count);
      },
      ReleaseGil());
}

#ifdef PTRNET_CUDA
cuda::DecodeJob make_job(const Weights& weights, const Batch& batch, const Request& request) {
  return std::visit([&](const auto& params) { return cuda::DecodeJob(weights, batch, params); },
                    request);
}

void bind_cuda_kernels(py::module_ module) {
  module.attr("CUDA_BUILD") = cuda::get_build_description();
  module.def("cuda_get_unavailable_reason", cuda::get_unavailable_reason);
  module.def(
      "cuda_launch_pointer_step",
      [](const PointerParams& params, Address stream) {
        cuda::launch_pointer_step(params, to_pointer<void>(stream));
      },
      ReleaseGil());
  module.def("cuda_compute_scratch_bytes",
             [](const Weights& weights, const Batch& batch, const Request& request) {
               return cuda::compute_scratch_bytes(make_job(weights, batch, request));
             });
  module.def(
      "cuda_decode",
      [](const Weights& weights, const Batch& batch, const Request& request, bool check,
         Address scratch, Address stream) {
        return cuda::decode(make_job(weights, batch, request), check, to_pointer<char>(scratch),
                            to_pointer<void>(stream));
      },
      ReleaseGil());
}
#endif

}  // namespace

void bind_decoders(py::module_ module) {
  py::enum_<EncoderType>(module, "EncoderType")
      .value("LSTM", EncoderType::kLstm)
      .value("ATTENTION", EncoderType::kAttention)
      .value("SECTORS", EncoderType::kSectors);
  module.attr("PANEL_WIDTH") = kPanelWidth;
  module.def("get_address", [](const py::array& array) { return Address(array.data()); });
  module.def("get_openmp_thread_count", omp_get_max_threads);
  module.def("compute_packed_counts", [](const Weights& weights) {
    return std::pair(weights.get_vector_count(), weights.get_matrix_count());
  });

  bind_cpu_kernels(module);
#ifdef PTRNET_CUDA
  bind_cuda_kernels(module);
#else
  module.attr("CUDA_BUILD") = py::none();
#endif
}
