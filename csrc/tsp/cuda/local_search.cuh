// One warp's iterated 3-opt search. All 32 lanes make each call.
//
// A move removes the edges (t1, t2), (t3, t4) and (t5, t6), and adds (t2, t3), (t4, t5) and
// (t6, t1). The lanes first evaluate every t3 and t4 for one t2, then every t5 and t6 for those
// with a positive partial gain. The best move is applied. An asymmetric instance gets only the move
// that swaps two segments, which reverses nothing.
#pragma once

#include "tsp/cuda/candidates.cuh"
#include "tsp/cuda/tour.cuh"

namespace ptrnet::tsp::cuda {

// Smaller gains could come from flushing subnormal costs to zero.
constexpr float kMinGain = 0x1p-100f;

// A linear congruential generator, whose upper bits are used.
struct RandomStream {
  unsigned state;

  __device__ int next_int(int limit) {
    state = state * 747796405u + 2891336453u;
    return static_cast<int>(uint64_t{state} * unsigned(limit) >> 32);
  }
};

// The cities whose edges are still to be examined. The last one in is the first one out, which
// follows a chain of moves further from a kick than a queue does.
struct CityStack {
  uint16_t* cities;
  uint8_t* is_pushed;  // always true for the dummy node
  int size = 0;

  // `storage` has 3 * node_capacity bytes.
  __device__ CityStack(char* storage, int node_capacity)
      : cities(reinterpret_cast<uint16_t*>(storage)),
        is_pushed(reinterpret_cast<uint8_t*>(cities + node_capacity)) {}

  __device__ void fill(int city_count) {
#pragma unroll 1
    for (int i = get_lane_id(); i <= city_count; i += kWarpSize) {
      cities[i] = i;
      is_pushed[i] = true;
    }
    size = city_count;
    __syncwarp();
  }

  __device__ void clear() {
#pragma unroll 1
    for (int i = get_lane_id(); i < size; i += kWarpSize) is_pushed[cities[i]] = false;
    size = 0;
    __syncwarp();
  }

  // The voting lanes must have distinct nodes. A warp barrier must precede and follow.
  __device__ void push(int node, bool vote) {
    const bool is_new = vote && !is_pushed[node];
    const unsigned lanes = warp_ballot(is_new);
    if (is_new) {
      is_pushed[node] = true;
      cities[size + __popc(lanes & get_lower_lane_mask())] = node;
    }
    size += __popc(lanes);
  }

  __device__ int pop() {
    const int city = cities[--size];
    if (get_lane_id() == 0) is_pushed[city] = false;
    return city;
  }
};

// A move is one word of these fields. An offset counts positions from t2, away from t1.
struct Move {
  static constexpr unsigned kOffsetMask = 2 * kMaxCityCount - 1;  // the offset of t5; 0 in 2-opt
  static constexpr int kOffset3Shift = 16;                        // the offset of t3
  static constexpr unsigned kT4Follows = 1 << 11;
  static constexpr unsigned kT6Follows = 1 << 12;
  static constexpr unsigned kForward = 1 << 13;
};

// The first two removed edges of a move.
struct alignas(16) PartialMove {
  float gain;
  unsigned move;
  int t4;
  int step;  // 1 if t2 is the successor of t1, else -1
};

template <class Graph>
struct LocalSearch {
  static constexpr int kTourOffset = kWarpSize * sizeof(PartialMove);

  const Graph& graph;
  const uint16_t* incoming;  // candidate lists
  const uint16_t* outgoing;
  Tour tour;
  PartialMove* partial_moves;  // [kWarpSize]
  CityStack stack;

  // The sum of the hashes of the added edges, less those of the removed ones, since the last kick
  // began. At 0 the descent has returned to the tour before the kick, and stops. Each edge
  // is counted twice, so an odd value disables the test.
  unsigned edge_hash;

  __device__ LocalSearch(const Graph& graph, const uint16_t* incoming, const uint16_t* outgoing,
                         char* storage, int node_capacity)
      : graph(graph),
        incoming(incoming),
        outgoing(outgoing),
        tour(storage + kTourOffset, node_capacity, graph.node_count),
        partial_moves(reinterpret_cast<PartialMove*>(storage)),
        stack(storage + kTourOffset + Tour::get_storage_bytes(node_capacity), node_capacity) {}

  __device__ double compute_length() const {
    double length = 0;
#pragma unroll 1
    for (int node = get_lane_id(); node < tour.size; node += kWarpSize) {
      length += graph.compute_cost(node, tour.entries[node].get_adjacent(true));
    }
    return warp_sum(length);
  }

  // Makes the next descent examine every city.
  __device__ void push_all_cities() {
    stack.fill(graph.city_count);
    edge_hash = 1;
  }

