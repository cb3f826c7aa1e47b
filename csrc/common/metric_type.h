// Metric definitions shared by the CPU and CUDA code.
#pragma once

namespace ptrnet {

constexpr double kMeanEarthRadius = 6371.0088;  // km

// The TSPLIB metrics, `kEuc2d` to `kXray2`, round as the TSPLIB specification defines. Python sees
// this enum as `_C.tsp.MetricType`.
enum class MetricType {
  kEuclidean,
  kManhattan,
  kChebyshev,
  kHaversine,
  kEuc2d,
  kEuc3d,
  kCeil2d,
  kMan2d,
  kMan3d,
  kMax2d,
  kMax3d,
  kAtt,
  kGeo,
  kXray1,
  kXray2,
  kMatrix,
  kAsymmetricMatrix,
};

}  // namespace ptrnet
