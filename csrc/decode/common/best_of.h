// The candidate tours of `best_decode`. C++ port of `ptrnet_fast/backends/best_of.py`.
//
// Each augmentation of an instance is decoded as a separate instance, `starts * samples` times.
#pragma once

#include "decode/common/batch.h"

namespace ptrnet {

// Lengths within this factor are ties: rotations of one tour differ only by rounding.
constexpr double kLengthTieFactor = 1 + 1e-12;

struct BestOfParams {
  int reflections;
  int starts;
  int samples;
  float temperature;
  int64_t first_seed;

  PTRNET_INLINE int get_tours_per_reflection() const { return starts * samples; }

  // `tour` indexes one augmentation's tours. The first `starts` are greedy and the rest are
  // sampled.
  PTRNET_INLINE int64_t get_seed(int tour) const { return first_seed + tour - starts; }

  // Returns the rank of the tour's first city by distance from the corner, or -1 if the model
  // chooses it.
  PTRNET_INLINE int get_start_rank(int tour) const { return tour % starts - 1; }

  PTRNET_INLINE SamplingParams make_sampling_params(const int64_t* seeds,
                                                    const int64_t* first_cities) const {
    return {seeds, first_cities, get_tours_per_reflection(), temperature, starts};
  }
};

// Applies one of the square's eight symmetries to (x, y).
PTRNET_INLINE void reflect_point(int symmetry, double x, double y, double* reflected) {
  const int sign_pattern = symmetry % 4;
  const bool is_transposed = symmetry >= 4;
  reflected[is_transposed] = sign_pattern == 1 || sign_pattern == 3 ? -x : x;
  reflected[!is_transposed] = sign_pattern == 1 || sign_pattern == 2 ? -y : y;
}

}  // namespace ptrnet