  // Returns false if the descent stopped at the tour from before the kick.
  __device__ bool descend() {
    while (stack.size > 0) {
      improve_city(stack.pop());
      if (edge_hash == 0) {
        stack.clear();
        return false;
      }
    }
    return true;
  }

  // A double bridge on three short adjacent segments: A B C D becomes A D C B. No asymmetric
  // move can turn a segment around, so a kick sometimes does.
  __device__ void kick(RandomStream& random, int max_segment_length) {
    const int max_length = min(max_segment_length, tour.size / 2);
    for (;;) {
      const int start = random.next_int(tour.size);
      const int b = 1 + random.next_int(max_length);
      const int c = 1 + random.next_int(max_length);
      const int d = 1 + random.next_int(max_length);
      if (b + c + d > tour.size - 2) continue;

      const int cut = (get_lane_id() >= 2 ? b : 0) + (get_lane_id() >= 4 ? c : 0) +
                      (get_lane_id() >= 6 ? d : 0);
      const int node = tour.order[tour.wrap_position(start + cut - 1 + get_lane_id() % 2)];
      if (graph.is_path() &&
          warp_ballot(graph.is_fixed_edge(node, shuffle_from_lane(node, get_lane_id() ^ 1)) &&
                      get_lane_id() < 8)) {
        continue;
      }
      __syncwarp();
      edge_hash = 0;
      record_change(node, get_lane_id() ^ 5, 8);
      const auto orient_segment = [&](int offset, int length) {
        const Segment segment{tour.wrap_position(start + offset), 1, length};
        const bool is_reversed =
            !graph.metric.is_symmetric && random.next_int(5) == 0 && !contains_dummy(segment);
        edge_hash |= is_reversed;
        return tour.reverse_segment(segment, is_reversed);
      };
      const Segment first = orient_segment(b + c, d);
      const Segment second = orient_segment(b, c);
      tour.write_segments(start, first, second, orient_segment(0, b));
      return;
    }
  }

 private:
  // Reversing such a segment would exchange the start and the end of a path.
  __device__ bool contains_dummy(Segment segment) const {
    return graph.is_path() && tour.wrap_position(tour.entries[graph.city_count].position -
                                                 segment.first) < segment.length;
  }

  // Lanes 2i and 2i + 1, below `count`, have the nodes of a removed edge. Each is about to be
  // joined to the node of lane `partner`.
  __device__ void record_change(int node, int partner, int count) {
    unsigned hash = (node + 1) * 0x9e3779b1u;
    hash ^= hash >> 15;
    const unsigned change =
        hash * (shuffle_from_lane(hash, partner) - shuffle_from_lane(hash, get_lane_id() ^ 1));
    edge_hash += warp_sum(get_lane_id() < count ? change : 0);

    // Both ends of a segment of length 1 are the same node.
    const int next_node =
        shuffle_from_lane(node, get_lane_id() + 1 < count ? get_lane_id() + 1 : 0);
    stack.push(node, get_lane_id() < count && node != next_node);
  }

  __device__ void apply_move(int origin, unsigned move) {
    const int step = move & Move::kForward ? 1 : -1;
    const int offset3 = move >> Move::kOffset3Shift;
    const int offset5 = move & Move::kOffsetMask;
    const bool t4_follows = move & Move::kT4Follows;
    const bool t6_follows = move & Move::kT6Follows;

    // The removed edges cut off two segments B and C after t1. In a 2-opt move, C is empty.
    const bool is_two_opt = !t6_follows && offset5 == 0;
    const int second_cut = offset3 + t4_follows;
    const int third_cut = is_two_opt ? second_cut : offset5 + t6_follows;
    const int b_length = min(second_cut, third_cut);
    const int c_length = max(second_cut, third_cut) - b_length;
    const bool is_b_reversed = is_two_opt || t4_follows != t6_follows;
    const bool is_c_reversed = !is_two_opt && !t6_follows;
    const bool is_swap = t6_follows || !(is_two_opt || t4_follows);

    // Each hexadecimal digit, from the lowest, is the partner of one lane.
    unsigned partners = is_b_reversed ? 0x120453 : is_c_reversed ? 0x201534 : 0x210543;
    if (!is_swap) partners = is_c_reversed ? 0x315042 : 0x001032;
    const int cut = (get_lane_id() >= 2 ? b_length : 0) + (get_lane_id() >= 4 ? c_length : 0);
    const int node = tour.order[tour.wrap_position(origin + step * (cut - 1 + get_lane_id() % 2))];
    record_change(node, partners >> 4 * (get_lane_id() % 8) & 7, c_length ? 6 : 4);

    const Segment b = tour.reverse_segment({origin, step, b_length}, is_b_reversed);
    const Segment c = tour.reverse_segment(
        {tour.wrap_position(origin + step * b_length), step, c_length}, is_c_reversed);
    const Segment rest{tour.wrap_position(origin + step * (b_length + c_length)), step,
                       tour.size - b_length - c_length};
    tour.reconnect(rest, is_swap ? c : b, is_swap ? b : c);
  }

