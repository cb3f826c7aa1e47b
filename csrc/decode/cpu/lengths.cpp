#include "decode/cpu/lengths.h"

#include <algorithm>
#include <atomic>
#include <cmath>

#include "common/threads.h"

namespace ptrnet::cpu {
namespace {

// The minimum work that outweighs the cost of waking a thread.
constexpr int64_t kCitiesPerThread = 1 << 13;

// Returns NaN unless `tour` consists of valid city indices followed only by -1.
template <class Real>
double compute_closed_length(const Real* points, const int64_t* tour, int city_count) {
  int stop_count = city_count;
  while (stop_count > 0 && tour[stop_count - 1] == -1) --stop_count;
  double total = 0;
  for (int stop = 0; stop < stop_count; ++stop) {
    const uint64_t from = tour[stop ? stop - 1 : stop_count - 1];
    const uint64_t to = tour[stop];
    if (std::max(from, to) >= static_cast<uint64_t>(city_count)) return NAN;
    const double dx = double{points[2 * to]} - points[2 * from];
    const double dy = double{points[2 * to + 1]} - points[2 * from + 1];
    const double squared = dx * dx + dy * dy;
    total += std::isnormal(squared) ? std::sqrt(squared) : std::hypot(dx, dy);
  }
  return total;
}

template <class Real>
bool compute_typed_lengths(const Batch& batch, int sample_count, Real* lengths, int thread_count) {
  const auto* points = static_cast<const Real*>(batch.coordinates);
  const int64_t city_count = batch.city_count;
  const int64_t chunk_size = kCitiesPerThread / (city_count + 1) + 1;
  const int64_t tour_count = batch.instance_count * sample_count;
  std::atomic<bool> is_finite{true};
  parallel_for(divide_round_up(tour_count, chunk_size), thread_count, [&](int64_t chunk, int) {
    for (int64_t i = chunk * chunk_size; i < std::min(tour_count, (chunk + 1) * chunk_size); ++i) {
      lengths[i] = compute_closed_length(points + 2 * (i / sample_count) * city_count,
                                         batch.tours + i * city_count, batch.city_count);
      if (!std::isfinite(lengths[i])) is_finite = false;
    }
  });
  return is_finite;
}

}  // namespace

bool compute_tour_lengths(const Batch& batch, int sample_count, void* lengths, int thread_count) {
  return batch.is_float64 ? compute_typed_lengths(batch, sample_count,
                                                  static_cast<double*>(lengths), thread_count)
                          : compute_typed_lengths(batch, sample_count, static_cast<float*>(lengths),
                                                  thread_count);
}

}  // namespace ptrnet::cpu
