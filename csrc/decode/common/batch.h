// The arguments of a decode on either device.
#pragma once

#include <cstdint>

#include "common/inline.h"

namespace ptrnet {

PTRNET_INLINE int64_t divide_round_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

struct Batch {
  const void* coordinates;  // [instance_count, city_count, 2], contiguous
  bool is_float64;          // whether `coordinates` holds doubles or floats
  const int64_t* lengths;   // [instance_count], or null if no instance is padded
  int64_t* tours;           // [instance_count, sample_count, city_count], padded with -1
  int64_t instance_count;
  int city_count;

  PTRNET_INLINE double get_coordinate(int64_t instance, int city, int axis) const {
    const int64_t index = (instance * city_count + city) * 2 + axis;
    return is_float64 ? static_cast<const double*>(coordinates)[index]
                      : static_cast<const float*>(coordinates)[index];
  }

  // Returns an instance's number of cities, clamped to [0, city_count] so that unchecked `lengths`
  // cannot cause an out-of-bounds access.
  PTRNET_INLINE int get_length(int64_t instance) const {
    if (!lengths || lengths[instance] > city_count) return city_count;
    return lengths[instance] < 0 ? 0 : static_cast<int>(lengths[instance]);
  }
};

// See `SamplingParams` in `ptrnet_fast/base/sampling.py`. Null arrays select greedy decoding.
struct SamplingParams {
  const int64_t* seeds;         // [instance_count, sample_count]
  const int64_t* first_cities;  // [instance_count, sample_count]
  int sample_count;
  float temperature;
  int greedy_sample_count = 0;  // leading samples that use temperature 0

  PTRNET_INLINE float get_temperature(int sample) const {
    return sample < greedy_sample_count ? 0 : temperature;
  }

  PTRNET_INLINE uint32_t get_seed(int64_t tour) const {
    return seeds ? static_cast<uint32_t>(seeds[tour]) : 0;
  }

  // Returns the forced first city, or -1 if the model chooses it.
  PTRNET_INLINE int get_first_city(int64_t tour, int length) const {
    const bool is_given = first_cities && first_cities[tour] >= 0 && first_cities[tour] < length;
    return is_given ? static_cast<int>(first_cities[tour]) : -1;
  }
};

}  // namespace ptrnet
