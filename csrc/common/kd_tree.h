// Nearest-neighbour lists for all points, from a balanced k-d tree.
#pragma once

#include "common/budget.h"
#include "common/metric.h"

namespace ptrnet {

// The maximum number of quadrant neighbours per point.
constexpr int kQuadrantCount = 4;

// Returns the point indices in leaf order, which preserves spatial locality.
Vector<int> compute_spatial_order(const Vector<Point>& points);

// Returns a row per point: its `count` nearest points in ascending distance and then, if
// `with_quadrants`, the nearest point in each quadrant that contains none of those. Absent entries
// are -1.
Vector<int> find_nearest_points(const Vector<Point>& points, Norm norm, int count,
                                bool with_quadrants, Budget& budget);

}  // namespace ptrnet
