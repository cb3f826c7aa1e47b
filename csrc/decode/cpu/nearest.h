// Nearest-neighbour lists, as defined in `ptrnet_fast/model/nearest.py`. One thread searches the
// tree; vector lanes split a node's children. A box's rounded distance never exceeds that of a city
// inside it, so the search is exact.
#pragma once

#include "decode/cpu/city_tree.h"
#include "decode/cpu/simd.h"

namespace ptrnet::cpu::PTRNET_ISA {

// Orders cities by squared distance and then by index. It holds the bits of both under the exponent
// of a normal double, so that keys sort with branch-free min and max instructions.
using PackedKey = double;
constexpr uint64_t kKeyExponent = uint64_t{1} << 62;

PTRNET_INLINE PackedKey pack_key_index(float squared, int city) {
  return bit_cast<PackedKey>(kKeyExponent | uint64_t{bit_cast<uint32_t>(squared)} << kCityBits |
                             city);
}
PTRNET_INLINE int unpack_index(PackedKey key) { return bit_cast<uint64_t>(key) & kNoCity; }
PTRNET_INLINE float unpack_squared_distance(PackedKey key) {
  return bit_cast<float>(static_cast<uint32_t>(bit_cast<uint64_t>(key) >> kCityBits));
}

// Returns a sentinel above every city's key: all squared distances are below 64.
PTRNET_INLINE PackedKey get_max_key() { return pack_key_index(64, kNoCity); }

// The origin of a search and the set of eligible cities.
struct Query {
  const CityTree& tree;
  const int* min_cities;  // the tree's, or a tour's copy without the visited cities
  Point2 origin;
  int excluded;  // the position of a city to exclude, or -1
};

// Inserts `key` into the ascending `keys`, and drops the largest.
PTRNET_INLINE void insert_key(PackedKey (&keys)[kNeighbourCount], PackedKey key) {
#pragma GCC unroll 8
  for (int i = kNeighbourCount - 1; i > 0; --i) keys[i] = max(keys[i - 1], min(keys[i], key));
  keys[0] = min(keys[0], key);
}

struct Child {
  int index;
  PackedKey key;  // a lower bound of the keys in its subtree
};

// Returns the nearest of the children whose bits are set in `children`.
PTRNET_INLINE Child find_nearest_child(unsigned children, const float* squared,
                                       const int* min_cities) {
  uint64_t best = UINT64_MAX;  // a key without its exponent, then the child's index
  for (; children; children &= children - 1) {
    const int child = __builtin_ctz(children);
    const uint64_t key = bit_cast<uint64_t>(pack_key_index(squared[child], min_cities[child]));
    const uint64_t packed_child = (key - kKeyExponent) * kFanout + child;
    best = packed_child < best ? packed_child : best;
  }
  return {static_cast<int>(best % kFanout), bit_cast<PackedKey>(best / kFanout + kKeyExponent)};
}

// One tree traversal that collects the nearest cities and, with `Sectors`, the nearest city of each
// sector.
template <bool Sectors>
class TreeSearch {
 public:
  PTRNET_INLINE explicit TreeSearch(const Query& query) : query_(query) {
    for (PackedKey& key : keys_) key = get_max_key();
    if constexpr (Sectors) {
      for (PackedKey& key : sector_minima_) key = get_max_key();
      for (int b = 0; b < kBorderCount; ++b) projections_[b] = project_on_normal(query.origin, b);
    }
    visit_node(query.tree.level_count - 1, 0);
    if constexpr (Sectors) insert_sector_minima();
  }

  PTRNET_INLINE void write_cities(int* cities) const {
    for (int i = 0; i < kNeighbourCount; ++i) cities[i] = unpack_index(keys_[i]);
  }

 private:
  static constexpr int kOrderedLeafCount = 3;

  PTRNET_INLINE PackedKey get_last_key() const { return keys_[kNeighbourCount - 1]; }
  PTRNET_INLINE Vec get_sector_bound(int sector) const {
    return broadcast(unpack_squared_distance(sector_minima_[sector]));
  }

