// Converts Python dicts to the decoders' parameter structs, by field name.
//
// A dict with interned keys is built and read in a fraction of the time that pybind11 needs to
// construct a bound class from keyword arguments. Pointers are passed as integer addresses.
// `ptrnet_fast/_C/__init__.pyi` declares a TypedDict for each struct.
#pragma once

#include <pybind11/pybind11.h>

#include <type_traits>

#include "common/address.h"
#include "decode/common/batch.h"
#include "decode/common/best_of.h"
#include "decode/common/pointer_params.h"
#include "decode/common/weights.h"

namespace ptrnet {

// Reads `dict[key]` into `field`. Returns false if the key is missing or has the wrong type.
template <class Field>
bool load_field(pybind11::handle dict, PyObject* key, Field& field) {
  using Value = std::conditional_t<std::is_pointer_v<Field>, Address, Field>;
  pybind11::detail::make_caster<Value> caster;
  PyObject* item = PyDict_GetItem(dict.ptr(), key);  // null if `dict` is not a dict
  if (!item || !caster.load(item, /*convert=*/true)) return false;
  field = (Field)pybind11::detail::cast_op<Value>(caster);
  return true;
}

}  // namespace ptrnet

// Loads the field `name` of a caster's `value` from the entry of that name in `dict`.
#define PTRNET_LOAD_FIELD(name)                                         \
  ptrnet::load_field(                                                   \
      dict,                                                             \
      [] {                                                              \
        static PyObject* const key = PyUnicode_InternFromString(#name); \
        return key;                                                     \
      }(),                                                              \
      value.name)

namespace pybind11::detail {

template <>
struct type_caster<ptrnet::Weights> {
  PYBIND11_TYPE_CASTER(ptrnet::Weights, const_name("Weights"));

  bool load(handle dict, bool) {
    return PTRNET_LOAD_FIELD(vectors) && PTRNET_LOAD_FIELD(matrices) &&
           PTRNET_LOAD_FIELD(is_bfloat16) && PTRNET_LOAD_FIELD(encoder) &&
           PTRNET_LOAD_FIELD(hidden_size) && PTRNET_LOAD_FIELD(width) &&
           PTRNET_LOAD_FIELD(layer_count);
  }
};

template <>
struct type_caster<ptrnet::Batch> {
  PYBIND11_TYPE_CASTER(ptrnet::Batch, const_name("Batch"));

  bool load(handle dict, bool) {
    return PTRNET_LOAD_FIELD(coordinates) && PTRNET_LOAD_FIELD(is_float64) &&
           PTRNET_LOAD_FIELD(lengths) && PTRNET_LOAD_FIELD(tours) &&
           PTRNET_LOAD_FIELD(instance_count) && PTRNET_LOAD_FIELD(city_count);
  }
};

template <>
struct type_caster<ptrnet::SamplingParams> {
  PYBIND11_TYPE_CASTER(ptrnet::SamplingParams, const_name("SamplingParams"));

  bool load(handle dict, bool) {
    return PTRNET_LOAD_FIELD(seeds) && PTRNET_LOAD_FIELD(first_cities) &&
           PTRNET_LOAD_FIELD(sample_count) && PTRNET_LOAD_FIELD(temperature);
  }
};

template <>
struct type_caster<ptrnet::BestOfParams> {
  PYBIND11_TYPE_CASTER(ptrnet::BestOfParams, const_name("BestOfParams"));

  bool load(handle dict, bool) {
    return PTRNET_LOAD_FIELD(reflections) && PTRNET_LOAD_FIELD(starts) &&
           PTRNET_LOAD_FIELD(samples) && PTRNET_LOAD_FIELD(temperature) &&
           PTRNET_LOAD_FIELD(first_seed);
  }
};

template <>
struct type_caster<ptrnet::PointerParams> {
  PYBIND11_TYPE_CASTER(ptrnet::PointerParams, const_name("PointerParams"));

  bool load(handle dict, bool) {
    return PTRNET_LOAD_FIELD(keys) && PTRNET_LOAD_FIELD(query) && PTRNET_LOAD_FIELD(v) &&
           PTRNET_LOAD_FIELD(visited) && PTRNET_LOAD_FIELD(chosen) &&
           PTRNET_LOAD_FIELD(instance_count) && PTRNET_LOAD_FIELD(city_count) &&
           PTRNET_LOAD_FIELD(hidden_size);
  }
};

}  // namespace pybind11::detail

#undef PTRNET_LOAD_FIELD
