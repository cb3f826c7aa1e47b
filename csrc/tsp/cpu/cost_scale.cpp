#include "tsp/cpu/cost_scale.h"

#include <cmath>

namespace ptrnet::tsp {
namespace {

// An outlier exceeds this multiple of the sum of all shorter legs, and is in the top quartile.
constexpr double kOutlierFactor = 4096;
constexpr size_t kMaxOutliers = 64;

// Each outlier is the centre of a band of costs of this width, in units of `kReference`.
constexpr double kBandWidth = 8;

}  // namespace

double find_min_outlier(const Vector<double>& legs) {
  // Skip the sort unless at least half of the legs are below longest / kOutlierFactor.
  double longest = 0;
  for (const double leg : legs) longest = std::max(longest, leg < INFINITY ? leg : 0);
  size_t small_count = 0;
  for (const double leg : legs) {
    small_count += leg * kOutlierFactor < longest || leg == INFINITY;
  }
  if (small_count < legs.size() / 2) return INFINITY;

  Vector<double> sorted = legs;
  std::sort(sorted.begin(), sorted.end());
  sorted.erase(std::find(sorted.begin(), sorted.end(), INFINITY), sorted.end());
  const size_t first = sorted.size() < 16 ? 1 : sorted.size() * 3 / 4;
  double sum = 0;
  for (size_t i = 0; i < sorted.size(); sum += sorted[i++]) {
    if (i >= first && sum > 0 && sorted[i] > kOutlierFactor * sum) return sorted[i];
  }
  return INFINITY;
}

CostScale::CostScale(const Vector<double>& legs, bool allow_outlier_exchange)
    : allow_outlier_exchange_(allow_outlier_exchange) {
  const auto set_reference = [&](double limit) {
    double sum = 0;
    for (const double leg : legs) sum += leg < limit ? leg : 0;
    inverse_reference_ = 1 / std::max(sum, 1e-290);
  };
  const double min_outlier = find_min_outlier(legs);
  set_reference(min_outlier);
  for (const double leg : legs) {
    if (leg >= min_outlier && leg < INFINITY) outliers_.push_back(leg);
  }
  std::sort(outliers_.begin(), outliers_.end());
  const auto is_near_duplicate = [&](double a, double b) {
    return (b - a) * inverse_reference_ < kBandWidth / 4;
  };
  outliers_.erase(std::unique(outliers_.begin(), outliers_.end(), is_near_duplicate),
                  outliers_.end());
  if (outliers_.size() > kMaxOutliers) {
    outliers_.clear();
    set_reference(INFINITY);
  }
}

Cost CostScale::compress_cost(double distance) const {
  double scaled = kBandWidth * (outliers_.size() + 1);
  const auto is_near = [&](double outlier) {
    return std::abs(distance - outlier) * inverse_reference_ < kBandWidth / 2;
  };
  if (distance < INFINITY && (allow_outlier_exchange_ || outliers_.empty() ||
                              std::any_of(outliers_.begin(), outliers_.end(), is_near))) {
    scaled = kBandWidth / 2;
    for (const double outlier : outliers_) {
      const double offset = (distance - outlier) * inverse_reference_;
      if (offset < -kBandWidth / 2) break;
      scaled += std::min(offset + kBandWidth / 2, kBandWidth);
    }
  }
  return static_cast<Cost>(scaled * kReference);
}

}  // namespace ptrnet::tsp
