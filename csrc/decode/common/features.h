// The network's input features. C++ port of `ptrnet_fast/model/features.py`, which defines them.
#pragma once

#include <math.h>

#include "common/inline.h"

namespace ptrnet {

constexpr int kNeighbourCount = 8;  // also the candidate count of a step
constexpr int kEdgeFeatureCount = 4;
constexpr int kNodeFeatureCount = kNeighbourCount * kEdgeFeatureCount + 3;
constexpr int kCandidateFeatureCount = kEdgeFeatureCount + 8;
constexpr int kSectorFeatureCount = 6;    // additional candidate features with sectors
constexpr int kContextFeatureCount = 10;  // excluding the position

constexpr float kMinScale = 1e-7f;
constexpr float kTypicalEdgeLength = 1.2f;
constexpr float kUnvisitedNeighbourWeight = 0.5f;
constexpr float kPoolingWeight = 0.25f;

// A scale is a factor times the mean distance to the first `neighbour_count` cities of a list, plus
// kMinScale.
struct ScaleRule {
  int neighbour_count;
  float city_factor;
  float step_factor;
};

PTRNET_INLINE ScaleRule get_scale_rule(bool has_sectors) {
  return has_sectors ? ScaleRule{4, 1.35f, 1.4f} : ScaleRule{kNeighbourCount, 1, 1};
}

struct Point2 {
  float x;
  float y;

  PTRNET_INLINE Point2 operator-(Point2 other) const { return {x - other.x, y - other.y}; }
  PTRNET_INLINE Point2 operator*(float factor) const { return {x * factor, y * factor}; }
  // Avoids fused multiply-adds, so that all processors get the same distance ties.
  PTRNET_INLINE float dot(Point2 other) const {
#ifdef __CUDA_ARCH__
    return __fadd_rn(__fmul_rn(x, other.x), __fmul_rn(y, other.y));
#else
    return x * other.x + y * other.y;
#endif
  }
  PTRNET_INLINE float squared_norm() const { return dot(*this); }
  PTRNET_INLINE float norm() const { return sqrtf(x * x + y * y); }
};

// The position of a tour before its first step.
PTRNET_INLINE Point2 get_corner() { return {-1, -1}; }

PTRNET_INLINE void compute_edge_features(Point2 offset, float from_scale, float to_scale,
                                         float* out, int stride) {
  const float distance = offset.norm();
  const float inverse_unit = 4 / (from_scale + to_scale + distance);
  out[0] = offset.x * inverse_unit;
  out[stride] = offset.y * inverse_unit;
  out[2 * stride] = distance * inverse_unit - kTypicalEdgeLength;
  out[3 * stride] = (to_scale - from_scale) * inverse_unit;
}

// Writes a node's last three features, which follow those of its edges.
PTRNET_INLINE void compute_position_features(Point2 point, float scale, float* out) {
  out[0] = 3 * scale * point.x;
  out[1] = 3 * scale * point.y;
  out[2] = 3 * scale;
}

// With fast math, CUDA's conversion takes three instructions to flush subnormal results.
PTRNET_INLINE float to_float(double value) {
#ifdef __CUDA_ARCH__
  float result;
  asm("cvt.rn.f32.f64 %0, %1;" : "=f"(result) : "d"(value));
  return result;
#else
  return static_cast<float>(value);
#endif
}

// Moments of the unvisited cities. Points are rounded so that the sums are exact in any order.
struct UnvisitedMoments {
  double x;
  double y;
  double squared_norms;
  double count;

  PTRNET_INLINE void add_point(Point2 point, double sign) {
    const double px = rintf(point.x * 0x1p16f) * 0x1p-16;
    const double py = rintf(point.y * 0x1p16f) * 0x1p-16;
    x += sign * px;
    y += sign * py;
    squared_norms += sign * (px * px + py * py);
    count += sign;
  }

