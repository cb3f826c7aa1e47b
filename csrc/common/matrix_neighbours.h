// Nearest-neighbour lists from a distance matrix, computed in vectorised passes over its rows.
#pragma once

#include "common/budget.h"
#include "common/metric.h"

namespace ptrnet {

// Which distances form the row of a node: outgoing, incoming, or the mean of the two.
enum class Direction { kOutgoing, kIncoming, kSymmetrised };

// Returns the approximate seconds for one pass over a matrix that does not fit in the caches.
inline double estimate_pass_seconds(const Metric& metric) {
  return 0.3e-9 * metric.size * metric.size;
}

// Row and column reduction, as in the assignment problem. Entries are 0 for a node with no arc.
struct Reduction {
  Vector<double> rows;                 // the minimum of each row
  Vector<double> columns;              // the minimum of each column, after subtracting `rows`
  Vector<double> second_columns = {};  // the second minimum, or the first if it is the only arc
};

Reduction reduce_matrix(const Metric& metric, Direction direction, Budget& budget);

// Like `find_nearest_points`, with `penalties[j]` added to column j. A matrix has no quadrants, so
// each quadrant neighbour is instead the nearest node to which no listed neighbour is closer.
Vector<int> find_nearest_in_matrix(const Metric& metric, Direction direction,
                                   const Vector<double>& penalties, int count, bool with_quadrants,
                                   Budget& budget);

// The same without penalties or quadrant neighbours, in the submatrix of `nodes`. The entries are
// indices into `nodes`.
Vector<int> find_nearest_in_submatrix(const Metric& metric, const Vector<int>& nodes, int count,
                                      Budget& budget);

}  // namespace ptrnet
