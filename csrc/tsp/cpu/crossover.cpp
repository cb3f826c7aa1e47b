#include "tsp/cpu/crossover.h"

namespace ptrnet::tsp {
namespace {

constexpr size_t kMaxComponentsForPairs = 32;
constexpr int kNodesPerWork = 8;

struct Component {
  Vector<int> nodes;
  Cost change = 0;  // in cost, from taking the donor's edges
};

Vector<Component> find_components(const Problem& problem, const Links& base, const Links& donor) {
  Vector<Component> components;
  Vector<char> seen(base.size());
  for (int first = 0; first < problem.size(); ++first) {
    if (seen[first]) continue;
    if (has_link(base, first, donor[first][0]) && has_link(base, first, donor[first][1])) continue;
    Component& component = components.emplace_back(Component{{first}});
    seen[first] = true;
    for (size_t i = 0; i < component.nodes.size(); ++i) {
      const int a = component.nodes[i];
      for (const int sign : {-1, 1}) {
        for (const int b : (sign < 0 ? base : donor)[a]) {
          if (has_link(sign < 0 ? donor : base, a, b)) continue;
          if (a < b) component.change += sign * problem.get_cost(a, b);
          if (!std::exchange(seen[b], true)) component.nodes.push_back(b);
        }
      }
    }
  }
  return components;
}

bool is_single_cycle(const Links& links) {
  size_t count = 0;
  int node = 0;
  int previous = links[0][1];
  do {
    ++count;
    previous = std::exchange(node, links[node][0] ^ links[node][1] ^ previous);
  } while (node != 0);
  return count == links.size();
}

// Calls try_apply(first, last), which returns whether it applied those items. Most ranges succeed
// whole; a range that fails is bisected.
template <class TryApply, class Item>
void apply_by_bisection(const TryApply& try_apply, Item* first, size_t count, Budget& budget) {
  if (count == 0 || try_apply(first, first + count) || count == 1 || budget.is_exhausted()) return;
  apply_by_bisection(try_apply, first, count / 2, budget);
  apply_by_bisection(try_apply, first + count / 2, count - count / 2, budget);
}

}  // namespace

Cost replay_changes(const Vector<Change>& changes, Links& tour, Budget& budget) {
  const auto is_applicable = [&](const Change::NodeChange& entry) {
    return has_link(tour, entry.node, entry.old_neighbours[0]) &&
           has_link(tour, entry.node, entry.old_neighbours[1]);
  };
  Cost total = 0;
  const auto try_apply = [&](const Change* first, const Change* last) {
    Vector<const Change*> applied;
    for (const Change* change = first; change < last; ++change) {
      if (!std::all_of(change->nodes.begin(), change->nodes.end(), is_applicable)) continue;
      for (const auto& entry : change->nodes) tour[entry.node] = entry.new_neighbours;
      applied.push_back(change);
    }
    budget.add_work(tour.size() / kNodesPerWork);
    const bool is_tour = is_single_cycle(tour);
    for (; !applied.empty(); applied.pop_back()) {
      if (is_tour) {
        total += applied.back()->cost;
      } else {
        for (const auto& entry : applied.back()->nodes) tour[entry.node] = entry.old_neighbours;
      }
    }
    return is_tour;
  };
  apply_by_bisection(try_apply, changes.data(), changes.size(), budget);
  return total;
}

Vector<int> extract_cycle(const Links& links) {
  Vector<int> nodes;
  nodes.reserve(links.size());
  append_linked_nodes(links, 0, nodes);
  return nodes;
}

Cost apply_partition_crossover(const Problem& problem, Links& base, Links donor, Budget& budget) {
  Vector<Component> components = find_components(problem, base, donor);
  Cost total = 0;

  // Applies the components if the result is a single cycle.
  const auto try_apply = [&](Component* const* first, Component* const* last) {
    const auto swap_edges = [&] {
      for (auto component = first; component < last; ++component) {
        for (const int node : (*component)->nodes) std::swap(base[node], donor[node]);
      }
    };
    swap_edges();
    budget.add_work(problem.size() / kNodesPerWork);
    if (!is_single_cycle(base)) {
      swap_edges();
      return false;
    }
    for (auto component = first; component < last; ++component)
      total += std::exchange(**component, {}).change;
    return true;
  };

  Vector<Component*> improving;
  for (Component& component : components) {
    if (component.change < 0) improving.push_back(&component);
  }
  apply_by_bisection(try_apply, improving.data(), improving.size(), budget);

  // A component that splits the tour may be feasible together with one that rejoins the subtours.
  for (Component* a : improving) {
    for (size_t i = 0; i < components.size() && components.size() <= kMaxComponentsForPairs; ++i) {
      Component* const pair[] = {a, &components[i]};
      if (a->change >= 0 || a == pair[1] || pair[1]->nodes.empty()) continue;
      if (a->change + pair[1]->change < 0 && !budget.is_exhausted()) try_apply(pair, pair + 2);
    }
  }
  return total;
}

}  // namespace ptrnet::tsp
