// Nearest-neighbour lists of small instances, as defined in `ptrnet_fast/model/nearest.py`. Each
// city has a list of all cities sorted by distance, in global memory.
//
// A warp holds one sorted list, with four entries per lane. Ballots then give each entry its slot
// in the result, if any, without a loop or a distance computation.
#pragma once

#include "decode/cuda/augmented_instance.cuh"
#include "decode/cuda/list_entries.cuh"

namespace ptrnet::cuda {

__device__ inline unsigned extract_byte(unsigned word, int i) {
  return __byte_perm(word, 0, 0x4440 + i);
}

// Sorts the entries by distance and then by city, and returns the cities in the low bits of `keys`.
//
// It first sorts 32-bit keys that hold a truncated distance, at half the cost. Only if two of those
// distances are equal does it sort again with exact ones.
__device__ inline void sort_cities(const unsigned (&distance_bits)[ListPart::kEntries],
                                   unsigned (&keys)[ListPart::kEntries]) {
  constexpr int kEntries = ListPart::kEntries;
  constexpr unsigned kCityMask = kMaxSortedCities - 1;
#pragma unroll
  for (int i = 0; i < kEntries; ++i) {
    keys[i] = (distance_bits[i] << 1 & ~kCityMask) | (i * kWarpSize + get_lane_id());
  }
  warp_sort(keys);

  const unsigned lower_lane_key = __shfl_up_sync(kAllLanes, keys[kEntries - 1], 1);
  bool has_tie = get_lane_id() > 0 && (lower_lane_key ^ keys[0]) <= kCityMask;
#pragma unroll
  for (int i = 1; i < kEntries; ++i) has_tie |= (keys[i - 1] ^ keys[i]) <= kCityMask;
  if (warp_ballot(has_tie)) {
    PackedKey exact_keys[kEntries];
#pragma unroll
    for (int i = 0; i < kEntries; ++i) {
      exact_keys[i] = pack_key_index(distance_bits[i], i * kWarpSize + get_lane_id());
    }
    warp_sort(exact_keys);
#pragma unroll
    for (int i = 0; i < kEntries; ++i) keys[i] = unpack_index(exact_keys[i]);
  }
}

// One warp sorts the nodes by distance from `origin`. Indices beyond the last node sort last.
__device__ inline ListPart sort_by_distance(const AugmentedInstance& instance, Point2 origin) {
  constexpr int kEntries = ListPart::kEntries;
  const int node_count = instance.get_node_count();
  const auto get_point = [&](int city) { return instance.get_points()[min(city, node_count - 1)]; };
  unsigned distance_bits[kEntries];
#pragma unroll
  for (int i = 0; i < kEntries; ++i) {
    const int city = i * kWarpSize + get_lane_id();
    // All squared distances are below 64. Those of the padding are distinct, to avoid ties.
    distance_bits[i] = __float_as_uint(city < node_count ? (get_point(city) - origin).squared_norm()
                                                         : 64.0f + city);
  }
  unsigned keys[kEntries];
  sort_cities(distance_bits, keys);

  ListPart part{};
#pragma unroll
  for (int i = 0; i < kEntries; ++i) {
    const unsigned city = keys[i] % kMaxSortedCities;
    part.cities |= city << 8 * i;
    part.sectors |= to_sector_mask(compute_sector(get_point(city), origin)) << 8 * i;
  }
  if (!instance.p.weights.has_sectors()) part.sectors = 0;
  return part;
}

// One warp writes the list of the cities for which is_eligible(city) is true: the nearest city of
// each sector, and the nearest others in the remaining slots. Slots that get no city are not
// written.
template <class IsEligible>
__device__ inline void write_list(const ListPart part, IsEligible is_eligible, int* list) {
  constexpr int kEntries = ListPart::kEntries;
  bool eligible[kEntries];
  unsigned sectors[kEntries];
  unsigned lane_sectors = 0;
  int eligible_before = 0;
#pragma unroll
  for (int i = 0; i < kEntries; ++i) {
    eligible[i] = is_eligible(extract_byte(part.cities, i));
    lane_sectors |= sectors[i] = eligible[i] ? extract_byte(part.sectors, i) : 0;
    eligible_before += __popc(warp_ballot(eligible[i]) & get_lower_lane_mask());
  }

  int free_slots = kNeighbourCount;
  unsigned seen = 0;  // the sectors of the preceding entries
#pragma unroll
  for (int sector = kFirstSector; sector <= kLastSector; ++sector) {
    const unsigned lanes = warp_ballot(lane_sectors & 1u << sector);
    free_slots -= lanes != 0;
    seen |= lanes & get_lower_lane_mask() ? 1u << sector : 0;
  }

#pragma unroll
  for (int i = 0; i < kEntries; ++i) {
    const ListEntry entry(eligible_before, sectors[i], seen, free_slots);
    if (eligible[i] && entry.is_listed()) list[entry.slot] = extract_byte(part.cities, i);
    seen |= sectors[i];
    eligible_before += eligible[i];
  }
  __syncwarp();
}

}  // namespace ptrnet::cuda
