#include "common/matrix_neighbours.h"

#include "common/kd_tree.h"
#include "common/packed_keys.h"
#include "common/vectorised.h"

namespace ptrnet {
namespace {

// Reads the rows for a `Direction`, which must be requested in ascending order. Incoming distances
// are transposed `kBlockColumns` at a time, to use whole cache lines.
class RowReader {
 public:
  RowReader(const Metric& metric, Direction direction)
      : metric_(metric),
        direction_(direction),
        stride_((metric.size + 7) / 8 * 8 | 8),
        block_(direction == Direction::kOutgoing ? 0 : kBlockColumns * stride_) {}

  const double* read_row(int node) {
    if (direction_ == Direction::kOutgoing) return metric_.row(node);
    if (node % kBlockColumns == 0) gather_columns(node);
    double* column = &block_[node % kBlockColumns * stride_];
    if (direction_ == Direction::kSymmetrised)
      average_with_row(column, metric_.row(node), metric_.size);
    return column;
  }

 private:
  static constexpr int kBlockColumns = 16;
  static constexpr int kPrefetchRows = 16;

  void gather_columns(int first) {
    const int size = metric_.size;
    const int width = std::min(kBlockColumns, size - first);
    for (int i = 0; i < size; ++i) {
      const double* prefetch_address = metric_.row(std::min(i + kPrefetchRows, size - 1)) + first;
      for (const int j : {0, width / 2, width - 1}) __builtin_prefetch(prefetch_address + j);
      for (int j = 0; j < width; ++j) block_[j * stride_ + i] = metric_.row(i)[first + j];
    }
  }

  PTRNET_VECTORISED static void average_with_row(double* column, const double* row, int size) {
    for (int i = 0; i < size; ++i) column[i] = (column[i] + row[i]) / 2;
  }

  const Metric& metric_;
  Direction direction_;
  int stride_;  // an odd number of cache lines, so that the columns do not evict each other
  Vector<double> block_;
};

// Column j is in class j % kClassCount. A vector loop keeps the minimum of each class.
constexpr int kClassCount = 32;

int pad_size(int size) { return (size + kClassCount - 1) / kClassCount * kClassCount; }

PTRNET_INLINE void compute_class_minima(const double* __restrict values, int size,
                                        double* __restrict minima) {
  for (int i = 0; i < kClassCount; ++i) minima[i] = INFINITY;
  for (int first = 0; first < size; first += kClassCount) {
#pragma omp simd
    for (int i = 0; i < kClassCount; ++i) minima[i] = min_value(minima[i], values[first + i]);
  }
}

// `values` must be padded with infinity to a multiple of `kClassCount`.
PTRNET_INLINE double find_minimum(const double* values, int size) {
  double minima[kClassCount];
  compute_class_minima(values, size, minima);
  for (int half = kClassCount / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) minima[i] = min_value(minima[i], minima[i + half]);
  }
  return minima[0];
}

// Returns the minimum of `row`, and updates the two smallest reduced values of each column.
PTRNET_VECTORISED double reduce_row(const double* row, int size, int node, double* __restrict copy,
                                    double* __restrict columns, double* __restrict second_minima) {
  for (int i = 0; i < size; ++i) copy[i] = row[i];
  copy[node] = INFINITY;
  const double smallest = find_minimum(copy, size);
  if (smallest == INFINITY) return 0;
  for (int i = 0; i < size; ++i) {
    second_minima[i] = min_value(second_minima[i], max_value(columns[i], copy[i] - smallest));
    columns[i] = min_value(columns[i], copy[i] - smallest);
  }
  return smallest;
}

// Packs each penalised distance with its column's cyclic offset from `node`. Packing the column
// index instead would break all ties in favour of the first few nodes.
PTRNET_VECTORISED void pack_row_keys(const double* row, const double* penalties, int64_t size,
                                     int64_t node, double* __restrict keys, double* minima) {
  const double node_penalty = penalties[node];
  for (int64_t i = 0; i < size; ++i) {
    keys[i] = pack_index(min_value(row[i] + node_penalty + penalties[i], kForbiddenCost),
                         i - node + (i < node ? size : 0));
  }
  keys[node] = INFINITY;
  compute_class_minima(keys, size, minima);
}

// Sets keys[i] to infinity where other[i] + margin < row[i].
PTRNET_VECTORISED void discard_dominated_keys(const double* row, const double* other, double margin,
                                              int size, double* __restrict keys) {
  for (int i = 0; i < size; ++i) keys[i] = other[i] + margin < row[i] ? INFINITY : keys[i];
}

PTRNET_VECTORISED double find_minimum_above(double lower_bound, int size, double* keys) {
  for (int i = 0; i < size; ++i) keys[i] = keys[i] > lower_bound ? keys[i] : INFINITY;
  return find_minimum(keys, size);
}

// Writes the `count` smallest of the first `class_count` entries of `minima` in ascending order.
// Finite keys are distinct, so each one's rank is the number of smaller keys.
PTRNET_VECTORISED void select_smallest_minima(const double* __restrict minima, int class_count,
                                              int count, double* __restrict smallest) {
  int64_t ranks[kClassCount] = {};
  for (int j = 0; j < class_count; ++j) {
#pragma omp simd
    for (int i = 0; i < kClassCount; ++i) ranks[i] += minima[j] < minima[i];
  }
  double sorted[kClassCount + 1];
  std::fill_n(sorted, std::min(count, kClassCount), INFINITY);
  for (int i = 0; i < class_count; ++i) sorted[ranks[i]] = minima[i];
  for (int rank = 0; rank < count; ++rank)
    smallest[rank] = rank < kClassCount ? sorted[rank] : INFINITY;
}

// Fills `smallest` with the smallest `keys`, scanning only the classes whose minimum is among them.
void find_smallest(const double* keys, int size, const double* minima, Vector<double>& smallest) {
  const int count = static_cast<int>(smallest.size());
  select_smallest_minima(minima, std::min(size, kClassCount), count, smallest.data());
  if (size <= kClassCount) return;
  int classes[kClassCount + 1];
  int class_count = 0;
  for (int i = 0; i < kClassCount; ++i) {
    classes[class_count] = i;
    class_count += minima[i] < smallest.back();
  }
  for (int k = 0; k < class_count; ++k) {
    for (int i = classes[k]; i < size; i += kClassCount) {
      if ((keys[i] < smallest.back()) & (keys[i] != minima[classes[k]])) {
        insert_into_smallest(smallest.data(), count, keys[i]);
      }
    }
  }
}

// Returns the column of a key from `pack_row_keys`, or -1 if the arc is missing.
int unpack_column(double key, int node, int size) {
  const int column = node + unpack_index(key);
  return key < kForbiddenCost / 2 ? column - (column < size ? 0 : size) : -1;
}

}  // namespace