  // Returns 1 / count. CUDA's double division branches to handle values that `count` never has.
  PTRNET_INLINE double get_inverse_count() const {
#ifdef __CUDA_ARCH__
    const double estimate = 1 / to_float(count);
    const double error = fma(-count, estimate, 1.0);
    return fma(estimate, fma(error, error, error), estimate);
#else
    return 1 / count;
#endif
  }
};

// The geometry of one decoding step.
struct StepGeometry {
  Point2 current;
  Point2 start;
  float current_scale;
  float scale;  // of the candidates
  Point2 start_direction;
  Point2 centroid_direction;  // softened unit vectors, set by `compute_context_features`

  PTRNET_INLINE void compute_context_features(const UnvisitedMoments& unvisited, int city_count,
                                              float* context) {
    const double inverse_count = unvisited.get_inverse_count();
    const double x = unvisited.x * inverse_count;
    const double y = unvisited.y * inverse_count;
    const float radius =
        sqrtf(to_float(unvisited.squared_norms * inverse_count - (x * x + y * y) + 1e-10));
    const Point2 to_start = start - current;
    const Point2 to_centroid = {to_float(x - current.x), to_float(y - current.y)};
    const Point2 centroid_to_start = {to_float(start.x - x), to_float(start.y - y)};
    const float inverse_distance = 1 / (to_start.norm() + scale);
    start_direction = to_start * inverse_distance;
    centroid_direction = to_centroid * (2 / (to_centroid.norm() + radius + scale));
    const Point2 start_offset =
        centroid_to_start * (2 / (centroid_to_start.norm() + radius + scale));

    context[0] = start_direction.x;
    context[1] = start_direction.y;
    context[2] = centroid_direction.x;
    context[3] = centroid_direction.y;
    context[4] = start_offset.x;
    context[5] = start_offset.y;
    context[6] = 2 * scale * inverse_distance;
    context[7] = 2 * scale / (radius + scale);
    context[8] = 2 / sqrtf(to_float(unvisited.count));
    context[9] = to_float(unvisited.count) / city_count;
  }

  PTRNET_INLINE void compute_candidate_features(Point2 point, float point_scale, float* out,
                                                int stride, bool has_sectors = false) const {
    const Point2 offset = point - current;
    const Point2 start_offset = start - point;
    const float length = offset.norm() * (1 / scale);
    const float damping = has_sectors ? 1 / (0.8f + 0.2f * length) : 1;
    const Point2 step = offset * (1 / scale) * damping;
    const float inverse_distance = 1 / (start_offset.norm() + scale);
    compute_edge_features(offset, current_scale, point_scale, out, stride);
    out += kEdgeFeatureCount * stride;
    out[0] = (length - 1) * damping;
    out[stride] = step.x * start_direction.x + step.y * start_direction.y;
    out[2 * stride] = step.x * start_direction.y - step.y * start_direction.x;
    out[3 * stride] = step.x * centroid_direction.x + step.y * centroid_direction.y;
    out[4 * stride] = step.x * centroid_direction.y - step.y * centroid_direction.x;
    out[5 * stride] = start_offset.x * inverse_distance;
    out[6 * stride] = start_offset.y * inverse_distance;
    out[7 * stride] = 2 * scale * inverse_distance;
  }

  // `distance` is the candidate's distance and `nearest_distance` the first candidate's.
  // `first_unvisited` and `second_unvisited` are the distances from the candidate to its two
  // nearest unvisited neighbours, or infinity if it has fewer.
  PTRNET_INLINE void compute_sector_features(float distance, float nearest_distance,
                                             float first_unvisited, float second_unvisited,
                                             float* out, int stride) const {
    out[0] = 3 * distance / (distance + 4 * scale) - 0.5f;
    out[stride] = 3 * distance / (distance + (start - current).norm() + scale) - 0.5f;
    out[2 * stride] =
        3 * (distance - nearest_distance) / (distance + nearest_distance + kMinScale) - 1;
    out[3 * stride] = 4 * current_scale / (current_scale + scale) - 1.5f;
    out[4 * stride] = 6 * scale / (scale + first_unvisited) - 3.5f;
    out[5 * stride] = 6 * scale / (scale + second_unvisited) - 3;
  }
};

}  // namespace ptrnet
