// Minimum-cost exact cover by branch and bound, with a limit on the columns of each group.
#pragma once

#include <cstdint>
#include <vector>

#include "common/budget.h"

namespace ptrnet::vrp {

struct Column {
  std::vector<int> rows;
  double cost;  // reduced, so that the columns of a good cover are all near 0
  int group;
  int id;
};

struct ColumnGroup {
  int max_count;
  double slack_cost;  // per column that the cover has fewer than `max_count`; at least 0
};

struct CoverLimits {
  double cost;  // the incumbent's
  int column_count;
  int64_t work;
  std::vector<ColumnGroup> groups;
};

// Returns the ids of the best cover found within `limits`, or nothing. Lowers `limits.cost` to the
// cost of that cover, and charges its work to both `limits.work` and `budget`.
std::vector<int> find_exact_cover(int row_count, std::vector<Column> columns, CoverLimits& limits,
                                  Budget& budget);

}  // namespace ptrnet::vrp
