// The points of one leaf query the tree together, one per SIMD lane, and maintain their neighbour
// lists with min and max operations only. The only branches are those that prune the tree.
#include "common/kd_tree.h"

#include <numeric>

#include "common/packed_keys.h"
#include "common/vectorised.h"

namespace ptrnet {
namespace {

constexpr int kLanes = 8;

struct Box {
  Point low;
  Point high;
};

// The last leaf is padded with copies of a point, whose index is -1.
struct Leaf {
  double x[kLanes];
  double y[kLanes];
  double z[kLanes];
  int64_t indices[kLanes];
};

// The children of node i are 2i + 1 and 2i + 2.
struct Node {
  Box box;
  int leaf;  // index into the leaves, or -1 for an inner node
  int axis;  // of the split
};

// Moves the `count` smallest of distinct keys to the front: quickselect without branches.
void select_smallest(double* keys, int size, int count) {
  for (int round = 0; 0 < count && count < size; ++round) {
    if (round > 40) return std::nth_element(keys, keys + count, keys + size);
    const double a = keys[size / 4];
    const double b = keys[size / 2];
    const double c = keys[size - 1 - size / 4];
    const double pivot =
        size == 2 ? max_value(a, b) : max_value(min_value(a, b), min_value(max_value(a, b), c));
    int less_count = 0;
    for (int i = 0; i < size; ++i) {
      const double key = keys[i];
      keys[i] = keys[less_count];
      keys[less_count] = key;
      less_count += key < pivot;
    }
    if (less_count >= count) {
      size = less_count;
    } else {
      keys += less_count;
      size -= less_count;
      count -= less_count;
    }
  }
}

struct Tree {
  explicit Tree(const Vector<Point>& points)
      : points(points), order(points.size()), keys(points.size()) {
    std::iota(order.begin(), order.end(), 0);
    const int leaf_count = (static_cast<int>(points.size()) + kLanes - 1) / kLanes;
    int width = 1;
    while (width < leaf_count) width *= 2;
    nodes.resize(2 * width - 1);
    node_of_leaf.resize(leaf_count);
    build_subtree(0, 0, leaf_count);
  }

  void build_subtree(int node, int first_leaf, int end_leaf) {
    const int begin = first_leaf * kLanes;
    const int end = std::min<int>(end_leaf * kLanes, order.size());
    Box box{points[order[begin]], points[order[begin]]};
    for (int i = begin + 1; i < end; ++i) {
      for (int axis = 0; axis < 3; ++axis) {
        box.low[axis] = min_value(box.low[axis], points[order[i]][axis]);
        box.high[axis] = max_value(box.high[axis], points[order[i]][axis]);
      }
    }
    if (end_leaf - first_leaf == 1) {
      nodes[node] = {box, first_leaf, 0};
      node_of_leaf[first_leaf] = node;
      return;
    }
    int widest = 0;
    for (int axis = 1; axis < 3; ++axis) {
      if (box.high[axis] - box.low[axis] > box.high[widest] - box.low[widest]) widest = axis;
    }
    nodes[node] = {box, -1, widest};
    for (int i = begin; i < end; ++i) {
      keys[i] = pack_index(points[order[i]][widest] - box.low[widest], order[i]);
    }
    const int middle = (first_leaf + end_leaf) / 2;
    select_smallest(&keys[begin], end - begin, middle * kLanes - begin);
    for (int i = begin; i < end; ++i) order[i] = unpack_index(keys[i]);
    build_subtree(2 * node + 1, first_leaf, middle);
    build_subtree(2 * node + 2, middle, end_leaf);
  }

