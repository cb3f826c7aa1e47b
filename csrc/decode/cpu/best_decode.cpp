#include "decode/cpu/best_decode.h"

#include <algorithm>
#include <vector>

#include "decode/cpu/decode.h"
#include "decode/cpu/lengths.h"
#include "decode/cpu/workspace.h"

namespace ptrnet::cpu {
namespace {

// Bounds scratch memory: the tours of one chunk of instances have about this many entries.
constexpr int64_t kMaxChunkEntries = 1 << 18;

// Writes the first city of each tour of one augmented instance.
void list_first_cities(const BestOfParams& best_of, const Batch& augmented, int64_t index,
                       int64_t* out) {
  const int city_count = best_of.starts > 1 ? augmented.get_length(index) : 0;
  std::vector<Point2> points(city_count);
  normalise_instance(augmented, index, city_count, points.data());
  std::vector<std::pair<float, int>> corner_distances(city_count);
  for (int city = 0; city < city_count; ++city) {
    corner_distances[city] = {(points[city] - get_corner()).squared_norm(), city};
  }
  const int ranked_count = std::min(city_count, best_of.starts - 1);
  std::partial_sort(corner_distances.begin(), corner_distances.begin() + ranked_count,
                    corner_distances.end());
  for (int tour = 0; tour < best_of.get_tours_per_reflection(); ++tour) {
    const int rank = best_of.get_start_rank(tour);
    out[tour] = rank >= 0 && rank < ranked_count ? corner_distances[rank].second : -1;
  }
}

void decode_chunk(const Kernels& kernels, const Weights& weights, const Batch& batch,
                  const BestOfParams& best_of, int64_t first, int64_t count, int thread_count) {
  const int64_t city_count = batch.city_count;
  const int64_t tour_count = best_of.get_tours_per_reflection();
  const int64_t augmented_count = count * best_of.reflections;
  std::vector<double> coordinates(augmented_count * city_count * 2);
  std::vector<double> lengths(augmented_count * tour_count);
  std::vector<int64_t> sizes(augmented_count);
  std::vector<int64_t> tours(augmented_count * tour_count * city_count);
  std::vector<int64_t> seeds(augmented_count * tour_count);
  std::vector<int64_t> first_cities(augmented_count * tour_count);
  const Batch augmented{coordinates.data(), true, sizes.data(), tours.data(), augmented_count,
                        batch.city_count};

  for (int64_t index = 0; index < augmented_count; ++index) {
    const int64_t instance = first + index / best_of.reflections;
    sizes[index] = batch.get_length(instance);
    for (int city = 0; city < sizes[index]; ++city) {
      reflect_point(index % best_of.reflections, batch.get_coordinate(instance, city, 0),
                    batch.get_coordinate(instance, city, 1),
                    &coordinates[(index * city_count + city) * 2]);
    }
    list_first_cities(best_of, augmented, index, &first_cities[index * tour_count]);
    for (int tour = 0; tour < tour_count; ++tour)
      seeds[index * tour_count + tour] = best_of.get_seed(tour);
  }
  decode(kernels, weights, augmented,
         best_of.make_sampling_params(seeds.data(), first_cities.data()), thread_count);
  compute_tour_lengths(augmented, best_of.get_tours_per_reflection(), lengths.data(), thread_count);

  const int64_t candidate_count = best_of.reflections * tour_count;
  for (int64_t i = 0; i < count; ++i) {
    const double* candidate_lengths = &lengths[i * candidate_count];
    const double bound = *std::min_element(candidate_lengths, candidate_lengths + candidate_count) *
                         kLengthTieFactor;
    int64_t best = 0;
    while (candidate_lengths[best] > bound) ++best;
    std::copy_n(&tours[(i * candidate_count + best) * city_count], city_count,
                batch.tours + (first + i) * city_count);
  }
}

}  // namespace

void decode(const Kernels& kernels, const Weights& weights, const Batch& batch,
            const BestOfParams& best_of, int thread_count) {
  if (batch.city_count == 0) return;
  const int64_t entries =
      int64_t{batch.city_count} * best_of.reflections * best_of.get_tours_per_reflection();
  const int64_t chunk_size =
      std::max(kMaxChunkEntries / entries, divide_round_up(thread_count, best_of.reflections));
  for (int64_t first = 0; first < batch.instance_count; first += chunk_size) {
    decode_chunk(kernels, weights, batch, best_of, first,
                 std::min(chunk_size, batch.instance_count - first), thread_count);
  }
}

}  // namespace ptrnet::cpu
