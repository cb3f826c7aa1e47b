// The arguments of `solve_batch`, and the parts of their interpretation that both devices share.
#pragma once

#include <cstdint>

#include "common/inline.h"
#include "common/metric_type.h"

namespace ptrnet::tsp {

// The largest coordinate or matrix entry, such that a sum of costs stays finite.
constexpr double kMaxBatchMagnitude = 1e290;

// In `starts` or `ends`, leaves an endpoint free. Any other negative value is invalid.
constexpr int64_t kFreeEndpoint = INT64_MIN;

// All arrays are contiguous and on one device. Optional arrays may be null.
struct BatchParams {
  const void* data;  // points [batch_size, city_count, 2], or matrices if `metric` is kMatrix
  bool is_float64;
  MetricType metric;  // kEuclidean, kManhattan, kChebyshev, kHaversine or kMatrix
  int64_t batch_size;
  int city_count;

  const int64_t* lengths;  // optional [batch_size]
  const int64_t* starts;   // optional [batch_size]
  const int64_t* ends;     // optional [batch_size]
  bool closed;

  const int64_t* initial;  // optional [batch_size, city_count]
  int min_initial_length;  // instances with fewer cities ignore `initial`
  double effort;
  uint64_t seed;

  // An invalid instance gets a row of -1 and a NaN cost. A tour with a forbidden edge costs inf.
  int64_t* tours;  // [batch_size, city_count], padded with -1
  double* costs;   // [batch_size]
};

// The size and the endpoints of one instance of a batch.
struct BatchInstance {
  int64_t index;
  int city_count;
  int start;  // -1 if free; a closed tour always has one
  int end;    // -1 if free; always -1 on a closed tour
  bool is_valid;
  const int64_t* initial;  // [city_count], not yet validated; or null
};

PTRNET_INLINE BatchInstance get_batch_instance(const BatchParams& params, int64_t index) {
  const int64_t length = params.lengths ? params.lengths[index] : params.city_count;
  int64_t start = params.starts ? params.starts[index] : kFreeEndpoint;
  int64_t end = params.ends ? params.ends[index] : kFreeEndpoint;
  bool is_valid = length >= 0 && length <= params.city_count;
  if (length == 0) return {index, 0, -1, -1, true, nullptr};  // a padding row has no endpoints

  is_valid = is_valid && (start == kFreeEndpoint || (start >= 0 && start < length));
  is_valid = is_valid && (end == kFreeEndpoint || (end >= 0 && end < length));
  start = start < 0 ? -1 : start;
  end = end < 0 ? -1 : end;
  if (params.closed) {
    start = start < 0 ? 0 : start;
    is_valid = is_valid && (end < 0 || end == start);
    end = -1;
  } else if (start >= 0 && start == end) {
    is_valid = is_valid && length == 1;
    end = -1;
  }
  if (!is_valid) return {index, 0, -1, -1, false, nullptr};

  const bool has_initial = params.initial && length >= params.min_initial_length;
  return {index,
          static_cast<int>(length),
          static_cast<int>(start),
          static_cast<int>(end),
          true,
          has_initial ? params.initial + index * params.city_count : nullptr};
}

// Returns the index in `initial` of the city at `position` of the first route. That route is
// `initial` rotated to begin at the start (or else to finish at the end), with the end moved to the
// back. `start_index` and `end_index` locate the endpoints in `initial`, and are -1 if free.
PTRNET_INLINE int get_initial_index(int position, int city_count, int start_index, int end_index) {
  const int rotation = start_index >= 0 ? start_index : end_index + 1;
  if (end_index >= 0) {
    if (position == city_count - 1) return end_index;
    position += position >= (end_index - rotation + city_count) % city_count;
  }
  return (position + rotation) % city_count;
}

}  // namespace ptrnet::tsp
