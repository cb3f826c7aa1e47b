#include "vrp/search/set_partitioning.h"

#include "vrp/search/exact_cover.h"

namespace ptrnet::vrp {
namespace {

// A solution with more routes than the first value is recombined one region at a time.
constexpr int kMaxWholeRouteCount = 18;
constexpr int kRegionRouteCount = 14;

// The number of columns in the first exact cover search, and its growth factor.
constexpr double kFirstColumnCount = 200;
constexpr double kColumnCountGrowth = 1.6;

// Replaces the first `open_count` of `routes` if the pool has a cheaper cover of their clients.
void recombine_region(const Problem& problem, const RoutePool& pool, int open_count,
                      int64_t max_work, Budget& budget, std::vector<TypedRoute>& routes) {
  const std::vector<TypedRoute> incumbent = routes;
  CoverLimits limits{-1e-6 * problem.spacing, open_count + 2, max_work, {}};
  for (int index = 0; index < problem.type_count(); ++index) {
    limits.groups.push_back({problem.types[index].count, -pool.get_type_dual(index)});
    limits.cost += limits.groups[index].max_count * limits.groups[index].slack_cost;
  }
  for (size_t i = 0; i < incumbent.size(); ++i) {
    ColumnGroup& group = limits.groups[incumbent[i].type_index];
    limits.cost -= group.slack_cost;
    if (static_cast<int>(i) >= open_count) --group.max_count;
  }

  std::vector<int> rows(problem.node_count, -1);
  std::vector<Column> columns;
  std::vector<const TypedRoute*> column_routes;
  const auto add_column = [&](const TypedRoute& route, double reduced_cost) {
    const auto is_outside = [&](int node) { return rows[node] < 0; };
    if (std::any_of(route.clients.begin(), route.clients.end(), is_outside)) return;
    columns.push_back(
        {route.clients, reduced_cost, route.type_index, static_cast<int>(columns.size())});
    for (int& entry : columns.back().rows) entry = rows[entry];
    column_routes.push_back(&route);
  };
  int row_count = 0;
  for (int i = 0; i < open_count; ++i) {
    for (const int node : incumbent[i].clients) rows[node] = row_count++;
    add_column(incumbent[i], pool.compute_reduced_cost(incumbent[i]));
    limits.cost += columns.back().cost;
  }

  // A search among a few of the best routes is quick, and may tighten the bound for the next.
  auto entry = pool.entries().begin();
  const auto has_candidates = [&] {
    return entry != pool.entries().end() && entry->reduced_cost < limits.cost;
  };
  for (double column_count = kFirstColumnCount;
       has_candidates() && limits.work > 0 && !budget.is_exhausted();
       column_count *= kColumnCountGrowth) {
    for (; has_candidates() && columns.size() < column_count; ++entry) {
      add_column(entry->route, entry->reduced_cost);
      budget.add_work(1);
    }
    const std::vector<int> cover = find_exact_cover(row_count, columns, limits, budget);
    if (cover.empty()) continue;
    routes.assign(incumbent.begin() + open_count, incumbent.end());
    for (const int id : cover) routes.push_back(*column_routes[id]);
  }
}

}  // namespace

Routes recombine_routes(const Problem& problem, const RoutePool& pool, Routes routes,
                        int64_t max_work, Budget& budget, Random& random) {
  const int used_count =
      std::count_if(routes.begin(), routes.end(), [](const auto& route) { return !route.empty(); });
  const int region_count =
      used_count > kMaxWholeRouteCount ? 3 * used_count / kRegionRouteCount : 1;
  for (int region = 0; region < region_count && !budget.is_exhausted(); ++region) {
    const int centre = problem.clients[random.next_int(problem.clients.size())];
    std::vector<TypedRoute> sorted;
    for (const int vehicle : sort_routes_by_proximity(problem, routes, centre)) {
      sorted.push_back({std::move(routes[vehicle]), problem.type_indices[vehicle]});
    }
    const int count = static_cast<int>(sorted.size());
    recombine_region(problem, pool, count > kMaxWholeRouteCount ? kRegionRouteCount : count,
                     max_work / region_count, budget, sorted);
    routes = assign_vehicles(problem, std::move(sorted));
  }
  return routes;
}

}  // namespace ptrnet::vrp
