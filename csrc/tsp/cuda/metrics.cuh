// An instance's costs on the GPU. The search uses scaled float32 costs, and results are measured
// from the input in float64.
//
// A metric has these members:
//   prepare                 called by the whole block; returns whether the instance is valid
//   load_position           what `compute_cost` needs of one node
//   compute_cost            the float32 cost of an edge, which is finite and not negative
//   compute_exact_cost      the float64 cost in the caller's units
//   get_planar_coordinates  coordinates whose quadrants separate the directions around a city
#pragma once

#include "tsp/cuda/reductions.cuh"

namespace ptrnet::tsp::cuda {

// One instance's float32 or float64 input.
struct InputArray {
  const void* data;
  bool is_float64;

  __device__ InputArray(const BatchParams& batch, int64_t offset)
      : data(static_cast<const char*>(batch.data) + offset * (batch.is_float64 ? 8 : 4)),
        is_float64(batch.is_float64) {}

  __device__ double operator[](int index) const {
    return is_float64 ? __ldg(static_cast<const double*>(data) + index)
                      : __ldg(static_cast<const float*>(data) + index);
  }
};

// Returns the power of two, at most 2^max_exponent, that scales `magnitude` to about 2^exponent.
__device__ inline double compute_scale(double magnitude, int exponent, int max_exponent = 1000) {
  return magnitude > 0 ? ldexp(1.0, min(exponent - ilogb(magnitude), max_exponent)) : 1.0;
}

// For a metric without planar coordinates: the costs from two landmarks are a curvilinear system.
template <class Metric>
__device__ inline float2 compute_landmark_coordinates(const Metric& metric, int city, int count) {
  const auto position = metric.load_position(city);
  return {metric.compute_cost(metric.load_position(0), position),
          metric.compute_cost(metric.load_position(count / 2), position)};
}

// Points in the plane. Without `kIsEuclidean`, the norm is L1 or L-infinity.
template <bool kIsEuclidean>
struct PlanarMetric {
  using Position = float2;
  static constexpr bool kIsMatrix = false;
  static constexpr bool is_symmetric = true;

  InputArray input;
  float2* positions;
  bool is_manhattan;

  __device__ PlanarMetric(const BatchParams& batch, int64_t instance, char* shared)
      : input(batch, instance * batch.city_count * 2),
        positions(reinterpret_cast<float2*>(shared)),
        is_manhattan(batch.metric == MetricType::kManhattan) {}

  __device__ bool prepare(int city_count) {
    double extent = 0;
    for (int i = threadIdx.x; i < 2 * city_count; i += blockDim.x) {
      const bool is_valid = fabs(input[i]) <= kMaxBatchMagnitude;
      extent = fmax(extent, is_valid ? fabs(input[i] - input[i % 2]) : INFINITY);
    }
    extent = block_max(extent);
    if (warp_any(extent == INFINITY)) return false;

    const double scale = compute_scale(extent, 40);
    for (int i = threadIdx.x; i <= city_count; i += blockDim.x) {
      const int city = i < city_count ? i : 0;  // the dummy node needs finite coordinates
      positions[i] = {static_cast<float>((input[2 * city] - input[0]) * scale),
                      static_cast<float>((input[2 * city + 1] - input[1]) * scale)};
    }
    return true;
  }

  __device__ Position load_position(int node) const { return positions[node]; }
  __device__ float2 get_planar_coordinates(int city, int) const { return positions[city]; }

  __device__ float compute_cost(Position from, Position to) const {
    const float x = fabsf(from.x - to.x);
    const float y = fabsf(from.y - to.y);
    if (kIsEuclidean) return sqrtf(fmaf(x, x, y * y));
    return is_manhattan ? x + y : fmaxf(x, y);
  }

  __device__ double compute_exact_cost(int from, int to) const {
    const double x = fabs(input[2 * from] - input[2 * to]);
    const double y = fabs(input[2 * from + 1] - input[2 * to + 1]);
    if (kIsEuclidean) return hypot(x, y);
    return is_manhattan ? x + y : fmax(x, y);
  }
};

// Latitudes and longitudes in degrees, held as unit vectors relative to the first city's.
struct SphericalMetric {
  using Position = float4;
  static constexpr bool kIsMatrix = false;
  static constexpr bool is_symmetric = true;

  struct UnitVector {
    double x, y, z;
  };

  InputArray input;
  float4* positions;

