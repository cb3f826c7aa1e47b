// Six sectors of 60 degrees around an origin. C++ port of the sectors in
// `ptrnet_fast/model/nearest.py`.
//
// Three borders pass through the origin. Bit b of a city's sector is set if its projection on the
// normal of border b exceeds the origin's. The values 0 and 7 arise only from rounding, and denote
// no sector.
#pragma once

#include "decode/common/features.h"

namespace ptrnet {

constexpr int kBorderCount = 3;
constexpr int kFirstSector = 1;
constexpr int kLastSector = 6;

// The borders are rotated by 10 degrees, so that they miss a grid's rows, columns and diagonals.
PTRNET_INLINE float project_on_normal(Point2 point, int border) {
  return point.dot(border == 0   ? Point2{0.9848f, 0.1736f}
                   : border == 1 ? Point2{-0.6428f, 0.766f}
                                 : Point2{-0.342f, -0.9396f});
}

PTRNET_INLINE int compute_sector(Point2 point, Point2 origin) {
  int sector = 0;
  for (int border = 0; border < kBorderCount; ++border) {
    sector |= (project_on_normal(point, border) > project_on_normal(origin, border)) << border;
  }
  return sector;
}

}  // namespace ptrnet
