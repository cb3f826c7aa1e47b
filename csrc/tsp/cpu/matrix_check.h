#pragma once

#include <cstdint>

namespace ptrnet::tsp {

// The result of one pass over a matrix. The diagonal is ignored.
struct MatrixCheck {
  bool in_range;  // every entry is in [0, max_distance] or positive infinity
  bool symmetric;
};

MatrixCheck check_matrix(const double* matrix, int64_t size, double max_distance);

bool is_symmetric_within_rounding(const double* matrix, int64_t size);

}  // namespace ptrnet::tsp
