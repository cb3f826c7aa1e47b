// A conflict-driven clause-learning SAT solver over at-least-k constraints, with 1UIP learning,
// VSIDS, phase saving and Luby restarts. A `Theory` adds further constraints lazily.
#pragma once

#include <optional>
#include <utility>

#include "common/budget.h"
#include "common/memory_pool.h"

namespace ptrnet::tsp {

// 2v means that variable v is true, and 2v + 1 that it is false.
using Literal = int;

inline Literal make_literal(int variable, bool value) { return 2 * variable + !value; }

// At least `min_count` of `literals` are true. A clause has a `min_count` of 1.
struct Constraint {
  Vector<Literal> literals;
  int min_count = 1;
};

enum class SatStatus { kSatisfiable, kUnsatisfiable, kUnknown };

// Constraints that are too many to list, which the solver generates on demand.
class Theory {
 public:
  virtual ~Theory() = default;

  // Called after unit propagation, with the literals that became true since the last call. Returns
  // a valid clause whose literals are all false, if it finds one.
  virtual std::optional<Vector<Literal>> find_conflict(const Literal* first,
                                                       const Literal* last) = 0;

  // Returns the value to decide for `variable`, whose last value was `saved_phase`.
  virtual bool choose_phase(int variable, bool saved_phase) const = 0;

  // Called with a complete assignment. Returns constraints that it violates, or none to accept it.
  virtual Vector<Constraint> find_violated_constraints() = 0;
};

class SatSolver {
 public:
  // `phases` has the preferred value of each variable.
  explicit SatSolver(Vector<char> phases);

  // Undoes all decisions.
  void add_constraint(Constraint constraint);

  // Returns kUnknown if `budget` is exhausted.
  SatStatus solve(Theory& theory, Budget& budget);

  bool is_true(Literal literal) const { return values_[literal] > 0; }
  bool is_false(Literal literal) const { return values_[literal] < 0; }

 private:
  static constexpr int kNoConstraint = -1;

  struct StoredConstraint {
    int begin;  // index into `literals_`; the first `min_count + 1` literals are watched
    int size;
    int min_count;
    int glue;  // decision levels in a learned clause; 0 if it must never be deleted
  };

  struct Watch {
    int constraint;
    Literal blocker;  // if true, the constraint is satisfied
  };

  int get_level() const { return static_cast<int>(level_starts_.size()); }

  int store_constraint(const Vector<Literal>& literals, int min_count, int glue);
  void watch_constraint(int index);
  void assign_literal(Literal literal, int reason);
  int propagate_assignments(Budget& budget);
  std::optional<Vector<Literal>> find_conflict(Theory& theory, Budget& budget);
  void learn_from_conflict(const Vector<Literal>& conflict);
  bool is_redundant(Literal literal) const;
  void backtrack_to(int level);
  int pop_most_active_variable();
  void bump_activity(int variable);
  void enqueue_variable(int variable);
  void delete_learned_clauses();

  Vector<Literal> literals_;
  Vector<StoredConstraint> constraints_;
  Vector<Vector<Watch>> watches_;  // per literal
  Vector<signed char> values_;     // per literal: 1 true, -1 false, 0 unassigned
  bool is_unsatisfiable_ = false;

  // Per variable.
  Vector<char> phases_;
  Vector<int> levels_;
  Vector<int> reasons_;
  Vector<char> is_seen_;
  Vector<double> activities_;
  Vector<int> heap_positions_;  // -1 if not in `heap_`

  Vector<int> heap_;  // max-heap of variables by activity
  double activity_increment_ = 1;

  Vector<Literal> trail_;
  Vector<int> level_starts_;  // indices into `trail_`
  size_t propagated_count_ = 0;
  size_t checked_count_ = 0;  // entries of `trail_` that the theory has seen

  int64_t conflict_count_ = 0;
  int learned_count_ = 0;
};

}  // namespace ptrnet::tsp
