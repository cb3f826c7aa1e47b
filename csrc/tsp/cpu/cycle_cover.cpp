#include "tsp/cpu/cycle_cover.h"

#include "common/random.h"
#include "tsp/cpu/nodes.h"

namespace ptrnet::tsp {
namespace {

constexpr int kMaxStepsFromCycle = 6;
constexpr double kSplitProbability = 0.1;
constexpr int kCitiesPerWork = 8;

// A successor for each city, the dummy city included, such that the arcs form disjoint cycles.
class CycleCover {
 public:
  CycleCover(const SparseGraph& graph, uint64_t seed, Budget& budget)
      : size_(static_cast<int>(graph.fixed_edges.size() / 2)),
        random_(seed),
        budget_(budget),
        arcs_(size_),
        next_(size_, -1),
        previous_(next_),
        reached_from_(next_) {
    for (size_t edge = 0; edge < graph.edges.size(); ++edge) {
      auto [from, to] = graph.edges[edge];
      if (!Nodes::is_departure(from)) std::swap(from, to);
      arcs_[Nodes::get_city(from)].push_back(Nodes::get_city(to));
      if (graph.is_preferred[edge]) set_successor(Nodes::get_city(from), Nodes::get_city(to));
    }
    for (int city = 0; city < size_; ++city) {
      const int fixed_node = graph.fixed_edges[Nodes::get_departure_node(city)][1];
      if (fixed_node >= 0) set_successor(city, Nodes::get_city(fixed_node));
    }
  }

  // Returns whether every city has a successor.
  bool complete_matching() {
    for (int city = 0; city < size_; ++city) {
      if (next_[city] < 0 && !augment_from(city, -1)) return false;
    }
    return true;
  }

  // Random walk over cycle covers that rarely accepts more cycles. Returns whether it reached one.
  bool join_cycles() {
    for (CycleSummary cycles = find_cycles(); cycles.count > 1;) {
      if (budget_.is_exhausted()) return false;
      changes_.clear();
      int city = cycles.sampled_city;
      for (int steps = random_.next_int(kMaxStepsFromCycle); steps > 0; --steps) {
        city = random_.next_bernoulli(0.5) ? previous_[city] : sample_successor(city);
      }
      if (force_arc(city, sample_successor(city))) {
        const CycleSummary new_cycles = find_cycles();
        if (new_cycles.count <= cycles.count || random_.next_bernoulli(kSplitProbability)) {
          cycles = new_cycles;
          continue;
        }
      }
      undo_changes();
    }
    return true;
  }

  const Vector<int>& get_successors() const { return next_; }

 private:
  struct CycleSummary {
    int count;
    int sampled_city;  // from a cycle sampled with probability proportional to 1 / length
  };

  CycleSummary find_cycles() {
    budget_.add_work(size_ / kCitiesPerWork);
    Vector<char> seen(size_);
    CycleSummary cycles{0, 0};
    double total_weight = 0;
    for (int first = 0; first < size_; ++first) {
      if (seen[first]) continue;
      int length = 0;
      for (int city = first; !std::exchange(seen[city], true); city = next_[city]) ++length;
      ++cycles.count;
      total_weight += 1.0 / length;
      if (!random_.next_bernoulli(1.0 / length / total_weight)) continue;
      cycles.sampled_city = first;
      for (int steps = random_.next_int(length); steps > 0; --steps)
        cycles.sampled_city = next_[cycles.sampled_city];
    }
    return cycles;
  }

  int sample_successor(int city) {
    const Vector<int>& arcs = arcs_[city];
    return arcs.empty() ? next_[city] : arcs[random_.next_int(static_cast<int>(arcs.size()))];
  }

  // Adds the arc (from, to), and finds a new successor for the previous predecessor of `to`.
  bool force_arc(int from, int to) {
    if (next_[from] == to) return false;
    const int displaced = previous_[to];
    previous_[set_successor(from, to)] = -1;
    changes_.push_back({displaced, to});
    return augment_from(displaced, to);
  }

  // Breadth-first search for the shortest augmenting path from `first` that avoids `excluded`.
  bool augment_from(int first, int excluded) {
    Vector<int> reached;
    int end = -1;
    const auto expand_city = [&](int city) {
      const int count = static_cast<int>(arcs_[city].size());
      const int offset = random_.next_int(count);
      budget_.add_work(1 + count / 2);
      for (int i = 0; i < count && end < 0; ++i) {
        const int to = arcs_[city][(i + offset) % count];
        if (to == excluded || reached_from_[to] >= 0) continue;
        reached_from_[to] = city;
        reached.push_back(to);
        if (previous_[to] < 0) end = to;
      }
    };
    expand_city(first);
    for (size_t i = 0; i < reached.size() && end < 0; ++i) expand_city(previous_[reached[i]]);
    for (int to = end, from = -1; end >= 0 && from != first;) {
      from = reached_from_[to];
      to = set_successor(from, to);
    }
    for (const int city : reached) reached_from_[city] = -1;
    return end >= 0;
  }

  // Returns the previous successor of `from`.
  int set_successor(int from, int to) {
    changes_.push_back({from, next_[from]});
    previous_[to] = from;
    return std::exchange(next_[from], to);
  }

  void undo_changes() {
    for (const auto [city, previous_successor] : changes_) {
      next_[city] = previous_successor;
      previous_[previous_successor] = city;
    }
  }

  const int size_;
  Random random_;
  Budget& budget_;
  Vector<Vector<int>> arcs_;
  Vector<int> next_;
  Vector<int> previous_;
  Vector<int> reached_from_;
  Vector<std::array<int, 2>> changes_;  // (city, previous successor)
};

}  // namespace

Vector<int> walk_cycle_covers(const SparseGraph& graph, uint64_t seed, Budget& budget) {
  CycleCover cover(graph, seed, budget);
  return cover.complete_matching() && cover.join_cycles() ? cover.get_successors() : Vector<int>();
}

}  // namespace ptrnet::tsp