  __device__ SphericalMetric(const BatchParams& batch, int64_t instance, char* shared)
      : input(batch, instance * batch.city_count * 2),
        positions(reinterpret_cast<float4*>(shared)) {}

  __device__ UnitVector compute_unit_vector(int city) const {
    const double latitude = input[2 * city] / 180;
    const double longitude = input[2 * city + 1] / 180;
    const double radius = cospi(latitude);
    return {radius * cospi(longitude), radius * sinpi(longitude), sinpi(latitude)};
  }

  __device__ bool prepare(int city_count) {
    bool is_invalid = false;
    const UnitVector origin = compute_unit_vector(0);
    for (int i = threadIdx.x; i <= city_count; i += blockDim.x) {
      const int city = i < city_count ? i : 0;
      is_invalid |= !(fabs(input[2 * city]) <= 90 && fabs(input[2 * city + 1]) <= 360);
      const UnitVector vector = compute_unit_vector(city);
      positions[i] = {static_cast<float>(vector.x - origin.x),
                      static_cast<float>(vector.y - origin.y),
                      static_cast<float>(vector.z - origin.z), 0};
    }
    return !block_any(is_invalid);
  }

  __device__ Position load_position(int node) const { return positions[node]; }

  __device__ float2 get_planar_coordinates(int city, int city_count) const {
    return compute_landmark_coordinates(*this, city, city_count);
  }

  __device__ float compute_cost(Position from, Position to) const {
    const float x = from.x - to.x;
    const float y = from.y - to.y;
    const float z = from.z - to.z;
    return asinf(fminf(0.5f * sqrtf(fmaf(x, x, fmaf(y, y, z * z))), 1));
  }

  __device__ double compute_exact_cost(int from, int to) const {
    const UnitVector a = compute_unit_vector(from);
    const UnitVector b = compute_unit_vector(to);
    const double chord = hypot(hypot(a.x - b.x, a.y - b.y), a.z - b.z);
    return 2 * kMeanEarthRadius * asin(fmin(chord / 2, 1.0));
  }
};

// A cost matrix, which stays in global memory. Infinity and NaN are forbidden edges.
struct MatrixMetric {
  using Position = int;
  static constexpr bool kIsMatrix = true;

  // Finite costs are scaled to below 2^101, so a forbidden edge outweighs any tour without one.
  static constexpr float kForbiddenCost = 0x1p112f;

  InputArray input;
  int stride;
  bool is_symmetric;
  double scale;
  float narrow_scale;

  __device__ MatrixMetric(const BatchParams& batch, int64_t instance, char*)
      : input(batch, instance * batch.city_count * batch.city_count), stride(batch.city_count) {}

  __device__ bool prepare(int city_count) {
    double max_cost = 0;
    bool is_asymmetric = false;
    for (int from = get_warp_id(); from < city_count; from += get_warp_count()) {
      for (int to = get_lane_id(); to < city_count; to += kWarpSize) {
        const double cost = compute_exact_cost(from, to);
        if (cost < INFINITY) max_cost = fmax(max_cost, cost < 0 ? INFINITY : cost);
        if (to > from && !is_asymmetric) is_asymmetric = cost != compute_exact_cost(to, from);
      }
    }
    max_cost = block_max(max_cost);
    is_symmetric = !block_any(is_asymmetric);
    if (warp_any(max_cost > kMaxBatchMagnitude)) return false;
    scale = compute_scale(max_cost, 100, input.is_float64 ? 1000 : 120);
    narrow_scale = input.is_float64 ? 0 : static_cast<float>(scale);
    return true;
  }

  __device__ Position load_position(int node) const { return node; }

  __device__ float2 get_planar_coordinates(int city, int city_count) const {
    return compute_landmark_coordinates(*this, city, city_count);
  }

  // The diagonal may hold anything, so callers do not use its costs.
  __device__ float compute_cost(Position from, Position to) const {
    const int index = from * stride + to;
    const float cost =
        input.is_float64
            ? static_cast<float>(__ldg(static_cast<const double*>(input.data) + index) * scale)
            : __ldg(static_cast<const float*>(input.data) + index) * narrow_scale;
    return fminf(cost, kForbiddenCost);  // fminf also replaces NaN
  }

  __device__ double compute_exact_cost(int from, int to) const {
    return from == to ? 0 : fmin(input[from * stride + to], static_cast<double>(INFINITY));
  }
};

}  // namespace ptrnet::tsp::cuda