Reduction reduce_matrix(const Metric& metric, Direction direction, Budget& budget) {
  const int size = metric.size;
  Reduction reduction{Vector<double>(size), Vector<double>(size, INFINITY)};
  Vector<double>& second_minima = reduction.second_columns = reduction.columns;
  Vector<double> copy(pad_size(size), INFINITY);
  RowReader reader(metric, direction);
  for (int node = 0; node < size; ++node) {
    if (node % 64 == 63) budget.poll_remaining_seconds();  // allows cancellation
    reduction.rows[node] = reduce_row(reader.read_row(node), size, node, copy.data(),
                                      reduction.columns.data(), second_minima.data());
  }
  std::replace(reduction.columns.begin(), reduction.columns.end(), double{INFINITY}, 0.0);
  for (int i = 0; i < size; ++i)
    second_minima[i] = second_minima[i] < INFINITY ? second_minima[i] : reduction.columns[i];
  return reduction;
}

Vector<int> find_nearest_in_matrix(const Metric& metric, Direction direction,
                                   const Vector<double>& penalties, int count, bool with_quadrants,
                                   Budget& budget) {
  const int size = metric.size;
  const int width = count + with_quadrants * kQuadrantCount;
  Vector<int> lists(size_t{1} * size * width, -1);
  Vector<double> keys(pad_size(size), INFINITY);
  Vector<double> smallest(count);
  RowReader reader(metric, direction);
  for (int node = 0; node < size; ++node) {
    if (node % 64 == 63) budget.poll_remaining_seconds();  // allows cancellation
    int* list = &lists[size_t{1} * node * width];
    int listed_count = 0;
    const auto add_neighbour = [&](double key) {
      if (const int other = unpack_column(key, node, size); other >= 0)
        list[listed_count++] = other;
    };
    double minima[kClassCount];
    pack_row_keys(reader.read_row(node), penalties.data(), size, node, keys.data(), minima);
    find_smallest(keys.data(), size, minima, smallest);
    for (const double key : smallest) add_neighbour(key);
    if (listed_count < count) continue;

    // Nodes that tie with the last nearest neighbour are not quadrant neighbours.
    const auto get_tie_upper_bound = [](double key) {
      return pack_index(key, key < 0 ? 0 : kPackedIndexMask);
    };
    double lower_bound = get_tie_upper_bound(smallest.back());
    for (int i = 0; i < listed_count && listed_count < width; ++i) {
      const int other = list[i];
      const double skew = (metric(other, node) - metric(node, other)) / 2;
      discard_dominated_keys(metric.row(node), metric.row(other),
                             penalties[other] - penalties[node] - skew, size, keys.data());
      if (i + 1 < listed_count) continue;
      lower_bound = find_minimum_above(lower_bound, size, keys.data());
      add_neighbour(lower_bound);
    }
  }
  return lists;
}

Vector<int> find_nearest_in_submatrix(const Metric& metric, const Vector<int>& nodes, int count,
                                      Budget& budget) {
  const int size = static_cast<int>(nodes.size());
  Vector<int> lists;
  lists.reserve(nodes.size() * count);
  Vector<double> row(size);
  Vector<double> zero_penalties(size);
  Vector<double> keys(pad_size(size), INFINITY);
  Vector<double> smallest(count);
  for (int i = 0; i < size; ++i) {
    if (i % 64 == 63) budget.poll_remaining_seconds();  // allows cancellation
    const double* full_row = metric.row(nodes[i]);
    for (int j = 0; j < size; ++j) row[j] = full_row[nodes[j]];
    double minima[kClassCount];
    pack_row_keys(row.data(), zero_penalties.data(), size, i, keys.data(), minima);
    find_smallest(keys.data(), size, minima, smallest);
    for (const double key : smallest) lists.push_back(unpack_column(key, i, size));
  }
  return lists;
}

}  // namespace ptrnet
