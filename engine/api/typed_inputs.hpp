/// Turns the view in a field of `Inputs` into an array that the engine takes.
#pragma once

#include <cstddef>

#include "engine/api/field_lists.hpp"
#include "kernels/ops/ports.hpp"

namespace fusegrad::engine {

/// The port of that name, or the one whose gradient has it. All operations agree on its form and rank.
const kernels::Port& port_named(std::string_view name);

/// An empty array counts as left out, unless the batch is empty.
inline bool is_present(const ViewLayout& view, const ViewLayout& mean) {
  return view.is_given && (view.size > 0 || mean.size == 0);
}

/// How the numbers of one field lie. It holds for any number of items.
class FieldLayout {
 public:
  /// Throws `std::invalid_argument` if the items cannot be of the field's kind.
  FieldLayout(std::size_t field, VarType type, const ViewLayout& view);

  [[nodiscard]] bool describes(const ViewLayout& view) const {
    return view.height == given_.height && view.width == given_.width && view.steps == given_.steps;
  }

  [[nodiscard]] bool has_items_like(const FieldLayout& other) const {
    return rank_ == 0 || (given_.height == other.given_.height && given_.width == other.given_.width);
  }

  [[nodiscard]] bool is_packed() const { return has_packed_items_ && stride_ == 0; }
  /// From one item to the next, if the items are packed and only have gaps between them. Otherwise 0.
  [[nodiscard]] std::size_t stride() const { return has_packed_items_ ? stride_ : 0; }
  [[nodiscard]] std::size_t item_size() const { return height_ * width_; }
  [[nodiscard]] std::size_t bytes_of(const ViewLayout& view) const;

  void pack(const ViewLayout& view, std::byte* to) const;

  /// `data` is the view's own, or a packed copy.
  [[nodiscard]] ArrayView as_array(const ViewLayout& view, const void* data, const ViewLayout& mean) const;

 private:
  std::size_t field_;
  VarType type_;
  ViewLayout given_;
  int rank_;

  // The shape and strides of an item, where a vector is a column
  std::size_t height_;
  std::size_t width_;
  ViewLayout::Steps steps_;
  bool has_packed_items_ = true;
  std::size_t stride_ = 0;
};

}  // namespace fusegrad::engine
