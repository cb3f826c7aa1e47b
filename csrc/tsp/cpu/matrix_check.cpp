#include "tsp/cpu/matrix_check.h"

#include <algorithm>
#include <cmath>

#include "common/vectorised.h"

namespace ptrnet::tsp {
namespace {

// Column-major reads miss the cache at every entry, so the matrix is read in tiles. The rows of the
// transposed tile are too far apart for the hardware prefetcher.
constexpr int64_t kTileSize = 32;
constexpr int64_t kPrefetchRows = 16;
constexpr int64_t kEntriesPerLine = 8;

// A few float32 ulps.
constexpr double kRoundingRatio = 1 + 1e-6;

PTRNET_VECTORISED bool is_in_range(const double* first, const double* last, double max_distance) {
  int64_t valid_count = 0;
  for (const double* x = first; x < last; ++x) {
    valid_count += ((*x >= 0) & (*x <= max_distance)) | (*x == INFINITY);
  }
  return valid_count == last - first;
}

// Returns whether the tile at (top, left), on or above the diagonal, equals its transpose to within
// `max_ratio`.
PTRNET_VECTORISED bool is_tile_symmetric(const double* matrix, int64_t size, int64_t top,
                                         int64_t left, double max_ratio) {
  int64_t mismatch_count = 0;
  for (int64_t j = left; j < std::min(left + kTileSize, size); ++j) {
    const int64_t bottom = std::min(top + kTileSize, j);
    const double* prefetch_row = matrix + std::min(j + kPrefetchRows, size - 1) * size;
    for (int64_t i = top; i < bottom; i += kEntriesPerLine) __builtin_prefetch(prefetch_row + i);
    for (int64_t i = top; i < bottom; ++i) {
      const double forward = matrix[i * size + j];
      const double backward = matrix[j * size + i];
      mismatch_count += !((forward <= backward * max_ratio) & (backward <= forward * max_ratio)) &
                        (forward != backward);
    }
  }
  return mismatch_count == 0;
}

}  // namespace

bool is_symmetric_within_rounding(const double* matrix, int64_t size) {
  for (int64_t top = 0; top < size; top += kTileSize) {
    for (int64_t left = top; left < size; left += kTileSize) {
      if (!is_tile_symmetric(matrix, size, top, left, kRoundingRatio)) return false;
    }
  }
  return true;
}

MatrixCheck check_matrix(const double* matrix, int64_t size, double max_distance) {
  MatrixCheck check{true, true};
  for (int64_t top = 0; top < size; top += kTileSize) {
    // This also loads the rows into the cache.
    const int64_t bottom = std::min(top + kTileSize, size);
    for (int64_t i = top; i < bottom; ++i) {
      check.in_range &=
          is_in_range(matrix + i * size + i + 1, matrix + (i + 1) * size, max_distance);
    }
    for (int64_t left = top; left < size && check.symmetric; left += kTileSize) {
      check.symmetric = is_tile_symmetric(matrix, size, top, left, 1);
    }
    for (int64_t i = top; i < bottom && !check.symmetric; ++i) {
      check.in_range &= is_in_range(matrix + i * size, matrix + i * size + i, max_distance);
    }
  }
  return check;
}

}  // namespace ptrnet::tsp
