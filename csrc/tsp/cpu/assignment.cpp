#include "tsp/cpu/assignment.h"

#include <numeric>

#include "common/matrix_neighbours.h"
#include "common/packed_keys.h"
#include "common/vectorised.h"

namespace ptrnet::tsp {
namespace {

constexpr int kEntriesPerWork = 32;

// One step of Dijkstra's algorithm: relaxes every column through `row`, and returns the nearest
// unscanned column, or -1. A scanned column has an infinite offset. Ties go to an unassigned
// column, which ends the search early.
PTRNET_VECTORISED int64_t relax_row(const double* costs, double row_distance, int64_t row,
                                    int64_t size, const double* column_offsets,
                                    const int64_t* assigned_rows, double* __restrict distances,
                                    int64_t* __restrict predecessors) {
  double minimum = INFINITY;
#pragma omp simd reduction(min : minimum)
  for (int64_t j = 0; j < size; ++j) {
    const double distance = costs[j] + column_offsets[j] + row_distance;
    predecessors[j] = distance < distances[j] ? row : predecessors[j];
    distances[j] = min_value(distance, distances[j]);
    minimum = min_value(minimum, distances[j]);
  }
  int64_t chosen = INT64_MAX;
  for (int64_t j = 0; j < size; ++j) {
    const int64_t rank =
        distances[j] == minimum ? j + (assigned_rows[j] < 0 ? 0 : size) : INT64_MAX;
    chosen = chosen < rank ? chosen : rank;
  }
  return minimum < INFINITY ? chosen % size : -1;
}

// Shortest augmenting paths (Jonker and Volgenant, 1987). An open path has one extra dummy city,
// and a city with a fixed outgoing edge has no other outgoing arc.
class Assignment {
 public:
  Assignment(const Nodes& nodes, const Reduction& reduction)
      : nodes_(nodes),
        size_(nodes.size() / 2),
        row_duals_(reduction.rows),
        column_offsets_(reduction.columns),
        successors_(size_, -1),
        assigned_rows_(size_, -1),
        predecessors_(size_),
        costs_(size_),
        distances_(size_) {
    row_duals_.resize(size_);
    column_offsets_.resize(size_);
    for (double& column_offset : column_offsets_) column_offset = -column_offset;
    // The dummy city's arcs cost 0; these duals keep their reduced costs non-negative.
    if (!nodes.constraints.closed) {
      column_offsets_.back() = *std::max_element(row_duals_.begin(), row_duals_.end());
      row_duals_.back() = *std::min_element(column_offsets_.begin(), column_offsets_.end());
    }
  }

  // Returns whether every city has a successor.
  bool assign_successors(Budget& budget) {
    for (int row = 0; row < size_; ++row) {
      if (!augment_from(row, budget)) return false;
    }
    return true;
  }

  void set_penalties(Graph& graph) const {
    for (int city = 0; city < nodes_.metric.size; ++city) {
      graph.penalties[Nodes::get_departure_node(city)] = -row_duals_[city];
      graph.penalties[Nodes::get_arrival_node(city)] = column_offsets_[city];
    }
  }

  // Merges the smallest cycle into another by the cheapest exchange of two successors, until one
  // cycle remains.
  Order patch_cycles(Budget& budget) {
    Vector<Vector<int>> cycles;
    Vector<int> cycle_indices(size_, -1);
    for (int first = 0; first < size_; ++first) {
      if (cycle_indices[first] < 0) cycles.emplace_back();
      for (int city = first; cycle_indices[city] < 0; city = successors_[city]) {
        cycle_indices[city] = static_cast<int>(cycles.size()) - 1;
        cycles.back().push_back(city);
      }
    }
    const auto get_sort_size = [&](const auto& cycle) {
      return cycle.empty() ? SIZE_MAX : cycle.size();
    };
    for (size_t cycle_count = cycles.size(); cycle_count > 1; --cycle_count) {
      auto& smallest_cycle = *std::min_element(cycles.begin(), cycles.end(), [&](auto& a, auto& b) {
        return get_sort_size(a) < get_sort_size(b);
      });
      budget.add_work(smallest_cycle.size() * size_ / 4);
      if (budget.is_exhausted()) return {};
      const auto [a, b] = find_cheapest_exchange(smallest_cycle, cycle_indices);
      if (a < 0) return {};
      std::swap(successors_[a], successors_[b]);
      for (const int city : std::exchange(smallest_cycle, {})) {
        cycle_indices[city] = cycle_indices[b];
        cycles[cycle_indices[b]].push_back(city);
      }
    }
    return nodes_.follow_successors(successors_);
  }

