#include "vrp/construction/savings.h"

#include <tuple>
#include <utility>

#include "vrp/construction/terminal_trips.h"

namespace ptrnet::vrp {
namespace {

constexpr int kEndNeighbourCount = 8;
constexpr double kSecondsPerClient = 2e-6;  // with less time left, fewer links are used
constexpr int kBisectionCount = 8;
constexpr double kWaitWeight = 0.3;  // the cost of a link's unavoidable wait

// Above this many clients, savings differ in more bits than the radix sort reads.
constexpr size_t kMaxRadixSortedSize = 2000;
constexpr int kLowestRadixSortedBit = 40;

void finish_radix_sort(std::vector<uint64_t>& keys) {
  for (auto first = keys.begin(); first != keys.end();) {
    const auto last = std::find_if(
        first, keys.end(), [&](uint64_t key) { return (key ^ *first) >> kLowestRadixSortedBit; });
    std::sort(std::exchange(first, last), last);
  }
}

struct Link {
  int from;
  int to;
  double saving;
};

// What all runs of the algorithm on one problem share.
struct SavingsInput {
  const Problem& problem;
  const std::vector<int>& clients;
  const std::vector<int>& type_indices;  // for which each client is routed; -1 if it is not

  const TerminalTrips& trips;

  // Whether savings are those of round trips, so that chains can be reversed.
  bool is_undirected;

  const VehicleType& get_type(int node) const { return problem.types[type_indices[node]]; }

  // Returns the links from each of `nodes` to the `count` nodes that `get_list(index)` points to,
  // by descending saving.
  template <class GetList>
  std::vector<Link> rank_links(const std::vector<int>& nodes, int count, GetList get_list) const;
};

template <class GetList>
std::vector<Link> SavingsInput::rank_links(const std::vector<int>& nodes, int count,
                                           GetList get_list) const {
  const TravelMatrix& travel = problem.travel;

  std::vector<Link> links;
  std::vector<uint64_t> keys;
  links.reserve(nodes.size() * count);
  keys.reserve(nodes.size() * count);
  for (size_t i = 0; i < nodes.size(); ++i) {
    const int from = nodes[i];
    const VehicleType& type = get_type(from);
    const double exit_saving = type.fixed_cost / type.distance_cost +
                               (is_undirected ? trips.entries : trips.exits)[from].distance;
    for (int rank = 0; rank < count; ++rank) {
      const int to = get_list(i)[rank];
      if (type_indices[to] != type_indices[from]) continue;
      const double distance = travel.distance(from, to);
      const double saving = exit_saving + trips.entries[to].distance - distance;
      double merit = saving - type.fixed_cost / type.distance_cost;
      if (problem.has_windows()) {
        const Node& node = problem.nodes[from];
        const double time =
            node.service + (travel.has_separate_times() ? travel.time(from, to) : distance);
        if (node.earliest + time > problem.nodes[to].latest) continue;
        const double latest_arrival = node.latest + time;
        merit -= kWaitWeight * problem.distance_per_time *
                 std::max(problem.nodes[to].earliest - latest_arrival, 0.0);
      }
      keys.push_back(make_sort_key(-merit, links.size()));
      links.push_back({from, to, saving});
    }
  }
  radix_sort_keys(keys);
  if (nodes.size() > kMaxRadixSortedSize) finish_radix_sort(keys);
  std::vector<Link> ranked(links.size());
  for (size_t i = 0; i < keys.size(); ++i) ranked[i] = links[keys[i] & kSortKeyIndexMask];
  return ranked;
}

// Chains of clients, one for each route, that grow by joining their ends.
class Chains {
 public:
  // No join creates a route whose peak exceeds `max_peak`.
  Chains(const SavingsInput& input, double max_peak)
      : input_(input),
        problem_(input.problem),
        max_peak_(max_peak),
        count_(static_cast<int>(input.clients.size())),
        successors_(problem_.node_count, kNoNode),
        chain_indices_(problem_.node_count, kNoChain) {
    chains_.reserve(count_);
    for (const int node : input.clients) {
      chain_indices_[node] = static_cast<int>(chains_.size());
      chains_.push_back({node, node, 1, 0, problem_.nodes[node].to_segment()});
      loads_.insert(loads_.end(), problem_.get_loads(node),
                    problem_.get_loads(node) + problem_.dimension_count);
    }
  }

  int count() const { return count_; }

  // Joins along `links`, and then along links between the remaining ends until few succeed.
  void grow_chains(const std::vector<Link>& links, Budget& budget) {
    for (const Link& link : links) try_join(link);
    for (int old_count = INT32_MAX; count_ > 1 && count_ < 0.95 * old_count;) {
      old_count = count_;
      std::vector<int> ends;
      for (const int node : input_.clients) {
        if (chain_indices_[node] != kNoChain) ends.push_back(node);
      }
      const std::vector<int> lists =
          list_nearest_nodes(problem_.data.metric, ends, kEndNeighbourCount, budget);
      const auto get_list = [&](size_t i) { return &lists[i * kEndNeighbourCount]; };
      for (const Link& link : input_.rank_links(ends, kEndNeighbourCount, get_list)) try_join(link);
    }
  }

