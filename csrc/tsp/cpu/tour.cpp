#include "tsp/cpu/tour.h"

namespace ptrnet::tsp {

Tour::Tour(const Problem& problem, const Vector<int>& nodes)
    : problem_(problem), size_(problem.size()), positions_(size_), costs_(size_) {
  assign_nodes(nodes);
}

void Tour::assign_nodes(const Vector<int>& nodes) {
  commit_moves();
  nodes_ = nodes;
  for (int p = 0; p < size_; ++p) {
    positions_[nodes_[p]] = p;
    const int node = nodes_[p];
    const int next = nodes_[step_position(p, true)];
    costs_[p] = problem_.is_fixed(node, next) ? Problem::kFixedCost : problem_.get_cost(node, next);
  }
}

int Tour::apply_move(const Move& move) {
  int lengths[Move::kMaxSegments];
  int kept = 0;
  for (int i = 0; i < move.count; ++i) {
    const Move::Segment& segment = move.segments[i];
    lengths[i] = count_steps(segment.from, segment.to, segment.forward) + 1;
    kept = lengths[i] > lengths[kept] ? i : kept;
    change_ -= costs_[segment.forward ? segment.to : segment.from];
  }
  // If the move reverses the kept segment, write the reversal of the whole new tour instead.
  const bool is_mirrored = !move.segments[kept].forward;
  const int first = is_mirrored ? move.segments[kept].from : move.segments[kept].to;
  const int count = size_ - lengths[kept] + 1;

  if (saved_nodes_.size() < saved_count_ + count) {
    saved_nodes_.resize(2 * (saved_count_ + count));
    saved_costs_.resize(2 * (saved_count_ + count));
  }
  int* nodes = nodes_.data();
  int* positions = positions_.data();
  int* old_nodes = &saved_nodes_[saved_count_];
  Cost* costs = costs_.data();
  Cost* old_costs = &saved_costs_[saved_count_];
  const int head_count = std::min(count, size_ - first);
  std::copy_n(nodes, count - head_count, std::copy_n(nodes + first, head_count, old_nodes));
  std::copy_n(costs, count - head_count, std::copy_n(costs + first, head_count, old_costs));
  journal_.push_back({first, count});
  saved_count_ += count;

  const int size = size_;
  int last = first;
  int i = kept;
  for (int remaining = move.count - 1; remaining > 0; --remaining) {
    i = is_mirrored ? (i ? i : move.count) - 1 : (i + 1 == move.count ? 0 : i + 1);
    const Move::Segment& segment = move.segments[i];
    const int stride = segment.forward != is_mirrored ? 1 : -1;
    int source = count_steps(first, is_mirrored ? segment.to : segment.from, true);
    costs[last] = problem_.get_cost(nodes[last], old_nodes[source]);
    change_ += costs[last];
    for (int length = lengths[i]; length > 0; --length) {
      last = last + 1 == size ? 0 : last + 1;
      nodes[last] = old_nodes[source];
      positions[old_nodes[source]] = last;
      costs[last] = old_costs[source - (stride < 0)];
      source += stride;
    }
  }
  const int next_position = is_mirrored ? move.segments[kept].to : move.segments[kept].from;
  costs[last] = problem_.get_cost(nodes[last], nodes[next_position]);
  change_ += costs[last];
  return count;
}

void Tour::write_range(int first, int count, const int* nodes, const Cost* costs) {
  int* positions = positions_.data();
  while (count > 0) {
    const int chunk_size = std::min(count, size_ - first);
    std::copy_n(nodes, chunk_size, &nodes_[first]);
    std::copy_n(costs, chunk_size, &costs_[first]);
#pragma GCC unroll 4
    for (int i = 0; i < chunk_size; ++i) positions[nodes[i]] = first + i;
    nodes += chunk_size;
    costs += chunk_size;
    count -= chunk_size;
    first = 0;
  }
}

void Tour::roll_back(Mark mark) {
  for (; journal_.size() > mark.journal_size; journal_.pop_back()) {
    const auto [first, count] = journal_.back();
    saved_count_ -= count;
    write_range(first, count, &saved_nodes_[saved_count_], &saved_costs_[saved_count_]);
  }
  change_ = mark.change;
}

Cost Tour::commit_moves() {
  journal_.clear();
  saved_count_ = 0;
  return std::exchange(change_, 0);
}

}  // namespace ptrnet::tsp
