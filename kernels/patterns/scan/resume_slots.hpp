/// `AssignSlots` for a track that is resumed. Its state lists the senders that it has heard.
#pragma once

#include <algorithm>

#include "kernels/patterns/scan/drift_slots.hpp"
#include "kernels/patterns/scan/resumption.hpp"

namespace fusegrad::kernels {

class ResumedSlots {
 public:
  ResumedSlots(const ScanJob& job, double* list, int count)
      : job_(job), begin_(reinterpret_cast<Heard*>(list)), end_(begin_ + count) {}

  /// Writes a message's coefficients and notes it in the list. Returns the age of the message that it
  /// follows.
  template <class Dim>
  double take(Index row, double sender) {
    const GivenDrift own(job_, row);
    const bool counts = own.counts<double, Dim>(job_, row);
    double age = kInfinity<double>;
    const int slot = counts && own.is_valid() && own.share > 0 ? place(own, sender + 1, age) : -1;
    own.write_coefficients(job_, row, slot, age, counts);
    return age;
  }

 private:
  int place(const GivenDrift& own, double sender, double& age) {
    const auto is_recent = [&](const Heard& one) {
      return one.sender > 0 && own.time - one.time <= job_.motion.max_age;
    };
    if (std::none_of(begin_, end_, is_recent)) std::fill(begin_, end_, Heard{});
    const int slots = job_.drift.slots;
    Heard* entry = std::ranges::find(begin_, end_, sender, &Heard::sender);
    if (entry != end_) age = Heard{sender, entry->time, own.drift_time}.age_at(own.time);
    if (entry >= begin_ + slots) {
      auto used = static_cast<int>(std::ranges::find(begin_, begin_ + slots, 0, &Heard::sender) - begin_);
      const int slot = vacant_slot(slots, used, [&](int other) { return begin_[other].age_at(own.time); });
      if (entry == end_)
        entry = std::ranges::max_element(begin_ + slots, end_, {},
                                         [&](const Heard& one) { return one.age_at(own.time); });
      if (slot >= 0) {
        if (entry != end_) *entry = begin_[slot];
        entry = begin_ + slot;
        age = kInfinity<double>;
      }
    }
    if (entry != end_) *entry = {sender, own.time, own.drift_time};
    return entry < begin_ + slots ? static_cast<int>(entry - begin_) : -1;
  }

  const ScanJob& job_;
  Heard* begin_;
  Heard* end_;
};

}  // namespace fusegrad::kernels
