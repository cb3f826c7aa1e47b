// `ptrnet_fast._C.tsp`. Its arguments have been validated by `ptrnet_fast.solving`.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "common/parallel_for.h"
#include "common/python_arguments.h"
#include "tsp/cpu/exact.h"
#include "tsp/cpu/matrix_check.h"
#include "tsp/cpu/solve.h"

namespace py = pybind11;
using namespace ptrnet;
using namespace py::literals;

namespace {

// The fields of `Job` in `ptrnet_fast/solving/tsp.py`.
struct Job {
  MetricType metric_type;
  DoubleArray data;
  tsp::SolveRequest request;
  double time_limit;
};

// The names of the fields of a job and of its result. Creating these strings for each access would
// take a fifth of the time of a small solve.
struct FieldNames {
  py::str metric_type = "metric_type";
  py::str data = "data";
  py::str fixed_edges = "fixed_edges";
  py::str start = "start";
  py::str end = "end";
  py::str partial_tour = "partial_tour";
  py::str closed_tour = "closed_tour";
  py::str time_limit = "time_limit";
  py::str tour = "tour";
  py::str length = "length";
  py::str initial_length = "initial_length";
  py::str is_infeasible = "is_infeasible";
  py::str legs = "legs";
};

// Never destroyed, because the interpreter is finalised before static destructors run.
const FieldNames& get_field_names() {
  static const FieldNames* const names = new FieldNames;
  return *names;
}

tsp::Order convert_to_order(const IndexArray& tour) {
  return {tour.data(), tour.data() + tour.size()};
}

template <class Array, class Values>
Array convert_to_array(const Values& values) {
  Array array(values.size());
  std::copy(values.begin(), values.end(), array.mutable_data());
  return array;
}

template <class T>
std::optional<T> read_optional(py::handle object, py::handle field) {
  const py::object value = object.attr(field);
  return value.is_none() ? std::nullopt : std::optional(value.cast<T>());
}

Job read_job(py::handle job, bool closed) {
  const FieldNames& names = get_field_names();
  tsp::SolveRequest request{{closed, read_optional<int>(job, names.start).value_or(closed ? 0 : -1),
                             read_optional<int>(job, names.end).value_or(-1)}};
  if (const auto edges = read_optional<IndexArray>(job, names.fixed_edges)) {
    for (py::ssize_t i = 0; i < edges->shape(0); ++i) {
      request.constraints.fixed_edges.push_back(
          {static_cast<int>(edges->at(i, 0)), static_cast<int>(edges->at(i, 1))});
    }
  }
  if (const auto tour = read_optional<IndexArray>(job, names.partial_tour)) {
    request.partial_tour = convert_to_order(*tour);
  }
  if (const auto tour = read_optional<IndexArray>(job, names.closed_tour)) {
    request.closed_tour = convert_to_order(*tour);
  }
  return {job.attr(names.metric_type).cast<MetricType>(), job.attr(names.data).cast<DoubleArray>(),
          std::move(request), job.attr(names.time_limit).cast<double>()};
}

py::dict convert_solution(const tsp::Solution& solution) {
  const FieldNames& names = get_field_names();
  py::dict result;
  result[names.tour] = convert_to_array<IndexArray>(solution.tour);
  result[names.length] = solution.length;
  result[names.initial_length] = solution.initial_length;
  result[names.is_infeasible] = solution.is_infeasible;
  result[names.legs] = convert_to_array<DoubleArray>(solution.legs);
  return result;
}

py::list solve_jobs(const py::list& python_jobs, bool closed, double effort, uint64_t seed,
                    int thread_count, const py::object& poll, const py::object& clock) {
  std::vector<Job> jobs;
  jobs.reserve(python_jobs.size());
  for (const py::handle job : python_jobs) {
    tsp::SolveRequest& request = jobs.emplace_back(read_job(job, closed)).request;
    request.seed = seed;
    request.thread_count = python_jobs.size() == 1 ? thread_count : 1;
  }
  std::vector<tsp::Solution> solutions(jobs.size());
  const Clock read_clock = make_clock(clock);
  const auto solve_job = [&](int64_t index, const Poll& task_poll) {
    const Job& job = jobs[index];
    Budget budget(job.time_limit, effort, task_poll, read_clock);
    solutions[index] = tsp::solve(make_metric(job.metric_type, job.data), job.request, budget);
  };
  {
    const py::gil_scoped_release no_gil;
    cancellable_parallel_for(jobs.size(), thread_count, make_poll(poll), solve_job);
  }
  py::list results;
  for (const tsp::Solution& solution : solutions) results.append(convert_solution(solution));
  return results;
}

void bind_metric_type(py::module_ module) {
  py::enum_<MetricType>(module, "MetricType")
      .value("EUCLIDEAN", MetricType::kEuclidean)
      .value("MANHATTAN", MetricType::kManhattan)
      .value("CHEBYSHEV", MetricType::kChebyshev)
      .value("HAVERSINE", MetricType::kHaversine)
      .value("EUC_2D", MetricType::kEuc2d)
      .value("EUC_3D", MetricType::kEuc3d)
      .value("CEIL_2D", MetricType::kCeil2d)
      .value("MAN_2D", MetricType::kMan2d)
      .value("MAN_3D", MetricType::kMan3d)
      .value("MAX_2D", MetricType::kMax2d)
      .value("MAX_3D", MetricType::kMax3d)
      .value("ATT", MetricType::kAtt)
      .value("GEO", MetricType::kGeo)
      .value("XRAY1", MetricType::kXray1)
      .value("XRAY2", MetricType::kXray2)
      .value("MATRIX", MetricType::kMatrix)
      .value("ASYMMETRIC_MATRIX", MetricType::kAsymmetricMatrix);
}

}  // namespace

void bind_tsp(py::module_ module) {
  bind_metric_type(module);
  py::class_<tsp::MatrixCheck>(module, "MatrixCheck")
      .def_readonly("in_range", &tsp::MatrixCheck::in_range)
      .def_readonly("symmetric", &tsp::MatrixCheck::symmetric);
  module.attr("MAX_EXACT_CITIES") = tsp::kMaxExactCities;
  module.def("solve_jobs", solve_jobs, "jobs"_a, "closed"_a, "effort"_a, "seed"_a, "thread_count"_a,
             "poll"_a, "clock"_a);
  module.def("check_matrix", [](const DoubleArray& matrix, double max_distance) {
    const py::gil_scoped_release no_gil;
    return tsp::check_matrix(matrix.data(), matrix.shape(0), max_distance);
  });
  module.def("is_bounded", [](const DoubleArray& values, double max_magnitude) {
    const auto is_within = [&](double value) { return std::abs(value) <= max_magnitude; };
    return std::all_of(values.data(), values.data() + values.size(), is_within);
  });
  module.def("compute_route_length",
             [](MetricType type, const DoubleArray& data, const IndexArray& tour, bool closed) {
               return make_metric(type, data).compute_length(convert_to_order(tour), closed);
             });
}
