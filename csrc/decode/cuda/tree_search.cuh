// Nearest-neighbour lists from the tree of `city_tree.cuh`. One warp searches it best first, with
// one lane per child of a node, and keeps the list in shared memory.
//
// A leaf's cities enter the list together: each lane takes one key and counts the smaller keys,
// which needs no exchange between lanes. A volume's rounded distance never exceeds that of a city
// inside it, so the search is exact.
#pragma once

#include "decode/cuda/city_tree.cuh"
#include "decode/cuda/list_entries.cuh"

namespace ptrnet::cuda {

// A key's index holds a city, above a tag of this many bits that is sorted along with it.
constexpr int kTagBits = 11;

// Orders cities by squared distance, which is non-negative and so sorts like its bits, and then by
// index.
__device__ inline PackedKey pack_distance_key(Point2 offset, unsigned city, unsigned tag) {
  return pack_key_index(__float_as_uint(offset.squared_norm()), city << kTagBits | tag);
}

// The list of the cities inserted so far.
class RunningList {
 public:
  // A city enters the list if its key is below `key_bound`, or if its distance bits are below its
  // sector's bound.
  struct alignas(16) SharedStorage {
    PackedKey keys[kWarpSize];  // the list, followed by the keys that are being inserted
    unsigned sector_bounds[1 << kBorderCount];
    PackedKey key_bound;
  };

  __device__ explicit RunningList(SharedStorage& storage) : storage_(storage) {
    __syncwarp();  // the previous list's readers must finish first
    const int sector = get_lane_id();
    if (sector < 1 << kBorderCount)
      storage_.sector_bounds[sector] = to_sector_mask(sector) ? ~0u : 0;
    if (get_lane_id() == 0) storage_.key_bound = kMaxPackedKey;
    __syncwarp();
  }

  // A city's tag holds its sector mask above a count of one. The sum of some tags then gives their
  // number in the low bits, and their union gives their sectors.
  static __device__ unsigned make_tag(int sector) {
    return to_sector_mask(sector) << kSectorShift | 1;
  }

  // Returns the city in `slot`, or -1.
  __device__ int get_city(int slot) const {
    return slot < count_ ? unpack_index(storage_.keys[slot]) >> kTagBits : -1;
  }

  // Returns whether a city with this key in one of `sectors` may enter the list.
  __device__ bool accepts(PackedKey key, unsigned sectors) const {
    unsigned max_bound = 0;
#pragma unroll
    for (int sector = kFirstSector; sector <= kLastSector; ++sector) {
      const unsigned bound = storage_.sector_bounds[sector];
      if (sectors & 1u << sector) max_bound = max(max_bound, bound);
    }
    return is_within_bounds(key, max_bound);
  }

  // Inserts one city per lane. `key` is kMaxPackedKey in lanes that have none.
  __device__ void insert_cities(PackedKey key, int sector) {
    for (;;) {
      const bool is_accepted = is_within_bounds(key, storage_.sector_bounds[sector]);
      const unsigned accepted_lanes = warp_ballot(is_accepted);
      if (accepted_lanes == 0) return;
      const int total = count_ + __popc(accepted_lanes);
      const int slot = count_ + __popc(accepted_lanes & get_lower_lane_mask());
      if (is_accepted && slot < kWarpSize) {
        storage_.keys[slot] = key;
        key = kMaxPackedKey;
      }
      select_list(min(total, kWarpSize));
      if (total <= kWarpSize) return;
    }
  }

 private:
  static constexpr int kSectorShift = 4;  // so that kFirstSector is above a count below kWarpSize

  static __device__ unsigned get_distance_bits(PackedKey key) { return key >> 32; }
  static __device__ unsigned get_sector_mask(unsigned tag) {
    return tag >> kSectorShift & kAllSectors;
  }

  __device__ bool is_within_bounds(PackedKey key, unsigned sector_bound) const {
    return (key < storage_.key_bound) | (get_distance_bits(key) < sector_bound);
  }

  // Replaces the first `total` keys with the list that they give, and updates the bounds.
  __device__ void select_list(int total) {
    constexpr int kKeysPerIteration = 8;
    constexpr PackedKey kPadding = kMaxPackedKey << kTagBits;  // is in no sector
    if (get_lane_id() >= total) storage_.keys[get_lane_id()] = kPadding;
    __syncwarp();
    const PackedKey key = storage_.keys[get_lane_id()];
    const unsigned sector_mask = get_sector_mask(unpack_index(key));
    const int free_slots = kNeighbourCount - __popc(warp_or(sector_mask));
    unsigned nearer_sum = 0;
    unsigned nearer_union = 0;
#pragma unroll 1
    for (int first = 0; first < total; first += kKeysPerIteration) {
#pragma unroll
      for (int i = 0; i < kKeysPerIteration; ++i) {
        const PackedKey other = storage_.keys[first + i];
        const unsigned tag = other < key ? unpack_index(other) : 0;
        nearer_sum += tag;
        nearer_union |= tag;
      }
    }
    __syncwarp();

    const ListEntry entry(nearer_sum % kWarpSize, sector_mask, get_sector_mask(nearer_union),
                          free_slots);
    const bool is_listed = get_lane_id() < total && entry.is_listed();
    if (is_listed) storage_.keys[entry.slot] = key;
    if (is_listed && entry.fills_last_free_slot()) storage_.key_bound = key;
    if (entry.is_sector_minimum) {
      // A city at the same distance may have a lower index.
      storage_.sector_bounds[kWarpSize - 1 - __clz(sector_mask)] = get_distance_bits(key) + 1;
    }
    count_ = min(total, kNeighbourCount);
    __syncwarp();
  }

