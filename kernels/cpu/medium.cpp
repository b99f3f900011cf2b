/// The kernels for a d above `kMaxLaneDim`, whose matrices of whole registers are too large for a stack.
#include <cstddef>
#include <memory>
#include <unordered_map>
#include <vector>

#include "kernels/cpu/drivers.hpp"
#include "kernels/cpu/unrolled.hpp"

namespace fusegrad::kernels {
namespace {

/// Every tile asks for the same few sizes, so blocks are kept until the range is done. The system's allocator
/// would hand such large ones back to the kernel each time.
class Blocks {
 public:
  using Block = std::unique_ptr<Register<double>[]>;

  Block take(std::size_t registers) {
    auto& [spare, made] = shelves_[registers];
    if (spare.empty()) {
      spare.reserve(++made);  // So that `give` never allocates
      return std::make_unique_for_overwrite<Register<double>[]>(registers);
    }
    Block block = std::move(spare.back());
    spare.pop_back();
    return block;
  }

  void give(std::size_t registers, Block block) { shelves_[registers].spare.push_back(std::move(block)); }

  static inline thread_local Blocks* current = nullptr;

 private:
  struct Shelf {
    std::vector<Block> spare;
    std::size_t made = 0;
  };

  std::unordered_map<std::size_t, Shelf> shelves_;
};

}  // namespace

template <class Lane, int Capacity>
class Storage<Lane, true, Capacity> {
  std::size_t registers_;
  Blocks::Block block_ = Blocks::current->take(registers_);

 public:
  explicit Storage(int size) : registers_(size * sizeof(Lane) / sizeof(Register<double>) + 1) {}
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage() { Blocks::current->give(registers_, std::move(block_)); }

  Lane* const values = reinterpret_cast<Lane*>(block_.get());
};

void run_medium(const Range& range) {
  Blocks blocks;
  Blocks::current = &blocks;
  with_kernel(range.launch, [&]<class Kernel, class Real>(const Kernel& kernel, Real) {
    if constexpr (Kernel::kTraits.large && is_simd(Kernel::kTraits.lanes))
      run_range<MediumDim, Real>(kernel, range);
  });
  Blocks::current = nullptr;
}

}  // namespace fusegrad::kernels
