#include "host/shares/share_file.hpp"

#include <array>
#include <utility>

#include <boost/endian/conversion.hpp>
#include <fmt/format.h>
#include <sodium.h>

namespace fusegrad::shares {

/// BLAKE2b-256. It shows damage, not forgery.
class Checksum {
 public:
  Checksum() { crypto_generichash_init(&state_, nullptr, 0, sizeof(RingElement)); }

  void add(std::string_view bytes) {
    crypto_generichash_update(&state_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  }

  [[nodiscard]] RingElement value() const {
    crypto_generichash_state state = state_;
    RingElement digest;
    crypto_generichash_final(&state, digest.data(), digest.size());
    return digest;
  }

 private:
  crypto_generichash_state state_{};
};

namespace {

constexpr std::string_view kMagic = "FGSHARES";

/// In the place of a record's d.
constexpr std::uint32_t kEnd = 0;

class Reader {
 public:
  explicit Reader(const Source& source) : source_(source) {}

  ShareHeader header() {
    std::string magic(kMagic.size(), '\0');
    if (source_(magic) != magic.size() || magic != kMagic)
      throw ShareError("this is not a file that fusegrad share or combine wrote");
    checksum_.add(magic);
    version_ = number();
    if (version_ < 1 || version_ > kFormatVersion) {
      throw ShareError(fmt::format("the share format is version {}, and this fusegrad reads versions 1 to {}",
                                   version_, kFormatVersion));
    }
    ShareHeader header;
    header.parties = static_cast<int>(number_in(2, Io::kMostParties, "number of parties"));
    header.party = static_cast<int>(number_in(0, header.parties - 1, "party"));
    for (std::uint32_t left = number_in(1, kMostSummands, "number of inputs"); left > 0; --left)
      header.origins.insert(element());
    party_ = header.party;
    if (version_ == 1) return header;
    header.names.resize(named_dim_ = number_in(0, kMaxDim, "number of names"));
    for (std::string& name : header.names) read_text(name);
    if (std::set(header.names.begin(), header.names.end()).size() < named_dim_)
      throw ShareError("the file is damaged: two of its axes have one name");
    header.names_columns = number_in(0, named_dim_ > 0 ? 1 : 0, "flag for named columns") == 1;
    return header;
  }

  /// Returns false at the end, once the checksum has passed.
  bool next(ShareRecord& record) {
    record.form.dim = number_in(kEnd, kMaxDim, "d");
    if (record.form.dim == kEnd) {
      const RingElement expected = checksum_.value();
      if (element() != expected) throw ShareError("the file is damaged: its checksum is wrong");
      if (std::array<char, 1> more{}; source_(more) != 0) throw ShareError("the file goes on after its end");
      return false;
    }
    if (named_dim_ > 0 && record.form.dim != named_dim_)
      throw ShareError("the file is damaged: a record does not have the axes that are named");
    record.count = number_in(1, kMostSummands, "count");
    read_text(record.object);
    // Version 1 does not count the axes apart, so each gets the record's count. Party 0 holds all of that.
    Elements& values = record.form.values;
    values.assign(InformationForm::size_for(record.form.dim),
                  to_ring(party_ == 0 ? record.count : 0).value_or(RingElement{}));
    take(values.data(), (version_ == 1 ? record.form.count_at(0) : values.size()) * sizeof(RingElement));
    return true;
  }

 private:
  void read_text(std::string& text) {
    text.resize(number_in(1, kLongestId, "length of an id"));
    take(text.data(), text.size());
  }

  void take(void* destination, std::size_t size) {
    const std::span bytes(static_cast<char*>(destination), size);
    if (source_(bytes) != size) throw ShareError("the file is cut off");
    checksum_.add({bytes.data(), size});
  }

  RingElement element() {
    RingElement result;
    take(result.data(), result.size());
    return result;
  }

  std::uint32_t number() {
    std::uint32_t value = 0;
    take(&value, sizeof(value));
    return boost::endian::little_to_native(value);
  }

  std::uint32_t number_in(std::size_t least, std::size_t most, std::string_view name) {
    const std::uint32_t value = number();
    if (value >= least && value <= most) return value;
    throw ShareError(
        fmt::format("the file is damaged: its {} is {}, not {} to {}", name, value, least, most));
  }

  const Source& source_;
  Checksum checksum_;
  std::uint32_t version_ = 0;
  int party_ = 0;
  std::size_t named_dim_ = 0;
};

}  // namespace

ShareWriter::ShareWriter(Sink sink, const ShareHeader& header)
    : sink_(std::move(sink)), checksum_(std::make_unique<Checksum>()) {
  put(kMagic);
  put(kFormatVersion);
  put(header.parties);
  put(header.party);
  put(header.origins.size());
  put(Elements(header.origins.begin(), header.origins.end()));
  put(header.names.size());
  for (const std::string& name : header.names) {
    put(name.size());
    put(name);
  }
  put(header.names_columns ? 1U : 0U);
}

ShareWriter::~ShareWriter() = default;

void ShareWriter::write(const ShareRecord& record) {
  put(record.form.dim);
  put(record.count);
  put(record.object.size());
  put(record.object);
  put(record.form.values);
}

void ShareWriter::finish() {
  put(kEnd);
  put(Elements{checksum_->value()});
}

void ShareWriter::put(std::string_view bytes) {
  checksum_->add(bytes);
  sink_(bytes);
}

void ShareWriter::put(std::uint32_t number) {
  boost::endian::native_to_little_inplace(number);
  put(std::string_view(reinterpret_cast<const char*>(&number), sizeof(number)));
}

void ShareWriter::put(std::span<const RingElement> elements) {
  put(std::string_view(reinterpret_cast<const char*>(elements.data()), elements.size_bytes()));
}

ShareHeader read_shares(const Source& source, const std::function<void(const ShareRecord&)>& visit) {
  Reader reader(source);
  ShareHeader header = reader.header();
  for (ShareRecord record; reader.next(record);) visit(record);
  return header;
}

}  // namespace fusegrad::shares