  SharedStorage& storage_;
  int count_ = 0;
};

class TreeSearch {
 public:
  // Returns the list around `origin`. `min_cities` is the tree's array or a tour's copy. The city
  // `excluded` is skipped.
  static __device__ RunningList find_nearest(const AugmentedInstance& instance,
                                             const unsigned* min_cities, Point2 origin,
                                             int excluded, RunningList::SharedStorage& storage) {
    TreeSearch search(instance, min_cities, origin, excluded, storage);
    search.visit_node<kMaxLevels - 1>(0);
    return search.nearest_;
  }

 private:
  __device__ TreeSearch(const AugmentedInstance& instance, const unsigned* min_cities,
                        Point2 origin, int excluded, RunningList::SharedStorage& storage)
      : instance_(instance),
        min_cities_(min_cities),
        origin_(origin),
        excluded_(excluded),
        nearest_(storage) {}

  __device__ Point2 compute_gap(const BoundingVolume& volume) const {
    const auto compute_axis_gap = [&](int axis, float origin) {
      return fmaxf(fmaxf(volume.ranges[axis].low - origin, origin - volume.ranges[axis].high), 0);
    };
    return {compute_axis_gap(0, origin_.x), compute_axis_gap(1, origin_.y)};
  }

  __device__ unsigned compute_overlapped_sectors(const BoundingVolume& volume) const {
    unsigned sectors = instance_.p.weights.has_sectors() ? kAllSectors : 0;
#pragma unroll
    for (int border = 0; border < kBorderCount; ++border) {
      // The sectors whose index has this border's bit set.
      const unsigned beyond = border == 0 ? 0b10101010 : border == 1 ? 0b11001100 : 0b11110000;
      const float origin = project_on_normal(origin_, border);
      if (volume.ranges[2 + border].high <= origin) sectors &= ~beyond;
      if (volume.ranges[2 + border].low > origin) sectors &= beyond;
    }
    return sectors;
  }

  __device__ void visit_leaf(int leaf) {
    const int entry = leaf * kWarpSize + get_lane_id();
    const Point2 point = instance_.get_leaf_points()[entry];
    const unsigned city = min_cities_[entry];
    const int sector = compute_sector(point, origin_) * instance_.p.weights.has_sectors();
    const PackedKey key = pack_distance_key(point - origin_, city, RunningList::make_tag(sector));
    const bool is_absent = city == kNoCity || static_cast<int>(city) == excluded_;
    nearest_.insert_cities(is_absent ? kMaxPackedKey : key, sector);
  }

  // Visits a node's children in order of distance, while any may hold a city that enters the list.
  // The tag of a child's key is its lane. A node above the root has only child 0.
  template <int Level>
  __device__ void visit_node(int node) {
    if constexpr (Level == 0) {
      visit_leaf(node);
    } else {
      const bool is_in_tree = Level < instance_.p.tree.level_count;
      PackedKey key = kMaxPackedKey;
      unsigned sectors = 0;
      if (is_in_tree) {
        const int entry = instance_.p.tree.offsets[Level] + node * kWarpSize + get_lane_id();
        const BoundingVolume volume = instance_.get_volume(entry);
        const unsigned city = min_cities_[entry];
        if (city != kNoCity) key = pack_distance_key(compute_gap(volume), city, get_lane_id());
        sectors = compute_overlapped_sectors(volume);
      }
      do {
        int child = 0;
        if (is_in_tree) {
          if (!nearest_.accepts(key, sectors)) key = kMaxPackedKey;
          const int index = unpack_index(warp_min(key));
          if (index < 0) return;
          child = index & (kWarpSize - 1);
          if (get_lane_id() == child) key = kMaxPackedKey;
        }
        visit_node<Level - 1>(node * kWarpSize + child);
      } while (is_in_tree);
    }
  }

  const AugmentedInstance instance_;
  const unsigned* min_cities_;
  const Point2 origin_;
  const int excluded_;
  RunningList nearest_;
};

}  // namespace ptrnet::cuda