  // Returns, for the boxes from `entry` on, the squared distance above which a box is pruned.
  PTRNET_INLINE Vec compute_box_bounds(int entry) const {
    Vec bound = broadcast(unpack_squared_distance(get_last_key()));
    if constexpr (Sectors) {
      Vec low[kBorderCount];
      Vec high[kBorderCount];
      for (int b = 0; b < kBorderCount; ++b) {
        low[b] = load(query_.tree.low[2 + b] + entry);
        high[b] = load(query_.tree.high[2 + b] + entry);
      }
#pragma GCC unroll 6
      for (int sector = kFirstSector; sector <= kLastSector; ++sector) {
        const auto overlaps_half_plane = [&](int b) {
          return sector >> b & 1 ? high[b] > projections_[b] : low[b] <= projections_[b];
        };
        bound = overlaps_half_plane(0) & overlaps_half_plane(1) & overlaps_half_plane(2)
                    ? max(bound, get_sector_bound(sector))
                    : bound;
      }
    }
    return bound;
  }

  // Returns the pruning bounds of the cities from `position` on, and writes their sectors.
  PTRNET_INLINE Vec compute_city_bounds(int position, int* sectors) const {
    const Vec bound = broadcast(unpack_squared_distance(get_last_key()));
    if constexpr (!Sectors) return bound;
    Ints sector{};
    for (int b = 0; b < kBorderCount; ++b) {
      sector = load(query_.tree.low[2 + b] + position) > projections_[b] ? sector | 1 << b : sector;
    }
    std::memcpy(sectors, &sector, sizeof sector);
    Vec sector_bound{};
#pragma GCC unroll 6
    for (int s = kFirstSector; s <= kLastSector; ++s)
      sector_bound = sector == s ? get_sector_bound(s) : sector_bound;
    return max(bound, sector_bound);
  }

  PTRNET_INLINE unsigned get_eligible_mask(int entry) const {
    return to_bit_mask(Ints(load(query_.min_cities + entry)) != kNoCity);
  }

  // Returns whether a box at the same distance as a sector's nearest city may hold a lower index.
  PTRNET_INLINE bool may_win_tie(PackedKey box_key) const {
    bool may_win = false;
    for (int sector = kFirstSector; sector <= kLastSector; ++sector) {
      may_win |=
          box_key < sector_minima_[sector] &&
          unpack_squared_distance(box_key) == unpack_squared_distance(sector_minima_[sector]);
    }
    return may_win;
  }

  void scan_leaf(int first) {
    float squared[kFanout];
    int sectors[kFanout];
    unsigned mask = 0;
    for (int i = 0; i < kFanout; i += kLanes) {
      const Vec dx = load(query_.tree.low[0] + first + i) - query_.origin.x;
      const Vec dy = load(query_.tree.low[1] + first + i) - query_.origin.y;
      const Vec distance = dx * dx + dy * dy;
      store(squared + i, distance);
      mask |= (to_bit_mask(distance <= compute_city_bounds(first + i, sectors + i)) &
               get_eligible_mask(first + i))
              << i;
    }
    if (unsigned(query_.excluded - first) < kFanout) mask &= ~(1u << (query_.excluded - first));

    PackedKey keys[kNeighbourCount];  // in registers
    for (int i = 0; i < kNeighbourCount; ++i) keys[i] = keys_[i];
    for (; mask; mask &= mask - 1) {
      const int child = __builtin_ctz(mask);
      const PackedKey key = pack_key_index(squared[child], query_.min_cities[first + child]);
      insert_key(keys, key);
      if constexpr (Sectors)
        sector_minima_[sectors[child]] = min(sector_minima_[sectors[child]], key);
    }
    for (int i = 0; i < kNeighbourCount; ++i) keys_[i] = keys[i];
  }

