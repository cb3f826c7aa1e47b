#include "tsp/cpu/iterated_search.h"

#include <mutex>

#include "common/parallel_for.h"
#include "common/random.h"
#include "tsp/cpu/crossover.h"
#include "tsp/cpu/lin_kernighan.h"

namespace ptrnet::tsp {
namespace {

// These were tuned on synthetic uniform, clustered, drilling and asymmetric instances.
constexpr double kTemperature = 1.6;  // in mean spreads
constexpr int kMaxDoubleBridgesPerKick = 5;
constexpr int kStepsFromCentre = 5;  // random-walk steps to each small double bridge
// Maximum edges between the cuts of a small and of a large double bridge.
constexpr int kNearWindow = 50;
constexpr int kFarWindow = 250;
constexpr int kMeanMergesPerRestart = 20;  // a restart resets the current tour to the best
constexpr int kNodesPerBatchIteration = 250;
constexpr int kMaxSweepStride = 40;
constexpr int kEdgesScannedPerWork = 16;
constexpr int kMeanKicksPerOutlierKick = 3;  // while the tour has an outlier edge
constexpr int kWorkPerNodeBetweenSyncs = 25;

// Crossover takes time linear in the node count, and large tours rarely run out of improving kicks.
constexpr int kMaxAnnealingNodes = 4000;

// The descent runs in passes: the worst edges first, where the gains are largest, then all edges
// with deeper chains.
struct Pass {
  double min_excess;  // of an edge's cost over its node's threshold, in mean spreads
  ChainLimits limits;
};
constexpr ChainLimits kFullChains = {30, 0};
constexpr ChainLimits kPrunedChains = {30, 0.3};
constexpr ChainLimits kSingleSteps = {1, 0.3};
constexpr Pass kPrunedPass = {0.001, kPrunedChains};
constexpr Pass kPasses[] = {{0.3, kSingleSteps},
                            {0.6, kPrunedChains},
                            {0.25, kPrunedChains},
                            kPrunedPass,
                            {-INFINITY, kFullChains}};

struct ScoredTour {
  Links links;
  Cost cost;  // relative to the initial tour
};

// Sets `best` to the partition crossover of `best` and `other`, with the cheaper one as the base.
void merge_into(ScoredTour& best, ScoredTour other, const Problem& problem, Budget& budget) {
  if (other.cost < best.cost) std::swap(best, other);
  best.cost += apply_partition_crossover(problem, best.links, std::move(other.links), budget);
}

// The best tour of all threads, each of which searches its own copy.
struct SharedIncumbent {
  ScoredTour best;
  std::mutex mutex = {};
};

// Large instances are numbered in spatial order. Kicking nodes in that order improves cache
// locality, and a separate range per thread keeps the threads' changes disjoint.
struct Sweep {
  int64_t begin = 0;
  int64_t count = 0;
  int64_t offset = 0;
};

class Search {
 public:
  Search(const Problem& problem, const Vector<int>& nodes, Cost cost, Budget& budget, uint64_t seed)
      : problem_(problem),
        budget_(budget),
        size_(problem.size()),
        tour_(problem, nodes),
        lin_kernighan_(problem, tour_, budget),
        random_(seed),
        current_{Links(size_, {-1, -1}), cost},
        is_queued_(size_) {}

  const Vector<int>& get_nodes() const { return tour_.get_nodes(); }
  Cost get_cost() const { return current_.cost; }
  bool should_continue(Cost best) {
    return !budget_.is_exhausted() && -best < problem_.get_rescaling_gain();
  }

  // An edge from which a chain of more than one step fails is recorded in `current_.links`, and is
  // not tried again.
  void run_descent(const Pass& pass) {
    const double min_excess = pass.min_excess * problem_.get_mean_spread();
    for (const int node : tour_.get_nodes()) enqueue_node(node);
    while (head_ < queue_.size() && !budget_.is_exhausted()) {
      const int node = dequeue_node();
      const int position = tour_.get_position(node);
      for (const bool forward : {true, false}) {
        if (tour_.get_edge_cost(position, forward) < problem_.get_threshold(node) + min_excess)
          continue;
        const int neighbour = tour_.get_node(tour_.step_position(position, forward));
        if (has_link(current_.links, node, neighbour)) continue;
        if (try_chain(neighbour, node, pass.limits)) {
          current_.cost += tour_.commit_moves();
          break;
        }
        if (pass.limits.max_depth > 1) current_.links[node] = {neighbour, current_.links[node][0]};
      }
    }
    clear_queue();
  }

  const ScoredTour& record_tour() {
    for (int node = 0; node < size_; ++node) record_node(node);
    return current_;
  }

  // Returns the best tour.
  const Links& run_iterations() {
    start_iterations(0, 1);
    search_until(INT64_MAX);
    return get_best().links;
  }

