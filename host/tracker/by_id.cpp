#include <algorithm>
#include <array>
#include <unordered_map>

#include "host/arrays/secret_hash.hpp"
#include "host/tracker/assigner.hpp"

namespace fusegrad::host {
namespace {

class ById final : public Assigner {
 public:
  explicit ById(TrackTable& table) : table_(table) {}

  void add(const Arrivals& arrivals, std::span<const Index> order,
           std::span<const std::string_view> objects) override {
    constexpr std::size_t kRowsAtOnce = 8192;
    for (std::size_t first = 0; first < order.size(); first += kRowsAtOnce) {
      for (const Index row : order.subspan(first, std::min(kRowsAtOnce, order.size() - first)))
        arrivals.out.status[row] = place(arrivals, row, objects[row]);
      for (const Index track : table_.update(arrivals)) {
        if (table_[track].messages() == 0) release(track);
      }
    }
    for (const Index row : order) {
      if (arrivals.out.status[row] == Status::ok) recent_[heard_++ % recent_.size()] = time_of(arrivals, row);
    }
    if (heard_ < recent_.size()) return;
    std::ranges::nth_element(recent_, recent_.begin() + recent_.size() / 2);
    sweep(recent_[recent_.size() / 2], 2 * std::exchange(heard_, 0), swept_until_);
    swept_until_ = arrivals.first_serial + arrivals.count;
  }

  void write(ArchiveWriter& out) const override {
    out(heard_, cursor_, swept_until_, nothing_ends_until_);
    for (const double time : recent_) out(time);
  }

  void read(ArchiveReader& in) override {
    in(heard_, cursor_, swept_until_, nothing_ends_until_);
    for (double& time : recent_) in(time);
    for (Index track = 0; track < table_.places(); ++track) {
      if (table_[track].is_live && !places_.try_emplace(table_[track].object, track).second)
        refuse_as_damaged();
    }
  }

 private:
  struct Hash {
    using is_transparent = void;  // NOLINT(readability-identifier-naming): the standard's name
    std::size_t operator()(std::string_view id) const {
      return secret_hash(std::hash<std::string_view>()(id));
    }
  };

  [[nodiscard]] double time_of(const Arrivals& arrivals, Index row) const {
    return arrivals.rows[row * table_.filter().sizes().message + ResumableFilter::kTime];
  }

  Status place(const Arrivals& arrivals, Index row, std::string_view object) {
    const std::uint64_t serial = arrivals.first_serial + row;
    auto found = places_.find(object);
    if (found == places_.end()) {
      if (table_.is_full() && !make_room(time_of(arrivals, row))) return Status::over_limit;
      found = places_.try_emplace(Id(object), table_.create(serial, time_of(arrivals, row), object)).first;
    }
    return table_.insert(found->second, serial, &arrivals.rows[row * table_.filter().sizes().message],
                         arrivals.sender.empty() ? 0 : arrivals.sender[row], arrivals.drops_repeats);
  }

  void release(Index track) {
    places_.erase(table_[track].object);
    table_.release(track);
  }

  /// Looks at the next places in turn, and spares the tracks that have been heard from that serial number on.
  void sweep(double now, std::size_t count, std::uint64_t spared) {
    for (count = std::min<std::size_t>(count, table_.places()); count > 0; --count) {
      const auto track = static_cast<Index>(cursor_++ % table_.places());
      if (table_[track].heard < spared && table_.is_over(table_[track], now)) release(track);
    }
  }

  /// Looks at every track, unless the last look showed that none can have ended yet.
  bool make_room(double now) {
    if (now <= nothing_ends_until_) return false;
    sweep(now, table_.places(), UINT64_MAX);
    nothing_ends_until_ = table_.is_full() ? table_.earliest_end() : -INFINITY;
    return !table_.is_full();
  }

  TrackTable& table_;
  std::unordered_map<Id, Index, Hash, std::equal_to<>> places_;

  /// The times of the latest messages. Their median is the present, so one wrong clock ends no track.
  std::array<double, 64> recent_{};
  std::uint64_t heard_ = 0;  ///< Since the last sweep
  std::uint64_t cursor_ = 0;
  std::uint64_t swept_until_ = 0;  ///< A serial number
  double nothing_ends_until_ = -INFINITY;
};

}  // namespace

std::unique_ptr<Assigner> assigner_by_id(TrackTable& table) { return std::make_unique<ById>(table); }

}  // namespace fusegrad::host
