/// Names the GPU, or says why there is none and fails.
#include <cstdio>

#include "fusegrad/runtime.hpp"

int main() {
  for (const fusegrad::BackendInfo& backend : fusegrad::Runtime::backends()) {
    if (backend.name != "cuda") continue;
    std::puts(backend.detail.c_str());
    return backend.available ? 0 : 1;
  }
}
