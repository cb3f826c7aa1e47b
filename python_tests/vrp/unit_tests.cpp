// Unit tests of the fleet solver's segments, schedule labels and exact cover, run by
// test_native_units.py. All values are small integers, so the comparisons with direct simulation
// are exact.
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

#include "common/random.h"
#include "vrp/evaluation/load_segment.h"
#include "vrp/evaluation/schedule_labels.cpp"
#include "vrp/search/exact_cover.cpp"

#define EXPECT(condition)                               \
  if (!(condition)) {                                   \
    std::printf("line %d: %s\n", __LINE__, #condition); \
    std::exit(1);                                       \
  }

namespace {

using namespace ptrnet;
using namespace ptrnet::vrp;

constexpr int kHorizon = 60;
constexpr int kCaseCount = 1000;

struct Stop {
  double travel_time;  // from the previous stop
  double service;
  std::vector<TimeWindow> windows;

  std::vector<DurationSegment> to_segments() const {
    std::vector<DurationSegment> segments;
    for (const auto [earliest, latest] : windows) {
      segments.push_back(DurationSegment::from_service(earliest, latest, service));
    }
    return segments;
  }
};

std::vector<Stop> generate_stops(Random& random, int max_window_count) {
  std::vector<Stop> stops(1 + random.next_int(4));
  for (size_t i = 0; i < stops.size(); ++i) {
    stops[i] = {1.0 * random.next_int(6), 1.0 * random.next_int(4), {}};
    double time = 4.0 * i - 1;
    for (int count = 1 + random.next_int(max_window_count); count > 0; --count) {
      const double earliest = time + 1 + random.next_int(10);
      time = earliest + random.next_int(16 / max_window_count);
      stops[i].windows.push_back({earliest, time});
    }
  }
  return stops;
}

DurationSegment merge_stops(const std::vector<Stop>& stops, size_t begin, size_t end) {
  DurationSegment segment = stops[begin].to_segments()[0];
  for (size_t i = begin + 1; i < end; ++i) {
    segment = segment.merge(stops[i].travel_time, stops[i].to_segments()[0]);
  }
  return segment;
}

bool are_equal(const DurationSegment& a, const DurationSegment& b) {
  return a.earliest_end == b.earliest_end && a.latest_start == b.latest_start &&
         a.time_warp == b.time_warp && a.get_duration() == b.get_duration();
}

void test_duration_segment_matches_simulation(Random& random) {
  const std::vector<Stop> stops = generate_stops(random, 1);
  const DurationSegment segment = merge_stops(stops, 0, stops.size());
  double min_duration = INFINITY;
  for (double start = 0; start <= kHorizon; ++start) {
    double time = start - stops[0].travel_time;
    double time_warp = 0;
    for (const Stop& stop : stops) {
      time = std::max(time + stop.travel_time, stop.windows[0].earliest);
      time_warp += std::max(time - stop.windows[0].latest, 0.0);
      time = std::min(time, stop.windows[0].latest) + stop.service;
    }
    EXPECT(time_warp == segment.time_warp + std::max(start - segment.latest_start, 0.0));
    if (start > segment.latest_start) continue;
    EXPECT(time == std::max(start + segment.duration_without_wait, segment.earliest_end));
    min_duration = std::min(min_duration, time - start);
  }
  EXPECT(segment.get_duration() == min_duration);
  EXPECT(segment.get_lateness(min_duration - 2) == segment.time_warp + 2);
}

void test_duration_segment_merge_is_associative(Random& random) {
  const std::vector<Stop> stops = generate_stops(random, 1);
  const DurationSegment whole = merge_stops(stops, 0, stops.size());
  for (size_t cut = 1; cut < stops.size(); ++cut) {
    const DurationSegment head = merge_stops(stops, 0, cut);
    const DurationSegment tail = merge_stops(stops, cut, stops.size());
    const double travel_time = stops[cut].travel_time;
    EXPECT(are_equal(head.merge(travel_time, tail), whole));
    EXPECT(
        are_equal(tail.mirror_time().merge(travel_time, head.mirror_time()).mirror_time(), whole));
  }
}

void test_load_segment_matches_simulation(Random& random) {
  std::vector<LoadSegment> nodes(2 + random.next_int(5));
  double load = 0;
  double on_board = 0;  // of the pickups, which later nodes may unload as shipments
  for (LoadSegment& node : nodes) {
    const double pickup = random.next_int(6) - random.next_int(on_board + 1);
    node = LoadSegment::from_node(random.next_int(6), pickup);
    on_board += pickup;
    load += node.delivery;
  }
  double peak = load;
  for (const LoadSegment& node : nodes) peak = std::max(peak, load += node.pickup - node.delivery);
  for (size_t cut = 1; cut < nodes.size(); ++cut) {
    LoadSegment head = nodes.front();
    LoadSegment tail = nodes.back();
    for (size_t i = 1; i < cut; ++i) head = head.merge(nodes[i]);
    for (size_t i = nodes.size() - 1; i > cut; --i) tail = nodes[i - 1].merge(tail);
    EXPECT(head.merge(tail).peak == peak);
    EXPECT(head.merge(tail).get_excess(peak - 1) == 1 &&
           head.merge(tail).get_excess(peak + 1) == 0);
  }
}

// Returns the earliest finish, by trying every departure and every arc for each break.
class ScheduleEnumeration {
 public:
  ScheduleEnumeration(const VehicleType& type, const std::vector<Stop>& stops)
      : type_(type), stops_(stops) {
    for (departure_ = 0; departure_ <= kHorizon; ++departure_) {
      double time = 0;
      for (size_t count = 0; time <= departure_; ++count) {
        visit_stop(0, count, departure_);
        if (count == type.breaks.size() || !take_break(count, time)) break;
      }
    }
  }

  double min_finish = INFINITY;

 private:
  bool take_break(size_t index, double& time) const {
    const auto& [window, duration] = type_.breaks[index];
    const bool is_on_time = time <= window.latest;
    time = std::max(time, window.earliest) + duration;
    return is_on_time;
  }

  // The last stop is the route's end.
  void visit_stop(size_t index, size_t break_count, double time) {
    if (index == stops_.size()) {
      const double finish = time;
      bool is_feasible = finish - departure_ <= type_.max_duration;
      for (; break_count < type_.breaks.size(); ++break_count)
        is_feasible &= take_break(break_count, time);
      if (is_feasible) min_finish = std::min(min_finish, finish);
      return;
    }
    for (double arrival = time + stops_[index].travel_time;; ++break_count) {
      for (const auto [earliest, latest] : stops_[index].windows) {
        const double start = std::max({arrival, time, earliest});
        if (start <= latest) visit_stop(index + 1, break_count, start + stops_[index].service);
      }
      if (break_count == type_.breaks.size() || !take_break(break_count, time)) return;
      arrival += type_.breaks[break_count].duration;
    }
  }

  const VehicleType& type_;
  const std::vector<Stop>& stops_;
  double departure_;
};

void test_scheduler_matches_enumeration(Random& random) {
  VehicleType type;
  type.latest_finish = 30 + random.next_int(30);
  if (random.next_bernoulli(0.6)) type.max_duration = 8 + random.next_int(25);
  for (int count = random.next_int(3), time = 0; count > 0; --count, time += 5) {
    time += random.next_int(15);
    type.breaks.push_back(
        {{1.0 * time, 1.0 * time + random.next_int(8)}, 1.0 + random.next_int(5)});
  }
  std::vector<Stop> stops = generate_stops(random, 3);
  stops.push_back({1.0 * random.next_int(6), 0, {{0, type.latest_finish}}});
  const double expected_finish = ScheduleEnumeration(type, stops).min_finish;

  // Every split into a prefix and a suffix decides feasibility alike.
  const Scheduler scheduler(type, 128);
  ScheduleLabels prefix = scheduler.make_start_labels();
  for (size_t cut = 0;; ++cut) {
    ScheduleLabels suffix = scheduler.make_end_labels();
    for (size_t i = stops.size() - 1; i > cut; --i) {
      scheduler.extend_suffix(ScheduleLabels(suffix), stops[i].travel_time,
                              stops[i - 1].to_segments(), suffix);
    }
    const RouteTimes times = scheduler.join_labels(prefix, stops[cut].travel_time, suffix);
    EXPECT((times.lateness == 0) == (expected_finish < INFINITY));
    if (cut + 1 == stops.size()) {
      EXPECT(times.lateness > 0 || times.finish == expected_finish);
      return;
    }
    scheduler.extend_prefix(ScheduleLabels(prefix), stops[cut].travel_time,
                            stops[cut].to_segments(), prefix);
  }
}

void test_exact_cover_matches_enumeration(Random& random) {
  constexpr int kRowCount = 4;
  const std::vector<ColumnGroup> groups = {{1 + random.next_int(2), 1.0 * random.next_int(3)},
                                           {1, 0}};
  std::vector<Column> columns(7);
  std::vector<int> masks;
  for (Column& column : columns) {
    masks.push_back(1 << random.next_int(kRowCount) | 1 << random.next_int(kRowCount));
    column = {{}, 1.0 * random.next_int(9), random.next_int(2), static_cast<int>(masks.size()) - 1};
    for (int row = 0; row < kRowCount; ++row) {
      if (masks.back() >> row & 1) column.rows.push_back(row);
    }
  }
  double min_cost = INFINITY;
  for (int subset = 0; subset < 1 << columns.size(); ++subset) {
    int covered = 0;
    int slacks[] = {groups[0].max_count, groups[1].max_count};
    double cost = 0;
    for (const Column& column : columns) {
      if (!(subset >> column.id & 1)) continue;
      const bool is_allowed = --slacks[column.group] >= 0 && !(covered & masks[column.id]);
      cost += is_allowed ? column.cost : INFINITY;
      covered |= masks[column.id];
    }
    if (covered + 1 == 1 << kRowCount)
      min_cost = std::min(min_cost, cost + slacks[0] * groups[0].slack_cost);
  }
  Budget budget(INFINITY, 1, [](double) {});
  CoverLimits limits{INFINITY, kRowCount, 1'000'000, groups};
  EXPECT(find_exact_cover(kRowCount, columns, limits, budget).empty() == (min_cost == INFINITY));
  EXPECT(limits.cost == min_cost);
}

}  // namespace

int main(int, char** arguments) {
  const std::map<std::string, void (*)(Random&)> tests = {
      {"duration_segment_matches_simulation", test_duration_segment_matches_simulation},
      {"duration_segment_merge_is_associative", test_duration_segment_merge_is_associative},
      {"load_segment_matches_simulation", test_load_segment_matches_simulation},
      {"scheduler_matches_enumeration", test_scheduler_matches_enumeration},
      {"exact_cover_matches_enumeration", test_exact_cover_matches_enumeration},
  };
  Random random(0);
  for (int index = 0; index < kCaseCount; ++index) tests.at(arguments[1])(random);
}
