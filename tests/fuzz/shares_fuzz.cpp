// Share files, as they are and with the checksum that a fuzzer would never find.
//
// Instrument: host/shares/{share_file,sums}.cpp
#include <string>

#include <sodium.h>

#include "fuzz.hpp"
#include "host/shares/sums.hpp"

namespace fusegrad::shares {
namespace {

using fuzz::require;

std::string with_its_checksum(std::string_view file) {
  RingElement digest;
  file.remove_suffix(std::min(file.size(), digest.size()));
  crypto_generichash(digest.data(), digest.size(), reinterpret_cast<const unsigned char*>(file.data()),
                     file.size(), nullptr, 0);
  return std::string(file).append(digest.begin(), digest.end());
}

Sums read(std::string_view file) {
  return {"input", [&](std::span<char> bytes) {
            const std::size_t size = file.copy(bytes.data(), bytes.size());
            file.remove_prefix(size);
            return size;
          }};
}

std::string write(const ShareHeader& header, std::span<const ShareRecord> records) {
  std::string file;
  ShareWriter writer([&](std::string_view bytes) { file += bytes; }, header);
  for (const ShareRecord& record : records) writer.write(record);
  writer.finish();
  return file;
}

void try_file(std::string_view file) {
  try {
    const Sums sums = read(file);
    const std::string written = write(sums.header(), sums.records());
    const Sums again = read(written);
    require(write(again.header(), again.records()) == written, "sums survive a round trip");

    ShareHeader next = sums.header();
    next.party = (next.party + 1) % next.parties;
    for (const ShareRecord& total : Sums::reveal(std::vector{sums, read(write(next, sums.records()))}))
      require(total.form.values.size() == InformationForm::size_for(total.form.dim), "a total is whole");
  } catch (const ShareError& error) {
    require(*error.what() != '\0', "a refusal has a cause");
  }
}

}  // namespace
}  // namespace fusegrad::shares

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view file = fusegrad::fuzz::as_text(data, size);
  fusegrad::shares::try_file(file);
  fusegrad::shares::try_file(fusegrad::shares::with_its_checksum(file));
  return 0;
}