  std::vector<TypedRoute> list_routes() const {
    std::vector<TypedRoute> routes;
    for (const Chain& chain : chains_) {
      if (chain.size == 0) continue;
      routes.push_back({{}, input_.type_indices[chain.first]});
      std::vector<int>& clients = routes.back().clients;
      clients.reserve(chain.size);
      for (int node = chain.first; node != kNoNode; node = successors_[node])
        clients.push_back(node);
      if (should_reverse(chain)) std::reverse(clients.begin(), clients.end());
    }
    return routes;
  }

  double compute_peak() const {
    double peak = -INFINITY;
    for (const Chain& chain : chains_) {
      if (chain.size > 0) peak = std::max(peak, evaluate_chain(chain).peak);
    }
    return peak;
  }

 private:
  static constexpr int kNoChain = -1;

  struct Chain {
    int first;
    int last;
    int size;
    double distance;  // without forbidden arcs
    DurationSegment times;
  };

  struct Evaluation {
    bool is_feasible;
    double peak;
  };

  double ignore_forbidden(double distance) const {
    return distance < problem_.travel.forbidden_distance() ? distance : 0;
  }

  bool should_reverse(const Chain& chain) const {
    const VehicleType& type = input_.get_type(chain.first);
    if (!input_.is_undirected || type.start == type.end) return false;
    const TerminalTrips& trips = input_.trips;
    return trips.entries[chain.last].distance + trips.exits[chain.first].distance <
           trips.entries[chain.first].distance + trips.exits[chain.last].distance;
  }

  Evaluation evaluate_chain(Chain chain) const {
    if (should_reverse(chain)) std::swap(chain.first, chain.last);
    const VehicleType& type = input_.get_type(chain.first);
    const TerminalTrip& entry = input_.trips.entries[chain.first];
    const TerminalTrip& exit = input_.trips.exits[chain.last];
    const double distance = type.initial_distance + ignore_forbidden(entry.distance) +
                            chain.distance + ignore_forbidden(exit.distance);
    const DurationSegment times = make_start_segment(type)
                                      .merge(entry.time, chain.times)
                                      .merge(exit.time, make_end_segment(type));
    return {distance <= type.max_distance && times.get_lateness(type.max_duration) == 0,
            problem_.data.objective == Objective::kBalance ? distance : times.earliest_end};
  }

  void try_join(Link link) {
    int head = chain_indices_[link.from];
    int tail = chain_indices_[link.to];
    if (head == kNoChain || tail == kNoChain || head == tail) return;
    if (link.saving < 0 && count_ <= problem_.vehicle_count()) return;
    const int dimension_count = problem_.dimension_count;
    const auto merge_loads = [&](int dimension) {
      return loads_[head * dimension_count + dimension].merge(
          loads_[tail * dimension_count + dimension]);
    };
    const VehicleType& type = input_.get_type(link.from);
    for (int dimension = 0; dimension < dimension_count; ++dimension) {
      if (merge_loads(dimension).peak > type.capacity[dimension]) return;
    }
    const int reversed_size = (chains_[head].last != link.from ? chains_[head].size : 0) +
                              (chains_[tail].first != link.to ? chains_[tail].size : 0);
    if (reversed_size > 0 && !input_.is_undirected) return;
    if (2 * reversed_size > chains_[head].size + chains_[tail].size) {
      std::swap(head, tail);
      std::swap(link.from, link.to);
    }
    Chain& a = chains_[head];
    Chain& b = chains_[tail];
    const Chain joined{
        a.last == link.from ? a.first : a.last, b.first == link.to ? b.last : b.first,
        a.size + b.size,
        a.distance + ignore_forbidden(problem_.travel.distance(link.from, link.to)) + b.distance,
        a.times.merge(problem_.travel.time(link.from, link.to), b.times)};
    if (problem_.has_time_constraints() || !problem_.has_plain_costs) {
      const Evaluation evaluation = evaluate_chain(joined);
      if (!evaluation.is_feasible || evaluation.peak > max_peak_) return;
    }
    if (a.last != link.from) reverse_chain(a);
    if (b.first != link.to) reverse_chain(b);
    successors_[link.from] = link.to;
    chain_indices_[link.from] = kNoChain;
    chain_indices_[link.to] = kNoChain;
    chain_indices_[joined.first] = head;
    chain_indices_[joined.last] = head;
    for (int dimension = 0; dimension < dimension_count; ++dimension) {
      loads_[head * dimension_count + dimension] = merge_loads(dimension);
    }
    a = joined;
    b.size = 0;
    --count_;
  }

