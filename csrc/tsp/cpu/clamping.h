// Matrices whose entries span many orders of magnitude. A few legs then make up a tour's length,
// penalties and step sizes are dominated by arcs that no good tour uses, and `CostScale` treats the
// legs that matter as outliers. The search works on a copy with a narrow range instead.
#pragma once

#include "tsp/cpu/neighbours.h"

namespace ptrnet::tsp {

// Returns whether a tour with these `legs` is dominated by its longest, and `graph` has edges of
// different magnitudes that are longer than the whole tour. A single big-M value does not qualify.
bool has_wide_range(const Metric& metric, const Graph& graph, const Vector<double>& legs);

// Returns min(distance, length) + length / size for each arc, stored in `storage`. Tours shorter
// than `length` keep their order, and remain shorter than all others.
Metric clamp_matrix(const Metric& metric, double length, Vector<double>& storage);

}  // namespace ptrnet::tsp
