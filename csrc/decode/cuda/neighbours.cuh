// The kernel that lists neighbours. One warp per node of the chunk sorts all nodes by distance in
// its registers, or searches the tree, and writes the result to global memory.
#pragma once

#include "decode/cuda/sorted_lists.cuh"
#include "decode/cuda/tree_search.cuh"

namespace ptrnet::cuda {

// Returns the warps per instance: one per city, and one for the corner, where tours begin.
PTRNET_INLINE unsigned count_origins(int city_count) { return city_count + 1; }

// Returns the mean of the first `count` distances, which are in lanes `Stride` apart.
template <int Stride>
__device__ inline float compute_mean_distance(float distance, int count) {
  const float summand = get_lane_id() / Stride % kNeighbourCount < count ? distance : 0;
  return warp_reduce<kNeighbourCount * Stride, Stride>(summand, Plus()) / count;
}

// Stores the sorted list around `city`. Returns its neighbours in the first lanes, padded with -1.
__device__ inline int store_sorted_list(const AugmentedInstance& instance, int city,
                                        Point2 origin) {
  __shared__ int lists[kCityWarps][kNeighbourCount];
  int* list = lists[get_warp_id()];
  if (get_lane_id() < kNeighbourCount) list[get_lane_id()] = -1;
  const ListPart part = sort_by_distance(instance, origin);
  instance.get_sorted_list(city)[get_lane_id()] = part;
  const int node_count = instance.get_node_count();
  __syncwarp();
  write_list(part, [&](int other) { return other < node_count && other != city; }, list);
  return list[get_lane_id() % kNeighbourCount];
}

// Returns the neighbours of `city` from the tree, in the first lanes, padded with -1.
__device__ inline int search_neighbours(const AugmentedInstance& instance, int city,
                                        Point2 origin) {
  __shared__ RunningList::SharedStorage storages[kCityWarps];
  return TreeSearch::find_nearest(instance, instance.get_min_cities(), origin, city,
                                  storages[get_warp_id()])
      .get_city(get_lane_id());
}

__global__ void __launch_bounds__(kCityWarps* kWarpSize)
    neighbours_kernel(const __grid_constant__ TourParams p, int) {
  const unsigned item = blockIdx.x * kCityWarps + get_uniform_warp_id();
  const AugmentedInstance instance{p, item / count_origins(p.batch.city_count)};
  const int city = item % count_origins(p.batch.city_count);
  const bool is_corner = city == p.batch.city_count;
  if (instance.index >= p.augmented_count || instance.get_node_count() == 0) return;
  if (is_corner ? !p.plan.is_sorted : city >= instance.get_node_count()) return;

  const Point2 origin = is_corner ? get_corner() : instance.get_points()[city];
  const int nearest = p.plan.is_sorted ? store_sorted_list(instance, city, origin)
                                       : search_neighbours(instance, city, origin);
  if (is_corner) return;

  const int other = nearest < 0 ? city : nearest;
  const float distance = (instance.get_points()[other] - origin).norm();
  const ScaleRule rule = get_scale_rule(p.weights.has_sectors());
  const float scale =
      compute_mean_distance<1>(distance, rule.neighbour_count) * rule.city_factor + kMinScale;
  Neighbours& neighbours = instance.get_row(p.arrays.neighbours)[city];
  if (get_lane_id() < kNeighbourCount) {
    neighbours.cities[get_lane_id()] = other;
    neighbours.distances[get_lane_id()] = distance;
  }
  if (get_lane_id() == 0) instance.get_row(p.arrays.scales)[city] = scale;
}

}  // namespace ptrnet::cuda
