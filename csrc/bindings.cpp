// The private module `ptrnet_fast._C`. Its stubs are in the directory of that name.
#include <pybind11/pybind11.h>

#include "common/threads.h"

void bind_cuda_training(pybind11::module_ module);
void bind_decoders(pybind11::module_ module);
void bind_batch(pybind11::module_ module);
void bind_vrp(pybind11::module_ module);
void bind_tsp(pybind11::module_ module);

PYBIND11_MODULE(_C, module) {
  ptrnet::make_threads_fork_safe();
  bind_decoders(module);
  bind_cuda_training(module);
  bind_tsp(module.def_submodule("tsp"));
  bind_batch(module.def_submodule("batch"));
  bind_vrp(module.def_submodule("vrp"));
}