  void reverse_chain(const Chain& chain) {
    for (int node = chain.first, previous = kNoNode; node != kNoNode;) {
      previous = std::exchange(node, std::exchange(successors_[node], previous));
    }
  }

  const SavingsInput& input_;
  const Problem& problem_;
  double max_peak_;
  int count_;
  std::vector<int> successors_;
  std::vector<int> chain_indices_;  // of the two end nodes of each chain
  std::vector<Chain> chains_;
  std::vector<LoadSegment> loads_;  // [chains, dimension_count]
};

// Returns for each client the compatible type with the shortest trip to it, then the largest.
std::vector<int> choose_types(const Problem& problem, const std::vector<int>& clients) {
  std::vector<int> type_indices(problem.node_count, -1);
  for (const int node : clients) {
    std::tuple<bool, double, double> best(true, INFINITY, INFINITY);
    problem.for_each_nearby_type(node, [&](int index) {
      if (!problem.compatibility.can_serve(index, node)) return;
      const VehicleType& type = problem.types[index];
      const TravelMatrix& travel = problem.travel;
      const double time_warp =
          make_start_segment(type)
              .merge(travel.time(type.start, node), problem.nodes[node].to_segment())
              .merge(travel.time(node, type.end), make_end_segment(type))
              .time_warp;
      const std::tuple rank(time_warp > 0 || problem.nodes[node].demand > type.capacity[0],
                            travel.distance(type.start, node) + travel.distance(node, type.end),
                            -type.capacity[0]);
      if (rank >= best) return;
      best = rank;
      type_indices[node] = index;
    });
  }
  return type_indices;
}

// With a peak objective, bisects on the peak at which the routes just fit the fleet.
std::vector<TypedRoute> run_savings(const SavingsInput& input, Budget& budget) {
  const Problem& problem = input.problem;
  const bool is_urgent = input.clients.size() > kMaxRadixSortedSize &&
                         budget.poll_remaining_seconds() < kSecondsPerClient * input.clients.size();
  const std::vector<Link> links =
      input.rank_links(input.clients, is_urgent ? kEndNeighbourCount : Problem::kNeighbourCount,
                       [&](size_t i) { return problem.get_neighbours(input.clients[i]); });
  Chains unbalanced(input, INFINITY);
  unbalanced.grow_chains(links, budget);
  std::vector<TypedRoute> routes = unbalanced.list_routes();
  if (!problem.minimises_peak()) return routes;

  const double origin = problem.peak_origin;
  double low = problem.min_peak;
  double high = unbalanced.compute_peak();
  for (int round = 0; round < kBisectionCount && low < high; ++round) {
    if (round >= 2 && budget.poll_remaining_seconds() <= 0) break;
    const double mean = low > origin ? std::sqrt(low - origin) * std::sqrt(high - origin)
                                     : (high - origin) / (1 + problem.vehicle_count());
    const double max_peak = round == 0 ? low : origin + mean;
    Chains chains(input, max_peak);
    chains.grow_chains(links, budget);
    if (chains.count() > problem.vehicle_count()) {
      low = max_peak;
    } else {
      high = max_peak;
      routes = chains.list_routes();
    }
  }
  input.trips.connect_routes(routes);
  return routes;
}

}  // namespace

Routes build_savings_routes(const Problem& problem, const std::vector<int>& clients,
                            Budget& budget) {
  const std::vector<int> type_indices = choose_types(problem, clients);
  std::vector<int> routed;
  std::copy_if(clients.begin(), clients.end(), std::back_inserter(routed),
               [&](int node) { return type_indices[node] >= 0; });
  const TerminalTrips trips(problem, routed, type_indices);
  std::vector<TypedRoute> routes =
      run_savings({problem, routed, type_indices, trips, problem.is_reversible}, budget);
  const bool has_round_trips = std::all_of(problem.types.begin(), problem.types.end(),
                                           [](const auto& type) { return type.start == type.end; });
  if (!problem.is_reversible || has_round_trips) return assign_vehicles(problem, std::move(routes));

  // Directed savings are exact for one-way trips, but reversals suit long routes better.
  std::vector<TypedRoute> directed =
      run_savings({problem, routed, type_indices, trips, false}, budget);
  const auto rank_routes = [&](const std::vector<TypedRoute>& candidates) {
    double cost = 0;
    for (const TypedRoute& route : candidates) {
      cost += problem.compute_cost(problem.types[route.type_index], route.clients);
    }
    return std::pair(std::max<size_t>(candidates.size(), problem.vehicle_count()), cost);
  };
  return assign_vehicles(
      problem, std::move(rank_routes(directed) < rank_routes(routes) ? directed : routes));
}

}  // namespace ptrnet::vrp
