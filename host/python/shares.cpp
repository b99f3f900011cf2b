#include "fusegrad/shares.hpp"

#include <cstring>
#include <stdexcept>

#include "host/python/binding.hpp"

namespace fusegrad::python {
namespace {

nb::bytes bytes_of(std::span<const RingElement> elements) {
  return nb::bytes(elements.data(), elements.size_bytes());
}

std::vector<RingElement> elements_of(const nb::bytes& bytes) {
  if (bytes.size() % sizeof(RingElement) != 0)
    throw std::invalid_argument("a share has 32 bytes for each value, and this one is cut short");
  std::vector<RingElement> elements(bytes.size() / sizeof(RingElement));
  if (!elements.empty()) std::memcpy(elements.data(), bytes.data(), bytes.size());
  return elements;
}

/// The fields of the package's `Share`, in its order.
using ShareFields = nb::typed<nb::tuple, int, int, bool, nb::bytes, int, nb::bytes>;

ShareFields fields_of(const Share& share) {
  return nb::make_tuple(share.party, share.world_size, share.visibility == Visibility::secret,
                        bytes_of({&share.origin, 1}), share.terms, bytes_of(share.values));
}

Share share_of(nb::handle share) {
  const std::vector<RingElement> origin = elements_of(nb::cast<nb::bytes>(share.attr("origin")));
  if (origin.size() != 1) throw std::invalid_argument("a share's origin has 32 bytes");
  return {.party = nb::cast<int>(share.attr("party")),
          .world_size = nb::cast<int>(share.attr("world_size")),
          .visibility = nb::cast<bool>(share.attr("secret")) ? Visibility::secret : Visibility::open,
          .origin = origin.front(),
          .terms = nb::cast<std::uint32_t>(share.attr("terms")),
          .values = elements_of(nb::cast<nb::bytes>(share.attr("values")))};
}

}  // namespace

void bind_shares(nb::module_& module) {
  module.def("make_shares", [](const HostArray<double>& values, int world_size, bool secret) {
    const Visibility visibility = secret ? Visibility::secret : Visibility::open;
    nb::typed<nb::list, ShareFields> shares;
    for (const Share& share : Io(world_size).make_shares({values.data(), values.size()}, visibility))
      shares.append(fields_of(share));
    return shares;
  });
  module.def("add_shares",
             [](nb::handle one, nb::handle other) { return fields_of(share_of(one) += share_of(other)); });
  module.def("reconstruct", [](const nb::list& given, int world_size) -> Numpy<double> {
    std::vector<Share> shares;
    for (const nb::handle share : given) shares.push_back(share_of(share));
    return to_numpy(Io(world_size).reconstruct(shares));
  });
}

}  // namespace fusegrad::python