  // Runs as one of `thread_count` threads, which periodically merge their gains into `shared`.
  void run_iterations(SharedIncumbent& shared, int thread, int thread_count) {
    start_iterations(thread, thread_count);
    is_recording_changes_ = !is_annealing_;
    while (should_continue(get_best().cost)) {
      search_until(budget_.work() + int64_t{kWorkPerNodeBetweenSyncs} * size_);
      std::unique_lock lock(shared.mutex);
      if (is_annealing_) {
        merge_into(shared.best, std::move(best_), problem_, budget_);
      } else {
        shared.best.cost += replay_changes(std::exchange(changes_, {}), shared.best.links, budget_);
      }
      best_ = shared.best;
      lock.unlock();
      if (!is_annealing_ && !budget_.is_exhausted()) restart_from(best_);
    }
  }

 private:
  const ScoredTour& get_best() const { return is_annealing_ ? best_ : current_; }

  void start_iterations(int thread, int thread_count) {
    best_ = record_tour();
    sweep_ = {int64_t{size_} * thread / thread_count, size_ / thread_count + 1};
  }

  void search_until(int64_t work) {
    while (budget_.work() < work && should_continue(get_best().cost)) {
      if (is_annealing_) {
        run_annealing_batch();
      } else {
        run_iteration(0);
      }
    }
  }

  // Runs iterations with simulated-annealing acceptance at a constant temperature, so that the
  // current tour moves among nearby local optima, then merges it into the best tour by crossover.
  void run_annealing_batch() {
    for (int i = 0; i <= size_ / kNodesPerBatchIteration && !budget_.is_exhausted(); ++i) {
      run_iteration(static_cast<Cost>(-std::log(random_.next_uniform()) * kTemperature *
                                      problem_.get_mean_spread()));
    }
    if (std::exchange(has_moved_, false)) merge_into(best_, current_, problem_, budget_);
    if (current_.cost > best_.cost && random_.next_int(kMeanMergesPerRestart) == 0)
      restart_from(best_);
  }

  void restart_from(const ScoredTour& other) {
    tour_.assign_nodes(extract_cycle(other.links));
    current_ = other;
  }

  void record_node(int node) {
    current_.links[node] = tour_.get_neighbours(node);
    if (has_outlier_edge(node) && outlier_nodes_.size() < current_.links.size())
      outlier_nodes_.push_back(node);
  }

  bool has_outlier_edge(int node) const {
    const int position = tour_.get_position(node);
    return Problem::is_outlier(
        std::max(tour_.get_edge_cost(position, true), tour_.get_edge_cost(position, false)));
  }

  // Applies a kick and re-optimises. Accepts the result if its cost rises by at most `tolerance`.
  void run_iteration(Cost tolerance) {
    apply_kick();
    while (head_ < queue_.size() && !budget_.is_exhausted()) {
      std::swap(queue_[head_], queue_[head_ + random_.next_int(queue_.size() - head_)]);
      // No change in cost almost always means that the kick has been undone.
      if (improve_node(dequeue_node()) && tour_.get_mark().change == 0) break;
    }
    if (tour_.get_mark().change <= tolerance) {
      has_moved_ |= tour_.get_mark().change != 0;
      if (is_recording_changes_ && tour_.get_mark().change < 0) record_change();
      current_.cost += tour_.commit_moves();
      for (const int node : queue_) record_node(node);
    } else {
      tour_.roll_back({});
    }
    clear_queue();
  }

  void record_change() {
    Change& change = changes_.emplace_back(Change{{}, tour_.get_mark().change});
    for (const int node : queue_) {
      const std::array<int, 2> neighbours = tour_.get_neighbours(node);
      if (has_link(current_.links, node, neighbours[0]) &&
          has_link(current_.links, node, neighbours[1]))
        continue;
      change.nodes.push_back({node, current_.links[node], neighbours});
    }
  }

  int choose_centre() {
    while (!outlier_nodes_.empty() && random_.next_int(kMeanKicksPerOutlierKick) == 0) {
      std::swap(outlier_nodes_[random_.next_int(outlier_nodes_.size())], outlier_nodes_.back());
      const int node = outlier_nodes_.back();
      if (has_outlier_edge(node)) return node;
      outlier_nodes_.pop_back();
    }
    if (is_annealing_) return random_.next_int(size_);
    sweep_.offset = (sweep_.offset + 1 + random_.next_int(kMaxSweepStride)) % sweep_.count;
    return (sweep_.begin + sweep_.offset) % size_;
  }

  // Applies one double bridge of random scale, and several small ones near its first cut.
  void apply_kick() {
    const int centre = choose_centre();
    const int quarter = (size_ >> problem_.is_directed()) / 4;
    const double max_window = std::min(quarter, kFarWindow);
    apply_double_bridge(
        centre, static_cast<int>(2 * std::pow(max_window / 2, std::sqrt(random_.next_uniform()))));
    for (int bridge_count = random_.next_int(kMaxDoubleBridgesPerKick); bridge_count > 0;
         --bridge_count) {
      int node = centre;
      // A node between two fixed edges has no candidates.
      for (int step = 0; step < kStepsFromCentre && problem_.get_candidate_count(node) > 0;
           ++step) {
        node = problem_.get_candidates(node)[random_.next_int(problem_.get_candidate_count(node))]
                   .node;
      }
      apply_double_bridge(node, std::min(quarter, kNearWindow));
    }
  }

