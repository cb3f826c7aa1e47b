// An array representation of a closed tour, with k-opt moves and an undo journal.
#pragma once

#include "tsp/cpu/problem.h"

namespace ptrnet::tsp {

// Cuts the tour into segments and reconnects them in another order.
struct Move {
  static constexpr int kMaxSegments = 4;

  // Inclusive positions, in the order in which the new tour visits them.
  struct Segment {
    int from;
    int to;
    bool forward;
  };

  int count;
  Segment segments[kMaxSegments];  // cyclic: any rotation is the same move
};

class Tour {
 public:
  Tour(const Problem& problem, const Vector<int>& nodes);

  // Replaces the tour and clears the journal.
  void assign_nodes(const Vector<int>& nodes);

  int size() const { return size_; }
  const Vector<int>& get_nodes() const { return nodes_; }
  int get_node(int position) const { return nodes_[position]; }
  int get_position(int node) const { return positions_[node]; }

  // Maps -1 to size() - 1, and size() to 0.
  int wrap_position(int position) const {
    return position < 0 ? size_ - 1 : position == size_ ? 0 : position;
  }

  int step_position(int position, bool forward) const {
    return wrap_position(position + 2 * forward - 1);
  }

  std::array<int, 2> get_neighbours(int node) const {
    return {nodes_[step_position(positions_[node], true)],
            nodes_[step_position(positions_[node], false)]};
  }

  // Returns the number of steps from position `from` to position `to`.
  int count_steps(int from, int to, bool forward) const {
    const int difference = forward ? to - from : from - to;
    return difference + (size_ & difference >> 31);
  }

  // Returns the cost of the edge from `position` to the next or previous position.
  Cost get_edge_cost(int position, bool forward) const {
    return costs_[wrap_position(position + forward - 1)];
  }

  // Keeps the longest segment in position and rewrites the others. Returns the number of nodes
  // moved.
  int apply_move(const Move& move);

  // A state that `roll_back` can restore, valid until the next `commit_moves`.
  struct Mark {
    size_t journal_size = 0;
    Cost change = 0;  // in cost since the last commit
  };

  Mark get_mark() const { return {journal_.size(), change_}; }
  void roll_back(Mark mark);

  // Returns the change in cost since the last commit.
  Cost commit_moves();

 private:
  // An overwritten range of positions; its old contents are at the end of the saved arrays.
  struct Rewrite {
    int first;
    int count;
  };

  void write_range(int first, int count, const int* nodes, const Cost* costs);

  const Problem& problem_;
  int size_;
  Vector<int> nodes_;
  Vector<int> positions_;
  Vector<Cost> costs_;  // of the edge from each position to the next
  Cost change_ = 0;

  Vector<Rewrite> journal_;
  size_t saved_count_ = 0;
  Vector<int> saved_nodes_;
  Vector<Cost> saved_costs_;
};

}  // namespace ptrnet::tsp
