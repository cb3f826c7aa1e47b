#include "common/nearest_nodes.h"

#include "common/kd_tree.h"
#include "common/matrix_neighbours.h"

namespace ptrnet {

Vector<int> find_nearest_nodes(const Metric& metric, const Vector<int>& nodes, int count,
                               Budget& budget) {
  Vector<Point> points(metric.has_matrix() ? 0 : nodes.size());
  for (size_t i = 0; i < points.size(); ++i) points[i] = metric.points[nodes[i]];
  Vector<int> lists = metric.has_matrix()
                          ? find_nearest_in_submatrix(metric, nodes, count, budget)
                          : find_nearest_points(points, metric.norm, count, false, budget);
  for (int& entry : lists) entry = entry < 0 ? -1 : nodes[entry];
  return lists;
}

}  // namespace ptrnet
