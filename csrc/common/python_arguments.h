// Conversions from Python arguments, shared by the TSP and VRP bindings.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include "common/budget.h"
#include "common/metric.h"

namespace ptrnet {

using DoubleArray = pybind11::array_t<double, pybind11::array::c_style>;
using IndexArray = pybind11::array_t<int64_t, pybind11::array::c_style>;

// Takes the result of `Instance.get_metric_arguments()`. A matrix is not copied, so `data` must
// outlive the result.
inline Metric make_metric(MetricType type, const DoubleArray& data) {
  return Metric::from_array(type, data.data(), static_cast<int>(data.shape(0)),
                            static_cast<int>(data.shape(1)));
}

// Wraps a Python callable that returns seconds, or None for the steady clock. `function` must
// outlive the result.
inline Clock make_clock(pybind11::handle function) {
  if (function.is_none()) return read_steady_clock;
  return [function] {
    const pybind11::gil_scoped_acquire gil;
    return function().cast<double>();
  };
}

// Wraps a Python callable for code that has released the GIL. Each call also runs pending signal
// handlers, so Ctrl-C raises from the poll. `function` must outlive the result.
inline Poll make_poll(pybind11::handle function) {
  return [function](double progress) {
    const pybind11::gil_scoped_acquire gil;
    function(progress);
  };
}

}  // namespace ptrnet