 private:
  int get_fixed_successor(int city) const {
    const int node = nodes_.get_fixed_edges()[Nodes::get_departure_node(city)][1];
    return node < 0 ? -1 : Nodes::get_city(node);
  }

  double get_cost(int from, int to) const {
    return min_value(
        nodes_.get_distance(Nodes::get_departure_node(from), Nodes::get_arrival_node(to)),
        kForbiddenCost);
  }

  const double* load_cost_row(int row) {
    const int city_count = nodes_.metric.size;
    const int fixed_successor = get_fixed_successor(row);
    if (fixed_successor >= 0) {
      std::fill(costs_.begin(), costs_.end(), INFINITY);
      costs_[fixed_successor] = nodes_.get_distance(Nodes::get_departure_node(row),
                                                    Nodes::get_arrival_node(fixed_successor));
      return costs_.data();
    }
    costs_.back() = 0;
    if (row < city_count) std::copy_n(nodes_.metric.row(row), city_count, costs_.begin());
    if (row == city_count) std::fill(costs_.begin(), costs_.end(), 0);
    costs_[row] = INFINITY;
    return costs_.data();
  }

  bool augment_from(int first_row, Budget& budget) {
    struct ScannedColumn {
      int64_t column;
      double distance;
      double column_offset;
    };
    Vector<ScannedColumn> scanned_columns;
    std::fill(distances_.begin(), distances_.end(), INFINITY);
    int64_t row = first_row;
    int64_t column = -1;
    double path_distance = 0;
    while (row >= 0) {
      budget.add_work(size_ / kEntriesPerWork);
      column = budget.is_exhausted()
                   ? -1
                   : relax_row(load_cost_row(row), path_distance - row_duals_[row], row, size_,
                               column_offsets_.data(), assigned_rows_.data(), distances_.data(),
                               predecessors_.data());
      if (column < 0) break;
      path_distance = std::exchange(distances_[column], INFINITY);
      scanned_columns.push_back(
          {column, path_distance, std::exchange(column_offsets_[column], INFINITY)});
      row = assigned_rows_[column];
    }
    for (const ScannedColumn& scanned : scanned_columns) {
      const double dual_change = column < 0 ? 0 : path_distance - scanned.distance;
      column_offsets_[scanned.column] = scanned.column_offset + dual_change;
      if (assigned_rows_[scanned.column] >= 0)
        row_duals_[assigned_rows_[scanned.column]] += dual_change;
    }
    if (column < 0) return false;
    row_duals_[first_row] += path_distance;
    while (column >= 0) {
      assigned_rows_[column] = predecessors_[column];
      column = std::exchange(successors_[predecessors_[column]], column);
    }
    return true;
  }

  std::array<int, 2> find_cheapest_exchange(const Vector<int>& cycle,
                                            const Vector<int>& cycle_indices) const {
    std::array<int, 2> best = {-1, -1};
    double minimum = INFINITY;
    for (const int a : cycle) {
      const int after_a = successors_[a];
      for (int b = 0; b < size_ && get_fixed_successor(a) < 0; ++b) {
        if (cycle_indices[b] == cycle_indices[a] || get_fixed_successor(b) >= 0) continue;
        // Reduced costs are non-negative, so that of the first new arc is a lower bound.
        const int after_b = successors_[b];
        const double reduced_cost = get_cost(a, after_b) - row_duals_[a] + column_offsets_[after_b];
        if (reduced_cost >= minimum) continue;
        const double exchange_cost = get_cost(a, after_b) - get_cost(a, after_a) +
                                     get_cost(b, after_a) - get_cost(b, after_b);
        if (exchange_cost < minimum) {
          best = {a, b};
          minimum = exchange_cost;
        }
      }
    }
    return best;
  }

  const Nodes& nodes_;
  const int size_;
  // Invariant: cost - row_duals_[from] + column_offsets_[to] >= 0 for every arc.
  Vector<double> row_duals_;
  Vector<double> column_offsets_;
  Vector<int> successors_;
  Vector<int64_t> assigned_rows_;  // per column
  Vector<int64_t> predecessors_;   // per column: the row from which Dijkstra reached it
  Vector<double> costs_;
  Vector<double> distances_;
};

}  // namespace

Order solve_assignment_relaxation(const Nodes& nodes, Graph& graph, Budget& budget) {
  Assignment assignment(nodes, reduce_matrix(nodes.metric, Direction::kOutgoing, budget));
  const bool solved = assignment.assign_successors(budget);
  assignment.set_penalties(graph);
  return solved ? assignment.patch_cycles(budget) : Order();
}

}  // namespace ptrnet::tsp
