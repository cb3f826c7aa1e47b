#pragma once

#include <map>
#include <string>

#include "decode/cpu/kernels.h"

namespace ptrnet::cpu {

// Returns the kernel builds that this processor supports, by instruction set name.
const std::map<std::string, const Kernels*>& get_usable_kernels();

}  // namespace ptrnet::cpu
