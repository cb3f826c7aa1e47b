// A set of small integers with constant-time insertion, removal and uniform sampling.
#pragma once

#include <vector>

#include "common/random.h"

namespace ptrnet::vrp {

class IndexSet {
 public:
  bool empty() const { return elements_.empty(); }
  int size() const { return static_cast<int>(elements_.size()); }
  const std::vector<int>& elements() const { return elements_; }
  int sample_element(Random& random) const { return elements_[random.next_int(size())]; }

  void clear() { elements_.clear(); }

  // `element` must not be in the set.
  void insert(int element) {
    if (element >= static_cast<int>(positions_.size())) positions_.resize(2 * element + 1);
    positions_[element] = size();
    elements_.push_back(element);
  }

  // `element` must be in the set.
  void erase(int element) {
    const int last = elements_.back();
    positions_[last] = positions_[element];
    elements_[positions_[last]] = last;
    elements_.pop_back();
  }

 private:
  std::vector<int> elements_;
  std::vector<int> positions_;
};

}  // namespace ptrnet::vrp
