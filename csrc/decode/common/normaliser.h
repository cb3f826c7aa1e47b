// Coordinate normalisation. C++ port of `normalise` in `ptrnet_fast/model/geometry.py`, with
// identical rounding.
#pragma once

#include "decode/common/features.h"

namespace ptrnet {

// A bounding box of raw coordinates, initially empty. It ignores NaN.
struct BoundingBox {
  double lower_corner[2] = {INFINITY, INFINITY};
  double upper_corner[2] = {-INFINITY, -INFINITY};

  PTRNET_INLINE void add_coordinate(int axis, double raw) {
    lower_corner[axis] = raw < lower_corner[axis] ? raw : lower_corner[axis];
    upper_corner[axis] = raw > upper_corner[axis] ? raw : upper_corner[axis];
  }

  // Selecting instead of indexing keeps a box in a GPU's registers.
  PTRNET_INLINE double get_lower(int axis) const {
    return axis ? lower_corner[1] : lower_corner[0];
  }
  PTRNET_INLINE double get_upper(int axis) const {
    return axis ? upper_corner[1] : upper_corner[0];
  }

  // Halving first keeps the difference of any two finite doubles finite.
  PTRNET_INLINE double get_half_extent(int axis) const {
    return get_upper(axis) * 0.5 - get_lower(axis) * 0.5;
  }
  PTRNET_INLINE int get_longer_axis() const { return get_half_extent(1) > get_half_extent(0); }
  PTRNET_INLINE double get_half_size() const { return get_half_extent(get_longer_axis()); }
  PTRNET_INLINE double get_centre(int axis) const {
    return get_lower(axis) * 0.5 + get_upper(axis) * 0.5;
  }

  PTRNET_INLINE double clamp_coordinate(int axis, double raw) const {
    return raw < lower_corner[axis]   ? lower_corner[axis]
           : raw > upper_corner[axis] ? upper_corner[axis]
                                      : raw;
  }
};

// A point is an outlier if its gap to the other cities exceeds this multiple of their box's size.
constexpr double kOutlierGap = 4;

// Returns the box into which a model with sectors clamps the cities: `whole` without any outlier.
// `lower` and `upper` bound the cities on each side of the centre of the longer axis of `whole`.
PTRNET_INLINE BoundingBox exclude_outlier(const BoundingBox& whole, const BoundingBox& lower,
                                          const BoundingBox& upper) {
  const int axis = whole.get_longer_axis();
  const double half_gap = upper.get_lower(axis) * 0.5 - lower.get_upper(axis) * 0.5;
  if (upper.get_half_size() == 0 && half_gap / kOutlierGap > lower.get_half_size()) return lower;
  if (lower.get_half_size() == 0 && upper.get_half_size() > 0 &&
      half_gap / kOutlierGap > upper.get_half_size())
    return upper;
  return whole;
}

class Normaliser {
 public:
  // Takes the corners of an instance's bounding box.
  PTRNET_INLINE Normaliser(const double (&lower_corner)[2], const double (&upper_corner)[2])
      : low_{lower_corner[0] * 0.5, lower_corner[1] * 0.5},
        extent_{upper_corner[0] * 0.5 - low_[0], upper_corner[1] * 0.5 - low_[1]} {
    const double radius = (extent_[0] > extent_[1] ? extent_[0] : extent_[1]) * 0.5;
    divisor_ = radius > 0 ? radius : 1;
  }

  // Returns a point in [-1, 1]. A non-finite coordinate of unchecked input becomes 0.
  PTRNET_INLINE Point2 normalise_point(double x, double y) const {
    return {normalise_coordinate(0, x), normalise_coordinate(1, y)};
  }

 private:
  PTRNET_INLINE float normalise_coordinate(int axis, double raw) const {
    const float scaled =
        static_cast<float>((raw * 0.5 - low_[axis] - extent_[axis] * 0.5) / divisor_);
    return fabsf(scaled) <= 2 ? scaled : 0;
  }

  double low_[2];
  double extent_[2];
  double divisor_;
};

}  // namespace ptrnet
