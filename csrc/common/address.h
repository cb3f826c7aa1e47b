// Python passes a bare pointer to the extension as an integer address, and null as 0.
#pragma once

#include <cstdint>

namespace ptrnet {

using Address = uintptr_t;

template <class T>
T* to_pointer(Address address) {
  return reinterpret_cast<T*>(address);
}

}  // namespace ptrnet