  // Applies the best move that removes an edge of `t2`, if any shortens the tour.
  __device__ void improve_city(int t2) {
    const TourEntry entry2 = tour.entries[t2];
    const auto get_offset = [&](TourEntry entry, int step) -> int {
      const unsigned offset = (entry.position - entry2.position) * step;
      return min(offset, offset + tour.size);
    };
    const auto get_candidate = [&](int node, bool is_forward) {
      // Indexing the conditional itself makes GCC 12's UBSan read an uninitialised index.
      const uint16_t* lists = is_forward ? incoming : outgoing;
      return lists[node * kCandidateCount + get_lane_id() % kCandidateCount];
    };
    const bool is_symmetric = graph.metric.is_symmetric;
    float best_gain = 0;
    unsigned best_move;
    int partial_count;

    {  // A lane for each direction, side of t4 and candidate t3.
      const bool is_forward = get_lane_id() & 16;
      const bool t4_follows = get_lane_id() & 8;
      const auto node1 = graph.load_node(entry2.get_adjacent(!is_forward));
      const auto node2 = graph.load_node(t2);
      const auto node3 = graph.load_node(get_candidate(t2, is_forward));
      const TourEntry entry3 = tour.entries[node3.index];
      const auto node4 = graph.load_node(entry3.get_adjacent(is_forward == t4_follows));
      const int step = is_forward ? 1 : -1;
      const int offset3 = get_offset(entry3, step);

      const float first_gain = graph.add_removal_gain(-graph.compute_cost(node3, node2, is_forward),
                                                      node1, node2, is_forward);
      const float gain = graph.add_removal_gain(first_gain, node3, node4, is_forward);
      const float two_opt_gain = gain - graph.compute_cost(node1, node4);
      const bool is_viable = first_gain > 0 && gain > 0 && offset3 > 1 && offset3 < tour.size - 1 &&
                             (is_symmetric || t4_follows);
      const unsigned viable_lanes = warp_ballot(is_viable);
      if (!viable_lanes) return;

      partial_count = __popc(viable_lanes);
      best_move = offset3 << Move::kOffset3Shift | (is_forward ? Move::kForward : 0) |
                  (t4_follows ? Move::kT4Follows : 0);
      if (is_viable) {
        partial_moves[__popc(viable_lanes & get_lower_lane_mask())] = {gain, best_move, node4.index,
                                                                       step};
      }
      if (is_viable && !t4_follows) best_gain = fmaxf(two_opt_gain, 0);
      __syncwarp();
    }

    // A lane for each partial move and candidate t5.
#pragma unroll 1
    for (int base = 0; base < partial_count; base += kWarpSize / kCandidateCount) {
      const PartialMove partial =
          partial_moves[min(base + get_lane_id() / kCandidateCount, partial_count - 1)];
      const int offset3 = partial.move >> Move::kOffset3Shift;
      const bool is_forward = partial.step > 0;
      const bool t4_follows = partial.move & Move::kT4Follows;
      const auto node1 = graph.load_node(entry2.get_adjacent(!is_forward));
      const auto node4 = graph.load_node(partial.t4);
      const auto node5 = graph.load_node(get_candidate(node4.index, is_forward));
      const TourEntry entry5 = tour.entries[node5.index];
      const int offset5 = get_offset(entry5, partial.step);
      const float open_gain = partial.gain - graph.compute_cost(node5, node4, is_forward);
      const auto close_move = [&](bool t6_follows) {
        const auto node6 = graph.load_node(entry5.get_adjacent(is_forward == t6_follows));
        return graph.add_removal_gain(open_gain, node5, node6, is_forward) -
               graph.compute_cost(node1, node6, is_forward);
      };

      const auto keep_if_best = [&](bool is_legal, float gain, unsigned flags) {
        const bool is_best = is_legal & (gain > best_gain);
        best_gain = is_best ? gain : best_gain;
        best_move = is_best ? partial.move | offset5 | flags : best_move;
      };

      // The conditions on `offset5` keep the tour one cycle.
      keep_if_best(offset5 < offset3 - !t4_follows, close_move(true), Move::kT6Follows);
      if (is_symmetric) {
        keep_if_best((offset5 > 0) & ((offset5 <= offset3) == t4_follows), close_move(false), 0);
      }
    }

    // Floats that are not negative order as their bits do.
    const unsigned key = ~__float_as_uint(fabsf(best_gain));
    const unsigned best_key = warp_min(key);
    __syncwarp();
    if (best_key >= ~__float_as_uint(kMinGain)) return;
    apply_move(entry2.position,
               shuffle_from_lane(best_move, find_first_lane(warp_ballot(key == best_key))));
  }
};

}  // namespace ptrnet::tsp::cuda
