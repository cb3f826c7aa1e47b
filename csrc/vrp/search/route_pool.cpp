#include "vrp/search/route_pool.h"

#include "common/random.h"

namespace ptrnet::vrp {
namespace {

// The temperature of the entropy term, in spacings, is halved from the first value, or on later
// calls from the second, down to the third.
constexpr double kFirstTemperature = 0.5;
constexpr double kLaterTemperature = 0.2;
constexpr double kMinTemperature = 0.02;

constexpr int kPassCount = 15;
constexpr double kOverrelaxation = 1.3;
constexpr double kMinLogFraction = -12;  // a route with a smaller fraction is ignored

constexpr size_t kMaxEntries = 100'000;  // which one long annealing run can reach

uint64_t hash_node(int node) { return Random(node).next_bits(); }
uint64_t hash_type(int type_index) { return hash_node(-1 - type_index); }

}  // namespace

void RoutePool::add_route(const Route& route) {
  if (entries_.size() == kMaxEntries) return;
  uint64_t hash = hash_type(route.type_index());
  for (int position = 1; position <= route.size(); ++position)
    hash += hash_node(route[position].node);
  const auto [index, is_new] = indices_.try_emplace(hash, entries_.size());
  if (is_new) entries_.push_back({{{}, route.type_index()}, INFINITY});
  Entry& entry = entries_[index->second];
  if (route.cost() >= entry.cost) return;
  entry.cost = route.cost();
  entry.route.clients.clear();
  entry.route.clients.reserve(route.size());
  route.append_clients(1, route.size() + 1, entry.route.clients);
}

double RoutePool::sum_duals(const TypedRoute& route) const {
  double sum = type_duals_[route.type_index];
  for (const int node : route.clients) sum += client_duals_[node];
  return sum;
}

double RoutePool::compute_reduced_cost(const TypedRoute& route) const {
  return problem_.compute_cost(problem_.types[route.type_index], route.clients) - sum_duals(route);
}

void RoutePool::initialise_duals(const Routes& incumbent) {
  client_duals_.resize(problem_.node_count);
  type_duals_.resize(problem_.type_count());
  for (size_t vehicle = 0; vehicle < incumbent.size(); ++vehicle) {
    const std::vector<int>& clients = incumbent[vehicle];
    const double cost = problem_.compute_cost(problem_.get_type(vehicle), clients);
    for (const int node : clients) client_duals_[node] = cost / clients.size();
  }
}

void RoutePool::estimate_duals(const Routes& incumbent, size_t max_routes, Budget& budget) {
  double temperature = client_duals_.empty() ? kFirstTemperature : kLaterTemperature;
  if (client_duals_.empty()) initialise_duals(incumbent);
  for (; temperature > kMinTemperature && !budget.is_exhausted(); temperature /= 2) {
    balance_duals(temperature * problem_.spacing * problem_.mean_distance_cost, budget);
  }
  if (budget.is_exhausted()) return;

  for (Entry& entry : entries_) entry.reduced_cost = entry.cost - sum_duals(entry.route);
  std::stable_sort(entries_.begin(), entries_.end(),
                   [](const Entry& a, const Entry& b) { return a.reduced_cost < b.reduced_cost; });
  entries_.resize(std::min(entries_.size(), max_routes));
  indices_.clear();
  for (size_t i = 0; i < entries_.size(); ++i) {
    uint64_t hash = hash_type(entries_[i].route.type_index);
    for (const int node : entries_[i].route.clients) hash += hash_node(node);
    indices_[hash] = i;
  }
}

// The duals of the linear relaxation with entropy regularisation, by iterative scaling. A route is
// used with the fraction exp(-reduced cost / temperature). Each client in turn scales the fractions
// of its routes to sum to 1, and each type to at most its vehicle count.
void RoutePool::balance_duals(double temperature, Budget& budget) {
  std::vector<double> fractions;
  std::vector<std::vector<int>> client_routes(problem_.node_count);
  std::vector<std::vector<int>> type_routes(problem_.type_count());
  int64_t visit_count = 0;
  for (const Entry& entry : entries_) {
    const double log_fraction = (sum_duals(entry.route) - entry.cost) / temperature;
    budget.add_work(1);
    if (log_fraction < kMinLogFraction) continue;
    for (const int node : entry.route.clients) client_routes[node].push_back(fractions.size());
    type_routes[entry.route.type_index].push_back(fractions.size());
    fractions.push_back(std::exp(std::min(log_fraction, 100.0)));
    visit_count += entry.route.clients.size();
  }
  const auto scale_routes = [&](const std::vector<int>& routes, double target, double max_dual,
                                double& dual) {
    double sum = 0;
    for (const int route : routes) sum += fractions[route];
    const double change = std::min(std::clamp(-kOverrelaxation * std::log(sum / target), -3.0, 1.0),
                                   (max_dual - dual) / temperature);
    const double factor = std::exp(change);
    for (const int route : routes) fractions[route] *= factor;
    dual = std::min(dual + temperature * change, max_dual);
  };
  for (int pass = 0; pass < kPassCount && !budget.is_exhausted(); ++pass) {
    // A random order converges faster, since neighbours share most of their routes.
    Random random(pass);
    std::vector<int> order = problem_.clients;
    for (size_t i = 1; i < order.size(); ++i) std::swap(order[i], order[random.next_int(i + 1)]);
    for (const int node : order)
      scale_routes(client_routes[node], 1, INFINITY, client_duals_[node]);
    for (int index = 0; index < problem_.type_count() && problem_.is_heterogeneous(); ++index) {
      scale_routes(type_routes[index], problem_.types[index].count, 0, type_duals_[index]);
    }
    budget.add_work(visit_count / 20 + order.size());
  }
}

}  // namespace ptrnet::vrp