  const Vector<Point>& points;
  Vector<int> order;
  Vector<int> node_of_leaf;
  Vector<double> keys;
  Vector<Node> nodes;
};

// Returns a key that increases with the norm of (x, y, z) and needs no square root.
template <Norm kNorm>
PTRNET_INLINE double compute_norm_key(double x, double y, double z) {
  if (kNorm == Norm::kL2) return x * x + y * y + z * z;
  if (kNorm == Norm::kL1) return std::abs(x) + std::abs(y) + std::abs(z);
  return max_value(max_value(std::abs(x), std::abs(y)), std::abs(z));
}

// The best neighbours so far of the points of one leaf, as norm keys with packed indices. Quadrants
// are in the xy plane, and each includes one half-axis.
struct NeighbourKeys {
  double (*nearest)[kLanes];
  int count;
  double quadrants[kQuadrantCount][kLanes];
};

// Returns whether `box` could contain a nearer neighbour for any lane. The loop has no conditional
// loads, which would prevent vectorisation.
template <Norm kNorm>
PTRNET_INLINE bool may_contain_neighbour(const Leaf& query, const NeighbourKeys& neighbours,
                                         const Box& box) {
  const double* max_keys = neighbours.nearest[neighbours.count - 1];
  const Point low = box.low;
  const Point high = box.high;
  const auto compute_offset = [](double value, double low, double high) {
    return value - min_value(max_value(value, low), high);
  };
  int64_t has_candidate = 0;
#pragma omp simd reduction(| : has_candidate)
  for (int lane = 0; lane < kLanes; ++lane) {
    const double x = query.x[lane];
    const double y = query.y[lane];
    const double z = query.z[lane];
    const double box_key = compute_norm_key<kNorm>(compute_offset(x, low[0], high[0]),
                                                   compute_offset(y, low[1], high[1]),
                                                   compute_offset(z, low[2], high[2]));
    const double q0 = neighbours.quadrants[0][lane];
    const double q1 = neighbours.quadrants[1][lane];
    const double q2 = neighbours.quadrants[2][lane];
    const double q3 = neighbours.quadrants[3][lane];
    double limit = max_keys[lane];
    limit = max_value(limit, (high[0] > x) & (high[1] >= y) ? q0 : 0);
    limit = max_value(limit, (low[0] <= x) & (high[1] > y) ? q1 : 0);
    limit = max_value(limit, (low[0] < x) & (low[1] <= y) ? q2 : 0);
    limit = max_value(limit, (high[0] >= x) & (low[1] < y) ? q3 : 0);
    // Packing the largest index prunes boxes that only tie with `limit`.
    has_candidate |= pack_index(box_key, kPackedIndexMask) < limit ? 1 : 0;
  }
  return has_candidate;
}

template <Norm kNorm>
PTRNET_INLINE void scan_leaf(const Leaf& __restrict query, const Leaf& __restrict other,
                             NeighbourKeys& __restrict neighbours) {
  double keys[kLanes][kLanes];
  for (int i = 0; i < kLanes; ++i) {
    const int64_t index = other.indices[i];
    if (index < 0) {
      std::fill_n(keys[i], kLanes, INFINITY);
      continue;
    }
#pragma omp simd
    for (int lane = 0; lane < kLanes; ++lane) {
      const double x = other.x[i] - query.x[lane];
      const double y = other.y[i] - query.y[lane];
      const double key =
          pack_index(compute_norm_key<kNorm>(x, y, other.z[i] - query.z[lane]), index);
      keys[i][lane] = index == query.indices[lane] ? INFINITY : key;
      auto& best = neighbours.quadrants;
      best[0][lane] = min_value(best[0][lane], (x > 0) & (y >= 0) ? key : INFINITY);
      best[1][lane] = min_value(best[1][lane], (x <= 0) & (y > 0) ? key : INFINITY);
      best[2][lane] = min_value(best[2][lane], (x < 0) & (y <= 0) ? key : INFINITY);
      best[3][lane] = min_value(best[3][lane], (x >= 0) & (y < 0) ? key : INFINITY);
    }
  }
  // Each rank keeps the smallest key and passes the others down.
  for (int rank = 0; rank < neighbours.count; ++rank) {
    double* __restrict ranked_keys = neighbours.nearest[rank];
#pragma omp simd
    for (int lane = 0; lane < kLanes; ++lane) {
      double smallest = ranked_keys[lane];
#pragma GCC unroll 8
      for (int i = 0; i < kLanes; ++i) {
        const double key = keys[i][lane];
        keys[i][lane] = max_value(smallest, key);
        smallest = min_value(smallest, key);
      }
      ranked_keys[lane] = smallest;
    }
  }
}

// Visits subtrees in this order: the leaf `query_node`, its sibling, its parent's sibling and so
// on.
template <Norm kNorm>
PTRNET_INLINE void search_tree(const Node* nodes, const Leaf* leaves, int query_node,
                               NeighbourKeys& neighbours) {
  const Leaf& query = leaves[nodes[query_node].leaf];
  const Box& query_box = nodes[query_node].box;
  int stack[64];
  int depth = 0;
  stack[depth++] = query_node;
  for (int ancestor = query_node; depth > 0 || ancestor > 0;) {
    if (depth == 0) {
      stack[depth++] = ancestor % 2 ? ancestor + 1 : ancestor - 1;
      ancestor = (ancestor - 1) / 2;
    }
    const int index = stack[--depth];
    const Node& node = nodes[index];
    if (!may_contain_neighbour<kNorm>(query, neighbours, node.box)) continue;
    if (node.leaf >= 0) {
      scan_leaf<kNorm>(query, leaves[node.leaf], neighbours);
      continue;
    }
    const bool high_first = query_box.low[node.axis] + query_box.high[node.axis] >
                            2 * nodes[2 * index + 1].box.high[node.axis];
    stack[depth++] = 2 * index + 2 - high_first;
    stack[depth++] = 2 * index + 1 + high_first;
  }
}

PTRNET_VECTORISED void search_neighbours(const Node* nodes, const Leaf* leaves, int query_node,
                                         Norm norm, NeighbourKeys& neighbours) {
  if (norm == Norm::kL2) search_tree<Norm::kL2>(nodes, leaves, query_node, neighbours);
  if (norm == Norm::kL1) search_tree<Norm::kL1>(nodes, leaves, query_node, neighbours);
  if (norm == Norm::kLInf) search_tree<Norm::kLInf>(nodes, leaves, query_node, neighbours);
}

// Swaps z with the axis of smallest extent, so that the quadrants lie in the plane of the points.
void move_flattest_axis_to_z(Tree& tree, Vector<Leaf>& leaves) {
  const Box root_box = tree.nodes[0].box;
  int flattest = 2;
  for (const int axis : {0, 1}) {
    if (root_box.high[axis] - root_box.low[axis] < root_box.high[flattest] - root_box.low[flattest])
      flattest = axis;
  }
  if (flattest == 2) return;
  for (Leaf& leaf : leaves) std::swap(flattest == 0 ? leaf.x : leaf.y, leaf.z);
  for (Node& node : tree.nodes) {
    std::swap(node.box.low[flattest], node.box.low[2]);
    std::swap(node.box.high[flattest], node.box.high[2]);
    node.axis = node.axis == 2 ? flattest : node.axis == flattest ? 2 : node.axis;
  }
}

}  // namespace

Vector<int> compute_spatial_order(const Vector<Point>& points) { return Tree(points).order; }

Vector<int> find_nearest_points(const Vector<Point>& points, Norm norm, int count,
                                bool with_quadrants, Budget& budget) {
  const int size = static_cast<int>(points.size());
  const int width = count + with_quadrants * kQuadrantCount;
  if (size == 0 || count == 0) return {};
  Tree tree(points);
  Vector<Leaf> leaves(tree.node_of_leaf.size());
  for (int i = 0; i < static_cast<int>(leaves.size()) * kLanes; ++i) {
    const int index = tree.order[std::min(i, size - 1)];
    const int lane = i % kLanes;
    Leaf& leaf = leaves[i / kLanes];
    leaf.x[lane] = points[index][0];
    leaf.y[lane] = points[index][1];
    leaf.z[lane] = points[index][2];
    leaf.indices[lane] = i < size ? index : -1;
  }
  move_flattest_axis_to_z(tree, leaves);

  Vector<int> lists(size_t{1} * size * width);
  Vector<double> nearest(count * kLanes);
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (i % 256 == 255) budget.poll_remaining_seconds();  // allows cancellation
    NeighbourKeys neighbours{reinterpret_cast<double (*)[kLanes]>(nearest.data()), count, {}};
    std::fill(nearest.begin(), nearest.end(), INFINITY);
    for (auto& quadrant : neighbours.quadrants)
      std::fill_n(quadrant, kLanes, with_quadrants ? INFINITY : 0);
    search_neighbours(tree.nodes.data(), leaves.data(), tree.node_of_leaf[i], norm, neighbours);

    for (int lane = 0; lane < kLanes && leaves[i].indices[lane] >= 0; ++lane) {
      int* list = &lists[leaves[i].indices[lane] * width];
      for (int rank = 0; rank < count; ++rank) {
        const double key = neighbours.nearest[rank][lane];
        list[rank] = unpack_index(key) | -(key == INFINITY);
      }
      for (int q = 0; q < width - count; ++q) {
        const double key = neighbours.quadrants[q][lane];
        list[count + q] =
            unpack_index(key) | -((key == INFINITY) | (key <= neighbours.nearest[count - 1][lane]));
      }
    }
  }
  return lists;
}

}  // namespace ptrnet
