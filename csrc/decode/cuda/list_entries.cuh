// The rule that selects a nearest-neighbour list, as defined in `ptrnet_fast/model/nearest.py`: the
// nearest city of each sector, and the nearest other cities in the remaining slots. Each lane
// applies it to its own entries, in registers.
#pragma once

#include "common/cuda/warp.cuh"
#include "decode/common/sectors.h"

namespace ptrnet::cuda {

// A sector mask has bit s set for sector s.
constexpr unsigned kAllSectors = (2u << kLastSector) - (1u << kFirstSector);

__device__ inline unsigned to_sector_mask(int sector) { return 1u << sector & kAllSectors; }

// One eligible city's position in a list.
struct ListEntry {
  // `rank` is the number of nearer eligible cities and `nearer_sectors` the mask of their sectors.
  // `free_slots` is kNeighbourCount minus the number of sectors that have an eligible city.
  __device__ ListEntry(int rank, unsigned sector_mask, unsigned nearer_sectors, int free_slots) {
    is_sector_minimum = sector_mask & ~nearer_sectors;
    // The nearer cities include one sector minimum for each of their sectors.
    excess = rank - __popc(nearer_sectors) - free_slots;
    slot = rank - max(excess, 0);
  }

  __device__ bool is_listed() const { return is_sector_minimum || excess < 0; }
  __device__ bool fills_last_free_slot() const { return !is_sector_minimum && excess == -1; }

  bool is_sector_minimum;
  int excess;  // nearer cities that are no sector minimum, minus `free_slots`
  int slot;    // if `is_listed()`
};

}  // namespace ptrnet::cuda
