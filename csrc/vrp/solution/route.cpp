#include "vrp/solution/route.h"

#include <utility>

namespace ptrnet::vrp {
namespace {

template <class Element>
void drop_front(std::vector<Element>& elements, size_t count) {
  elements.erase(elements.begin(), elements.begin() + count);
}

}  // namespace

Route::Route(const Problem& problem, int vehicle)
    : problem_(&problem),
      type_(&problem.get_type(vehicle)),
      type_index_(problem.type_indices[vehicle]),
      capacity_(type_->capacity[0]),
      visits_{make_visit(type_->start), make_visit(type_->end)} {
  const DurationSegment start = make_start_segment(*type_);
  visits_[0].departure = start.earliest_end;
  visits_[0].distance = type_->initial_distance;
  visits_[0].load = type_->initial_load[0];
  visits_[1].latest_start = type_->latest_finish;
  if (problem.has_duration_segments()) {
    duration_prefixes_ = {start};
    duration_suffixes_ = {make_end_segment(*type_)};
  }
  if (problem.time_model == TimeModel::kLabels) {
    prefix_labels_.push_back(problem.make_scheduler(*type_).make_start_labels());
    suffix_labels_.push_back(problem.make_scheduler(*type_).make_end_labels());
  }
  if (problem.has_load_segments()) {
    for (const double load : type_->initial_load) {
      load_prefixes_.push_back(LoadSegment::from_node(0, load));
    }
    load_suffixes_.resize(problem.dimension_count);
  }
  assign({});
}

void Route::copy_from(const Route& other) {
  type_ = other.type_;
  type_index_ = other.type_index_;
  has_exact_totals_ = other.has_exact_totals_;
  is_slice_ = other.is_slice_;
  capacity_ = other.capacity_;
  distance_ = other.distance_;
  load_ = other.load_;
  excess_load_ = other.excess_load_;
  lateness_ = other.lateness_;
  finish_ = other.finish_;
  tail_distance_ = other.tail_distance_;
  tail_load_ = other.tail_load_;
  visits_ = other.visits_;
  if (problem_->has_duration_segments()) {
    duration_prefixes_ = other.duration_prefixes_;
    duration_suffixes_ = other.duration_suffixes_;
  }
  if (problem_->has_load_segments()) {
    load_prefixes_ = other.load_prefixes_;
    load_suffixes_ = other.load_suffixes_;
  }
  if (problem_->time_model == TimeModel::kLabels) {
    prefix_labels_ = other.prefix_labels_;
    suffix_labels_ = other.suffix_labels_;
  }
}

PTRNET_INLINE double Route::compute_time_warp(int position) const {
  const Visit& visit = visits_[position];
  const double latest = position > size() ? visit.latest_start : problem_->nodes[visit.node].latest;
  return DurationSegment::from_end(visits_[position - 1].departure)
      .merge(visit.travel_time, DurationSegment::from_latest_start(latest))
      .time_warp;
}

int Route::find_late_position() const {
  if (!problem_->has_time_constraints() || is_idle()) return 0;
  if (problem_->has_duration_segments() && lateness_ == 0) return 0;
  const bool has_labels = problem_->time_model == TimeModel::kLabels;
  for (int position = 1; position <= size() + 1; ++position) {
    if (compute_time_warp(position) > 0) return position;
    if (has_labels && position <= size() && prefix_labels_[position][0].segment.time_warp > 0) {
      return position;
    }
  }
  return 0;
}

int Route::find_overloaded_position() const {
  if (!problem_->has_pickups) return 0;
  for (int position = 1; position <= size(); ++position) {
    for (int dimension = 0; dimension < problem_->dimension_count; ++dimension) {
      const double load = get_load_prefix(position)[dimension].pickup +
                          get_load_suffix(position + 1)[dimension].delivery;
      const bool is_pickup = problem_->get_loads(visits_[position].node)[dimension].pickup > 0;
      if (is_pickup && load > type_->capacity[dimension]) return position;
    }
  }
  return 0;
}

bool Route::has_whole_jobs(int begin, int end) const {
  if (!problem_->has_shipments) return true;
  int open_count = 0;
  int64_t open_job_sum = 0;
  for (int position = begin; position < end; ++position) {
    const int node = visits_[position].node;
    const int job = problem_->get_job(node);
    const int sign = job != node ? -1 : problem_->get_delivery(job) != kNoNode;
    open_count += sign;
    open_job_sum += sign * job;
  }
  return open_count == 0 && open_job_sum == 0;
}

bool Route::is_compatible(int begin, int end, int type_index) const {
  if (type_index == type_index_ || !problem_->compatibility.has_restrictions()) return true;
  return std::all_of(visits_.begin() + begin, visits_.begin() + end, [&](const Visit& visit) {
    return problem_->compatibility.can_serve(type_index, visit.node);
  });
}

void Route::assign(const std::vector<int>& clients) {
  const Visit end = visits_.back();
  visits_.resize(1);
  visits_.reserve(clients.size() + 2);
  for (const int node : clients) visits_.push_back(make_visit(node));
  visits_.push_back(end);
  for (int position = 1; position <= size() + 1; ++position) relink_visit(position);
  update_data(1, size());
  recompute_totals();
}

void Route::append_clients(int begin, int end, std::vector<int>& clients) const {
  for (int position = begin; position < end; ++position) clients.push_back(visits_[position].node);
}

// An idle vehicle does not travel from its start to its end.
void Route::relink_visit(int position) {
  Visit& visit = visits_[position];
  distance_ -= visit.arc_distance;
  link_visit(visits_[position - 1].node, visit);
  if (is_idle()) {
    visit.arc_distance = 0;
    visit.travel_time = 0;
    distance_ = visits_[0].distance;
  }
  distance_ += visit.arc_distance;
}

PTRNET_INLINE void Route::insert_visit(int position, int node) {
  visits_.emplace_back();
  Visit* const added = &visits_[position + 1];
  std::copy_backward(added, &visits_.back(), &visits_.back() + 1);
  *added = make_visit(node);
  const double old_distance = added[1].arc_distance;
  link_visit(added[-1].node, *added);
  link_visit(node, added[1]);
  distance_ += added->arc_distance + added[1].arc_distance - old_distance;
  load_ += problem_->nodes[node].demand;
}

void Route::insert(int position, int node) {
  insert_visit(position, node);
  update_data(position + 1, position + 1);
}

void Route::insert_shipment(int pickup_position, int delivery_position, int job) {
  insert_visit(delivery_position, problem_->get_delivery(job));
  insert_visit(pickup_position, job);
  update_data(pickup_position + 1, delivery_position + 2);
}

void Route::replace(int begin, int end, const std::vector<Visit>& visits) {
  const int count = static_cast<int>(visits.size());
  const int growth = count - (end - begin);
  if (growth > 0) visits_.insert(visits_.begin() + end, growth, Visit{});
  if (growth < 0) visits_.erase(visits_.begin() + end + growth, visits_.begin() + end);
  std::copy(visits.begin(), visits.end(), visits_.begin() + begin);
  relink_visit(begin);
  relink_visit(begin + count);
  update_data(begin, begin + count - 1);
  recompute_totals();
}

void Route::copy_visits(int begin, int end, std::vector<Visit>& visits) const {
  visits.insert(visits.end(), visits_.begin() + begin, visits_.begin() + end);
}

void Route::copy_reversed_visits(int begin, int end, std::vector<Visit>& visits) const {
  for (int position = end - 1; position >= begin; --position) {
    Visit& visit = visits.emplace_back(visits_[position]);
    visit.arc_distance = visits_[position + 1].arc_distance;
    visit.travel_time = visits_[position + 1].travel_time;
  }
}

void Route::recompute_totals() {
  if (std::exchange(has_exact_totals_, true)) return;
  const Node* nodes = problem_->nodes.data();
  double distance = visits_[0].distance;
  double load = visits_[0].load;
  for (Visit* visit = &visits_[1]; visit != &visits_.back(); ++visit) {
    visit->distance = distance += visit->arc_distance;
    visit->load = load += nodes[visit->node].demand;
  }
  visits_.back().distance = distance += visits_.back().arc_distance;
  distance_ = distance + tail_distance_;
  load_ = load + tail_load_;
  if (!problem_->has_load_segments()) excess_load_ = max_value(load_ - capacity_, 0);
  sum_time_warp();
}

void Route::sum_time_warp() {
  if (problem_->time_model != TimeModel::kWindows) return;
  double time_warp = 0;
  for (int position = 1; position <= size(); ++position) time_warp += compute_time_warp(position);
  time_warp += compute_time_warp(size() + 1);
  lateness_ = is_idle() ? 0 : time_warp;
}

void Route::drop_prefix(int position) {
  recompute_totals();
  is_slice_ = true;
  drop_front(visits_, position);
  if (problem_->has_duration_segments()) drop_front(duration_prefixes_, position);
  if (problem_->has_load_segments()) {
    drop_front(load_prefixes_, position * problem_->dimension_count);
  }
  if (problem_->time_model == TimeModel::kLabels) {
    LabelSets kept;
    for (int index = 0; index <= size(); ++index) kept.push_back(prefix_labels_[position + index]);
    prefix_labels_ = std::move(kept);
  }
}

void Route::extend_slice(const Route& source, int old_end, int new_end) {
  is_slice_ = true;
  const int first = size() + 1;
  visits_.pop_back();
  source.copy_visits(old_end, new_end + 1, visits_);
  link_visit(visits_[first - 1].node, visits_[first]);
  tail_distance_ = source.distance_ - source[new_end].distance;
  tail_load_ = source.load_ - source[new_end - 1].load;
  if (problem_->has_duration_segments()) duration_suffixes_ = {source.get_duration_suffix(new_end)};
  if (problem_->has_load_segments()) {
    const LoadSegment* loads = source.get_load_suffix(new_end);
    load_suffixes_.assign(loads, loads + problem_->dimension_count);
  }
  if (problem_->time_model == TimeModel::kLabels) {
    suffix_labels_.truncate(0);
    suffix_labels_.push_back(source.get_suffix_labels(new_end));
  }
  update_data(first, size());
  recompute_totals();
}

void Route::update_data(int first, int last) {
  has_exact_totals_ = false;
  if (problem_->has_load_segments()) {
    update_load_segments(first, last);
  } else {
    excess_load_ = max_value(load_ - capacity_, 0);
  }
  if (problem_->time_model == TimeModel::kWindows) return update_windows(first, last);
  if (!problem_->has_duration_segments()) return;
  update_duration_segments(first, last);
  if (problem_->time_model == TimeModel::kLabels) update_labels(first, last);
  if (is_idle()) {
    lateness_ = 0;
    finish_ = -INFINITY;
  }
}

// A change propagates only until a wait or a tighter window absorbs it.
void Route::update_windows(int first, int last) {
  Visit* const visits = visits_.data();
  const Node* nodes = problem_->nodes.data();
  double time = visits[first - 1].departure;
  for (int i = first, end = size(); i <= end; ++i) {
    time = DurationSegment::from_end(time)
               .merge(visits[i].travel_time, nodes[visits[i].node].to_segment())
               .earliest_end;
    if (time == visits[i].departure && i > last) break;
    visits[i].departure = time;
  }
  time = visits[last + 1].latest_start;
  for (int i = last; i > 0; --i) {
    time = nodes[visits[i].node]
               .to_segment()
               .merge(visits[i + 1].travel_time, DurationSegment::from_latest_start(time))
               .latest_start;
    if (time == visits[i].latest_start && i < first) break;
    visits[i].latest_start = time;
  }
}

void Route::update_duration_segments(int first, int last) {
  Visit* const visits = visits_.data();
  const Node* nodes = problem_->nodes.data();
  const int end = size() + 1;
  duration_prefixes_.resize(end);
  duration_suffixes_.resize(end);
  DurationSegment prefix = duration_prefixes_[first - 1];
  for (int i = first; i < end; ++i) {
    prefix = prefix.merge(visits[i].travel_time, nodes[visits[i].node].to_segment());
    duration_prefixes_[i] = prefix;
    visits[i].departure = prefix.earliest_end;
  }
  DurationSegment suffix = duration_suffixes_[end - last - 1];
  for (int i = last; i > 0; --i) {
    suffix = nodes[visits[i].node].to_segment().merge(visits[i + 1].travel_time, suffix);
    duration_suffixes_[end - i] = suffix;
    visits[i].latest_start = suffix.latest_start;
  }
  const DurationSegment route = prefix.merge(visits[end].travel_time, duration_suffixes_[0]);
  lateness_ = route.get_lateness(type_->max_duration);
  finish_ = route.earliest_end;
}

void Route::update_labels(int first, int last) {
  static thread_local ScheduleLabels buffer;
  ScheduleLabels& labels = buffer;
  const Scheduler scheduler = problem_->make_scheduler(*type_);
  const int end = size() + 1;
  prefix_labels_.truncate(first);
  for (int i = first; i < end; ++i) {
    scheduler.extend_prefix(prefix_labels_[i - 1], visits_[i].travel_time,
                            problem_->get_windows(visits_[i].node), labels);
    prefix_labels_.push_back(labels);
  }
  suffix_labels_.truncate(end - last);
  for (int i = last; i > 0; --i) {
    scheduler.extend_suffix(suffix_labels_[end - i - 1], visits_[i + 1].travel_time,
                            problem_->get_windows(visits_[i].node), labels);
    suffix_labels_.push_back(labels);
  }
  const RouteTimes times =
      scheduler.join_labels(prefix_labels_[end - 1], visits_[end].travel_time, suffix_labels_[0]);
  lateness_ = times.lateness;
  finish_ = times.finish;
}

void Route::update_load_segments(int first, int last) {
  const int dimension_count = problem_->dimension_count;
  const int end = size() + 1;
  load_prefixes_.resize(end * dimension_count);
  load_suffixes_.resize(end * dimension_count);
  double excess_load = 0;
  for (int dimension = 0; dimension < dimension_count; ++dimension) {
    LoadSegment* const prefixes = &load_prefixes_[dimension];
    LoadSegment* const suffixes = &load_suffixes_[dimension];
    const LoadSegment* const loads = problem_->get_loads(0) + dimension;
    LoadSegment prefix = prefixes[(first - 1) * dimension_count];
    for (int i = first; i < end; ++i) {
      prefix = prefix.merge(loads[visits_[i].node * dimension_count]);
      prefixes[i * dimension_count] = prefix;
    }
    LoadSegment suffix = suffixes[(end - last - 1) * dimension_count];
    for (int i = last; i > 0; --i) {
      suffix = loads[visits_[i].node * dimension_count].merge(suffix);
      suffixes[(end - i) * dimension_count] = suffix;
    }
    excess_load += prefix.merge(suffixes[0]).get_excess(type_->capacity[dimension]);
  }
  excess_load_ = excess_load;
}

}  // namespace ptrnet::vrp