  void visit_node(int level, int first) {
    if (level == 0) return scan_leaf(first);
    const CityTree& tree = query_.tree;
    const int entry = tree.offsets[level] + first;
    float squared[kFanout];
    float bounds[kFanout];
    unsigned pending = 0;
    for (int i = 0; i < kFanout; i += kLanes) {
      const auto compute_gap = [&](int axis, float origin) {
        const Vec low = load(tree.low[axis] + entry + i);
        const Vec high = load(tree.high[axis] + entry + i);
        return max(max(low - origin, origin - high), Vec{});
      };
      const Vec dx = compute_gap(0, query_.origin.x);
      const Vec dy = compute_gap(1, query_.origin.y);
      store(squared + i, dx * dx + dy * dy);
      pending |= get_eligible_mask(entry + i) << i;
    }

    // Visit the child that contains the origin first, which tightens the bounds, and then the
    // others by distance.
    int visit_count = 0;
    if (const unsigned child = (query_.excluded >> kFanoutBits * level) - first; child < kFanout) {
      visit_node(level - 1, (first + child) * kFanout);
      pending &= ~(1u << child);
      ++visit_count;
    }
    for (;; ++visit_count) {
      unsigned within_bounds = 0;
      for (int i = 0; i < kFanout; i += kLanes) {
        store(bounds + i, compute_box_bounds(entry + i));
        within_bounds |= to_bit_mask(load(squared + i) <= load(bounds + i)) << i;
      }
      if ((pending &= within_bounds) == 0) return;
      if (Sectors && level == 1 && visit_count >= kOrderedLeafCount) break;

      const auto [child, key] = find_nearest_child(pending, squared, query_.min_cities + entry);
      if (key < get_last_key() ||
          (Sectors && (squared[child] < bounds[child] || may_win_tie(key)))) {
        visit_node(level - 1, (first + child) * kFanout);
      } else if (!Sectors) {
        return;  // all children have the same bound, so the farther ones are pruned too
      }
      pending ^= 1u << child;
    }
    // The bounds have nearly converged, so scanning a leaf costs less than updating them.
    for (; pending; pending &= pending - 1) scan_leaf((first + __builtin_ctz(pending)) * kFanout);
  }

  // Each sector minimum that is not among the nearest cities replaces the last listed city that is
  // no sector minimum.
  PTRNET_INLINE void insert_sector_minima() {
    unsigned unlisted = 0;
    unsigned replaceable = 0;
    for (int sector = kFirstSector; sector <= kLastSector; ++sector) {
      unlisted |=
          ((sector_minima_[sector] > get_last_key()) & (sector_minima_[sector] < get_max_key()))
          << sector;
    }
    int cities[kNeighbourCount];
    int is_sector_minimum[kNeighbourCount] = {};
    write_cities(cities);
    for (int sector = kFirstSector; sector <= kLastSector; ++sector) {
#pragma GCC unroll 1
      for (int i = 0; i < kNeighbourCount; ++i)
        is_sector_minimum[i] |= cities[i] == unpack_index(sector_minima_[sector]);
    }
    for (int i = 0; i < kNeighbourCount; ++i) replaceable |= !is_sector_minimum[i] << i;

    for (; unlisted; unlisted &= unlisted - 1) {
      const int slot = 31 - __builtin_clz(replaceable);
      replaceable ^= 1u << slot;
      for (int i = 0; i < kNeighbourCount - 1; ++i) keys_[i] = keys_[i + (i >= slot)];
      keys_[kNeighbourCount - 1] = get_max_key();
      insert_key(keys_, sector_minima_[__builtin_ctz(unlisted)]);
    }
  }

  const Query query_;
  PackedKey keys_[kNeighbourCount];  // ascending
  PackedKey sector_minima_[1 << kBorderCount];
  float projections_[kBorderCount];  // of the origin
};

// Writes kNeighbourCount cities, nearest first, padded with kNoCity.
PTRNET_INLINE void find_nearest_cities(const Query& query, int* cities) {
  if (query.tree.has_sectors) return TreeSearch<true>(query).write_cities(cities);
  TreeSearch<false>(query).write_cities(cities);
}

// Removes the city at `position` from `min_cities`, a copy of the tree's array.
inline void remove_city(const CityTree& tree, int* min_cities, int position) {
  const int city = min_cities[position];
  min_cities[position] = kNoCity;
  for (int level = 1; level < tree.level_count; ++level) {
    position /= kFanout;
    int& parent = min_cities[tree.offsets[level] + position];
    if (parent != city) return;
    const int* children = min_cities + tree.offsets[level - 1] + position * kFanout;
    int min_city = kNoCity;
    for (int i = 0; i < kFanout; ++i) min_city = children[i] < min_city ? children[i] : min_city;
    parent = min_city;
  }
}

}  // namespace ptrnet::cpu::PTRNET_ISA
