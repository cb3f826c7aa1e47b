// `ptrnet_fast._C.batch`. It takes the addresses of arrays that
// `ptrnet_fast/backends/batch_search.py` has validated and keeps alive.
#include "common/address.h"
#include "common/python_arguments.h"
#include "tsp/cpu/solve_batch.h"
#include "tsp/cuda/launch.h"
#include "tsp/cuda/plan.h"

namespace py = pybind11;
using namespace ptrnet;
using tsp::BatchParams;

namespace {

BatchParams make_params(Address data, bool is_float64, MetricType metric, int64_t batch_size,
                        int city_count, Address lengths, Address starts, Address ends, bool closed,
                        Address initial, int min_initial_length, double effort, uint64_t seed,
                        Address tours, Address costs) {
  return {to_pointer<void>(data),
          is_float64,
          metric,
          batch_size,
          city_count,
          to_pointer<int64_t>(lengths),
          to_pointer<int64_t>(starts),
          to_pointer<int64_t>(ends),
          closed,
          to_pointer<int64_t>(initial),
          min_initial_length,
          effort,
          seed,
          to_pointer<int64_t>(tours),
          to_pointer<double>(costs)};
}

}  // namespace

void bind_batch(py::module_ module) {
  using namespace py::literals;
  module.attr("FREE_ENDPOINT") = tsp::kFreeEndpoint;
  module.attr("MAX_CUDA_CITIES") = tsp::cuda::kMaxCityCount;
  py::class_<BatchParams>(module, "BatchParams")
      .def(py::init(&make_params), py::kw_only(), "data"_a, "is_float64"_a, "metric"_a,
           "batch_size"_a, "city_count"_a, "lengths"_a, "starts"_a, "ends"_a, "closed"_a,
           "initial"_a, "min_initial_length"_a, "effort"_a, "seed"_a, "tours"_a, "costs"_a);

  module.def("solve_on_cpu", [](const BatchParams& params, int thread_count, py::handle poll) {
    const py::gil_scoped_release no_gil;
    tsp::solve_batch(params, thread_count, make_poll(poll));
  });
#ifdef PTRNET_CUDA
  module.def("get_cuda_scratch_bytes", tsp::cuda::get_scratch_bytes);
  module.def("solve_on_cuda", [](const BatchParams& params, Address scratch, Address stream) {
    const py::gil_scoped_release no_gil;
    tsp::cuda::solve_batch(params, to_pointer<void>(scratch), to_pointer<void>(stream));
  });
#endif
}