  // Turns A B C D into A D C B, with one cut in each of four ranges of up to `window` edges.
  // Cutting at the costliest edge of each range moves whole clusters.
  void apply_double_bridge(int node, int window) {
    int cuts[4] = {};
    int position = tour_.get_position(node);
    int remaining_edges = size_;
    const auto advance_position = [&] {
      position = tour_.step_position(position, true);
      --remaining_edges;
    };
    for (int& cut : cuts) {
      while (remaining_edges > 0 && tour_.get_edge_cost(position, true) == Problem::kFixedCost)
        advance_position();
      Cost max_cost = Problem::kFixedCost;
      for (int step_count = (1 + random_.next_int(window)) << problem_.is_directed();
           step_count > 0; --step_count) {
        const Cost cost = tour_.get_edge_cost(position, true);
        cut = cost > max_cost ? position : cut;
        max_cost = std::max(max_cost, cost);
        advance_position();
      }
      if (remaining_edges < 0) break;
    }
    budget_.add_work((size_ - remaining_edges) / kEdgesScannedPerWork);
    if (remaining_edges < 0) return;
    Move move{4, {}};
    for (int i = 0; i < 4; ++i) {
      const int after = tour_.step_position(cuts[i], true);
      move.segments[3 - i] = {after, cuts[(i + 1) % 4], true};
      enqueue_node(tour_.get_node(cuts[i]));
      enqueue_node(tour_.get_node(after));
    }
    tour_.apply_move(move);
  }

  // Starts chains only from edges that are not in `current_`.
  bool improve_node(int node) {
    for (const int neighbour : tour_.get_neighbours(node)) {
      if (!has_link(current_.links, node, neighbour) && try_chain(node, neighbour, kFullChains))
        return true;
    }
    return false;
  }

  bool try_chain(int t1, int t2, const ChainLimits& limits) {
    if (!lin_kernighan_.try_chain(t1, t2, limits)) return false;
    for (const int touched_node : lin_kernighan_.get_touched_nodes()) enqueue_node(touched_node);
    return true;
  }

  void enqueue_node(int node) {
    if (!std::exchange(is_queued_[node], true)) queue_.push_back(node);
  }

  int dequeue_node() {
    is_queued_[queue_[head_]] = false;
    return queue_[head_++];
  }

  void clear_queue() {
    for (; head_ < queue_.size(); ++head_) is_queued_[queue_[head_]] = false;
    queue_.clear();
    head_ = 0;
  }

  const Problem& problem_;
  Budget& budget_;
  const int size_;
  const bool is_annealing_ = size_ <= kMaxAnnealingNodes;
  Tour tour_;
  LinKernighan lin_kernighan_;
  Random random_;
  Sweep sweep_;

  ScoredTour best_;            // used only if `is_annealing_`
  ScoredTour current_;         // the tour before the current iteration
  bool has_moved_ = false;     // since the last merge
  Vector<int> outlier_nodes_;  // endpoints of outlier edges; may be stale

  bool is_recording_changes_ = false;
  Vector<Change> changes_;  // since the last synchronisation

  Vector<int> queue_;  // nodes touched in this iteration; pending from `head_`
  size_t head_ = 0;
  Vector<char> is_queued_;
};

}  // namespace

Vector<int> run_iterated_search(const Problem& problem, const Vector<int>& nodes,
                                const SearchOptions& options, Budget& budget) {
  Search first_search(problem, nodes, 0, budget, options.seed);
  if (options.descent == Descent::kPruned) first_search.run_descent(kPrunedPass);
  if (options.descent == Descent::kFull) {
    for (const Pass& pass : kPasses) first_search.run_descent(pass);
  }
  if (!options.with_kicks || !first_search.should_continue(first_search.get_cost()))
    return first_search.get_nodes();
  if (options.thread_count == 1) return extract_cycle(first_search.run_iterations());

  SharedIncumbent shared{first_search.record_tour()};
  const auto run_thread = [&](int64_t thread, const Poll& poll) {
    Budget thread_budget = budget.with_poll(poll);
    Search(problem, first_search.get_nodes(), first_search.get_cost(), thread_budget,
           options.seed + thread)
        .run_iterations(shared, thread, options.thread_count);
  };
  cancellable_parallel_for(
      options.thread_count, options.thread_count, [&](double) { budget.poll_remaining_seconds(); },
      run_thread);
  return extract_cycle(shared.best.links);
}

}  // namespace ptrnet::tsp
