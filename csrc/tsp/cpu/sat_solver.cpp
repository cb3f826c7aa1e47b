#include "tsp/cpu/sat_solver.h"

namespace ptrnet::tsp {
namespace {

constexpr double kActivityDecay = 0.95;
constexpr int kRestartInterval = 100;  // conflicts per unit of the Luby sequence
constexpr int kMinLearnedLimit = 4000;
constexpr double kMaxActivity = 1e100;
constexpr int kWorkPerDecision = 16;
constexpr int kLiteralsPerWork = 4;

// Returns term `index` >= 1 of the Luby sequence 1, 1, 2, 1, 1, 2, 4, ...
int64_t compute_luby_term(int64_t index) {
  const int64_t power = int64_t{1} << (63 - __builtin_clzll(index));
  return index == 2 * power - 1 ? power : compute_luby_term(index - power + 1);
}

}  // namespace

SatSolver::SatSolver(Vector<char> phases)
    : watches_(2 * phases.size()),
      values_(2 * phases.size()),
      phases_(std::move(phases)),
      levels_(phases_.size()),
      reasons_(phases_.size()),
      is_seen_(phases_.size()),
      activities_(phases_.size()),
      heap_positions_(phases_.size(), -1) {
  for (size_t variable = 0; variable < phases_.size(); ++variable) {
    activities_[variable] = phases_[variable] * 1e-9;  // decide the preferred true values first
    enqueue_variable(variable);
  }
}

void SatSolver::add_constraint(Constraint constraint) {
  backtrack_to(0);
  auto& [literals, min_count] = constraint;
  for (const Literal literal : literals) min_count -= is_true(literal);
  const auto is_assigned = [&](Literal literal) { return values_[literal] != 0; };
  literals.erase(std::remove_if(literals.begin(), literals.end(), is_assigned), literals.end());
  const int size = static_cast<int>(literals.size());
  if (min_count <= 0) return;
  if (size < min_count) {
    is_unsatisfiable_ = true;
  } else if (size == min_count) {
    for (const Literal literal : literals) assign_literal(literal, kNoConstraint);
  } else {
    store_constraint(literals, min_count, 0);
  }
}

SatStatus SatSolver::solve(Theory& theory, Budget& budget) {
  int64_t restart_count = 0;
  int64_t next_restart = conflict_count_ + kRestartInterval;
  while (!is_unsatisfiable_) {
    if (budget.is_exhausted()) return SatStatus::kUnknown;
    if (const auto conflict = find_conflict(theory, budget)) {
      int level = 0;
      for (const Literal literal : *conflict) level = std::max(level, levels_[literal / 2]);
      backtrack_to(level);
      is_unsatisfiable_ = level == 0;
      if (!is_unsatisfiable_) learn_from_conflict(*conflict);
    } else if (conflict_count_ >= next_restart) {
      backtrack_to(0);
      next_restart = conflict_count_ + kRestartInterval * compute_luby_term(++restart_count);
      if (learned_count_ > kMinLearnedLimit + 20 * std::sqrt(conflict_count_))
        delete_learned_clauses();
    } else if (trail_.size() < phases_.size()) {
      int variable = pop_most_active_variable();
      while (values_[2 * variable] != 0) variable = pop_most_active_variable();
      budget.add_work(kWorkPerDecision);
      level_starts_.push_back(trail_.size());
      assign_literal(make_literal(variable, theory.choose_phase(variable, phases_[variable])),
                     kNoConstraint);
    } else {
      Vector<Constraint> violated = theory.find_violated_constraints();
      if (violated.empty()) return SatStatus::kSatisfiable;
      for (Constraint& constraint : violated) add_constraint(std::move(constraint));
    }
  }
  return SatStatus::kUnsatisfiable;
}

// Returns a clause whose literals are all false, from unit propagation or else from `theory`.
std::optional<Vector<Literal>> SatSolver::find_conflict(Theory& theory, Budget& budget) {
  if (const int index = propagate_assignments(budget); index != kNoConstraint) {
    const StoredConstraint& constraint = constraints_[index];
    const Literal* literals = &literals_[constraint.begin];
    return Vector<Literal>(literals + constraint.min_count - 1, literals + constraint.size);
  }
  const size_t first = std::exchange(checked_count_, trail_.size());
  return theory.find_conflict(trail_.data() + first, trail_.data() + trail_.size());
}

int SatSolver::store_constraint(const Vector<Literal>& literals, int min_count, int glue) {
  const int index = static_cast<int>(constraints_.size());
  constraints_.push_back(
      {static_cast<int>(literals_.size()), static_cast<int>(literals.size()), min_count, glue});
  literals_.insert(literals_.end(), literals.begin(), literals.end());
  watch_constraint(index);
  return index;
}

// Only a clause is satisfied by one literal. Other constraints use the watched literal itself as
// the blocker, which is false whenever the watch is visited.
void SatSolver::watch_constraint(int index) {
  const StoredConstraint& constraint = constraints_[index];
  const Literal* literals = &literals_[constraint.begin];
  for (int i = 0; i <= constraint.min_count; ++i) {
    watches_[literals[i]].push_back({index, literals[constraint.min_count == 1 ? 1 - i : i]});
  }
}

void SatSolver::assign_literal(Literal literal, int reason) {
  values_[literal] = 1;
  values_[literal ^ 1] = -1;
  levels_[literal / 2] = get_level();
  reasons_[literal / 2] = reason;
  trail_.push_back(literal);
}

// Returns a violated constraint, or kNoConstraint. In a constraint that implies a literal, the
// literals from index `min_count` on are false; in a violated one, those from `min_count - 1` on.
int SatSolver::propagate_assignments(Budget& budget) {
  int conflict = kNoConstraint;
  while (propagated_count_ < trail_.size() && conflict == kNoConstraint) {
    const Literal falsified = trail_[propagated_count_++] ^ 1;
    Vector<Watch>& watches = watches_[falsified];
    budget.add_work(2 + watches.size());
    size_t kept_count = 0;
    for (Watch watch : watches) {
      if (conflict != kNoConstraint || is_true(watch.blocker)) {
        watches[kept_count++] = watch;
        continue;
      }
      const auto [begin, size, min_count, glue] = constraints_[watch.constraint];
      Literal* literals = &literals_[begin];
      std::swap(*std::find(literals, literals + min_count, falsified), literals[min_count]);
      if (min_count == 1) watch.blocker = literals[0];
      if (is_true(watch.blocker)) {
        watches[kept_count++] = watch;
        continue;
      }
      Literal* replacement = std::find_if_not(literals + min_count + 1, literals + size,
                                              [&](Literal literal) { return is_false(literal); });
      budget.add_work((replacement - literals) / kLiteralsPerWork);
      if (replacement < literals + size) {
        std::swap(literals[min_count], *replacement);
        watches_[literals[min_count]].push_back(
            {watch.constraint, literals[min_count == 1 ? 0 : min_count]});
        continue;
      }
      watches[kept_count++] = watch;
      for (int i = 0; i < min_count && conflict == kNoConstraint; ++i) {
        if (is_false(literals[i])) {
          std::swap(literals[i], literals[min_count - 1]);
          conflict = watch.constraint;
        } else if (!is_true(literals[i])) {
          assign_literal(literals[i], watch.constraint);
        }
      }
    }
    watches.resize(kept_count);
  }
  return conflict;
}

// Resolves up to the first unique implication point, backjumps and asserts the learned clause.
void SatSolver::learn_from_conflict(const Vector<Literal>& conflict) {
  Vector<Literal> clause = {0};
  int pending_count = 0;  // seen literals of the current level
  const auto resolve_literals = [&](const Literal* first, const Literal* last) {
    for (; first < last; ++first) {
      const Literal literal = *first;
      if (levels_[literal / 2] == 0 || std::exchange(is_seen_[literal / 2], true)) continue;
      bump_activity(literal / 2);
      if (levels_[literal / 2] == get_level()) {
        ++pending_count;
      } else {
        clause.push_back(literal);
      }
    }
  };
  resolve_literals(conflict.data(), conflict.data() + conflict.size());
  for (auto literal = trail_.rbegin(); pending_count > 0; ++literal) {
    if (!std::exchange(is_seen_[*literal / 2], false)) continue;
    clause[0] = *literal ^ 1;
    if (--pending_count == 0) break;
    const StoredConstraint& reason = constraints_[reasons_[*literal / 2]];
    const Literal* literals = &literals_[reason.begin];
    resolve_literals(literals + reason.min_count, literals + reason.size);
  }

  const auto redundant = std::partition(clause.begin() + 1, clause.end(),
                                        [&](Literal literal) { return !is_redundant(literal); });
  for (const Literal literal : clause) is_seen_[literal / 2] = false;
  clause.erase(redundant, clause.end());
  const auto get_literal_level = [&](Literal literal) { return levels_[literal / 2]; };
  std::sort(clause.begin() + 1, clause.end(), [&](Literal a, Literal b) {
    return std::pair(get_literal_level(a), a) > std::pair(get_literal_level(b), b);
  });
  int glue = 1;
  for (size_t i = 1; i < clause.size(); ++i) {
    glue += get_literal_level(clause[i]) != get_literal_level(clause[i - 1]);
  }

  const bool is_unit = clause.size() == 1;
  backtrack_to(is_unit ? 0 : get_literal_level(clause[1]));
  assign_literal(clause[0], is_unit ? kNoConstraint : store_constraint(clause, 1, glue));
  learned_count_ += !is_unit;
  ++conflict_count_;
  activity_increment_ /= kActivityDecay;
}

// Returns whether the other literals of the learned clause imply `literal` in one step.
bool SatSolver::is_redundant(Literal literal) const {
  if (reasons_[literal / 2] == kNoConstraint) return false;
  const StoredConstraint& reason = constraints_[reasons_[literal / 2]];
  const Literal* literals = &literals_[reason.begin];
  return std::all_of(literals + reason.min_count, literals + reason.size,
                     [&](Literal other) { return is_seen_[other / 2] || levels_[other / 2] == 0; });
}

void SatSolver::backtrack_to(int level) {
  if (level >= get_level()) return;
  for (; static_cast<int>(trail_.size()) > level_starts_[level]; trail_.pop_back()) {
    const Literal literal = trail_.back();
    values_[literal] = 0;
    values_[literal ^ 1] = 0;
    phases_[literal / 2] = literal % 2 == 0;
    if (heap_positions_[literal / 2] < 0) enqueue_variable(literal / 2);
  }
  level_starts_.resize(level);
  propagated_count_ = trail_.size();
  checked_count_ = std::min(checked_count_, trail_.size());
}

int SatSolver::pop_most_active_variable() {
  const int variable = heap_[0];
  const int last = heap_.back();
  heap_.pop_back();
  const int size = static_cast<int>(heap_.size());
  int position = 0;
  for (int child = 1; child < size; child = 2 * position + 1) {
    child += child + 1 < size && activities_[heap_[child + 1]] > activities_[heap_[child]];
    if (activities_[heap_[child]] <= activities_[last]) break;
    heap_[position] = heap_[child];
    heap_positions_[heap_[position]] = position;
    position = child;
  }
  if (size > 0) heap_[position] = last;
  heap_positions_[last] = position;
  heap_positions_[variable] = -1;
  return variable;
}

void SatSolver::bump_activity(int variable) {
  activities_[variable] += activity_increment_;
  if (activities_[variable] > kMaxActivity) {
    for (double& activity : activities_) activity /= kMaxActivity;
    activity_increment_ /= kMaxActivity;
  }
  if (heap_positions_[variable] >= 0) enqueue_variable(variable);
}

// Inserts `variable` into the heap, or moves it up after an increase of its activity.
void SatSolver::enqueue_variable(int variable) {
  int position = heap_positions_[variable];
  if (position < 0) {
    position = static_cast<int>(heap_.size());
    heap_.push_back(variable);
  }
  while (position > 0 && activities_[heap_[(position - 1) / 2]] < activities_[variable]) {
    heap_[position] = heap_[(position - 1) / 2];
    heap_positions_[heap_[position]] = position;
    position = (position - 1) / 2;
  }
  heap_[position] = variable;
  heap_positions_[variable] = position;
}

// Deletes the half of the learned clauses with the highest glue. Requires decision level 0, whose
// reasons are never read.
void SatSolver::delete_learned_clauses() {
  Vector<std::pair<int, int>> ranks;  // (glue, -index): ties keep the newer clause
  for (size_t i = 0; i < constraints_.size(); ++i) {
    if (constraints_[i].glue > 0) ranks.emplace_back(constraints_[i].glue, -static_cast<int>(i));
  }
  const auto median = ranks.begin() + ranks.size() / 2;
  std::nth_element(ranks.begin(), median, ranks.end());
  learned_count_ = static_cast<int>(ranks.size() / 2);

  const Vector<StoredConstraint> old_constraints = std::exchange(constraints_, {});
  const Vector<Literal> old_literals = std::exchange(literals_, {});
  for (Vector<Watch>& watches : watches_) watches.clear();
  for (size_t i = 0; i < old_constraints.size(); ++i) {
    const auto [begin, size, min_count, glue] = old_constraints[i];
    if (std::pair(glue, -static_cast<int>(i)) >= *median) continue;
    const Literal* literals = &old_literals[begin];
    store_constraint({literals, literals + size}, min_count, glue);
  }
}

}  // namespace ptrnet::tsp
