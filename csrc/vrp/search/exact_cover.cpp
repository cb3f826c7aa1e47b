// Sets of columns are bitsets, ordered by cost per row. A row costs at least the cost per row of
// the first column that can still cover it, and the sum over the uncovered rows is the lower bound.
#include "vrp/search/exact_cover.h"

#include "common/random.h"

namespace ptrnet::vrp {
namespace {

constexpr size_t kTranspositionTableSize = 4096;

class CoverSearch {
 public:
  CoverSearch(int row_count, const std::vector<Column>& columns, CoverLimits& limits,
              Budget& budget)
      : row_count_(row_count),
        columns_(columns),
        word_count_((static_cast<int>(columns.size()) + 63) / 64),
        limits_(limits),
        budget_(budget),
        row_columns_(row_count * word_count_),
        levels_(limits.column_count + 1,
                {Bitset(word_count_, ~uint64_t{0}), {}, std::vector<int>(row_count)}),
        groups_(limits.groups),
        hashes_(columns.size()),
        transpositions_(kTranspositionTableSize, {0, INFINITY}) {
    for (size_t i = 0; i < columns.size(); ++i) {
      costs_per_row_.push_back(columns[i].cost / columns[i].rows.size());
      if (groups_.size() > 1) hashes_[i] = Random(row_count + columns[i].group).next_bits();
      for (const int row : columns[i].rows) {
        row_columns_[row * word_count_ + i / 64] |= uint64_t{1} << i % 64;
        hashes_[i] += Random(row).next_bits();
      }
    }
    add_work(100 + 6 * columns.size());
  }

  std::vector<int> find_cover() {
    Level& root = levels_[0];
    double bound = 0;
    for (int row = 0; row < row_count_; ++row) {
      root.uncovered_rows.push_back(row);
      root.first_columns[row] = find_first_column(root, row, 0);
      if (root.first_columns[row] < 0) return {};
      bound += costs_per_row_[root.first_columns[row]];
    }
    branch_on_row(0, bound, 0);
    return best_ids_;
  }

 private:
  using Bitset = std::vector<uint64_t>;

  struct Level {
    Bitset usable_columns;  // disjoint from all chosen columns
    std::vector<int> uncovered_rows;
    std::vector<int> first_columns;  // the first usable column of each uncovered row
  };

  struct Transposition {
    uint64_t hash;  // of the covered rows and the groups used
    double cost;
  };

  void add_work(int64_t work) {
    limits_.work -= work;
    budget_.add_work(work);
  }

  int find_first_column(const Level& level, int row, int first_word) const {
    for (int word = first_word; word < word_count_; ++word) {
      const uint64_t bits = level.usable_columns[word] & row_columns_[row * word_count_ + word];
      if (bits) return 64 * word + __builtin_ctzll(bits);
    }
    return -1;
  }

  // Tries each column of the uncovered row with the highest bound.
  void branch_on_row(double cost, double bound, uint64_t hash) {
    const Level& level = levels_[chosen_ids_.size()];
    if (level.uncovered_rows.empty()) {
      for (const ColumnGroup& group : groups_) cost += group.max_count * group.slack_cost;
      if (cost >= limits_.cost) return;
      limits_.cost = cost;
      best_ids_ = chosen_ids_;
      return;
    }
    if (chosen_ids_.size() + 1 == levels_.size()) return;
    const int row = *std::max_element(
        level.uncovered_rows.begin(), level.uncovered_rows.end(),
        [&](int a, int b) { return level.first_columns[a] < level.first_columns[b]; });
    add_work(3 + level.uncovered_rows.size() / 20);
    for (int word = level.first_columns[row] / 64; word < word_count_; ++word) {
      uint64_t bits = level.usable_columns[word] & row_columns_[row * word_count_ + word];
      for (; bits && limits_.work > 0 && !budget_.is_exhausted(); bits &= bits - 1) {
        try_column(64 * word + __builtin_ctzll(bits), cost, bound, hash);
      }
    }
  }

  void try_column(int index, double cost, double bound, uint64_t hash) {
    const Column& column = columns_[index];
    const Level& level = levels_[chosen_ids_.size()];
    --limits_.work;  // `Budget::is_exhausted` has charged this unit to the budget
    cost += column.cost;
    hash += hashes_[index];
    for (const int row : column.rows) bound -= costs_per_row_[level.first_columns[row]];
    if (cost + bound >= limits_.cost || groups_[column.group].max_count == 0) return;
    Transposition& known = transpositions_[hash % kTranspositionTableSize];
    if (known.hash == hash && known.cost <= cost) return;
    known = {hash, cost};

    Level& next = levels_[chosen_ids_.size() + 1];
    next.usable_columns = level.usable_columns;
    for (const int row : column.rows) {
      const uint64_t* overlapping = &row_columns_[row * word_count_];
      uint64_t* usable = next.usable_columns.data();
      for (int word = 0, end = word_count_; word < end; ++word) usable[word] &= ~overlapping[word];
    }
    add_work(3 + (word_count_ * column.rows.size() + 8 * level.uncovered_rows.size()) / 100);
    next.uncovered_rows.clear();
    for (const int row : level.uncovered_rows) {
      if (row_columns_[row * word_count_ + index / 64] >> index % 64 & 1) continue;
      const int first = find_first_column(next, row, level.first_columns[row] / 64);
      if (first < 0) return;
      next.first_columns[row] = first;
      bound += costs_per_row_[first] - costs_per_row_[level.first_columns[row]];
      if (cost + bound >= limits_.cost) return;
      next.uncovered_rows.push_back(row);
    }
    chosen_ids_.push_back(column.id);
    --groups_[column.group].max_count;
    branch_on_row(cost, bound, hash);
    ++groups_[column.group].max_count;
    chosen_ids_.pop_back();
  }

  const int row_count_;
  const std::vector<Column>& columns_;
  const int word_count_;
  CoverLimits& limits_;
  Budget& budget_;
  Bitset row_columns_;  // [row_count, word_count]: the columns that contain each row
  std::vector<Level> levels_;
  std::vector<ColumnGroup> groups_;  // with the counts that remain
  std::vector<double> costs_per_row_;
  std::vector<uint64_t> hashes_;
  std::vector<Transposition> transpositions_;
  std::vector<int> chosen_ids_;
  std::vector<int> best_ids_;
};

}  // namespace

std::vector<int> find_exact_cover(int row_count, std::vector<Column> columns, CoverLimits& limits,
                                  Budget& budget) {
  std::stable_sort(columns.begin(), columns.end(), [](const Column& a, const Column& b) {
    return a.cost * b.rows.size() < b.cost * a.rows.size();
  });
  return CoverSearch(row_count, columns, limits, budget).find_cover();
}

}  // namespace ptrnet::vrp
