#include "engine/api/typed_inputs.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <utility>

#include "engine/memory/variables.hpp"
#include "engine/plan/check.hpp"
#include "engine/plan/preprocessing.hpp"

namespace fusegrad {
namespace engine {
namespace {

/// Copies one word from each item. A core fetches from several places at once faster than from one.
template <class Word>
void copy_scalars(const std::byte* from, std::ptrdiff_t count, std::ptrdiff_t step, std::byte* to) {
  constexpr std::ptrdiff_t kStreams = 8;
  constexpr std::ptrdiff_t kAhead = 16;
  constexpr std::ptrdiff_t kBytes = sizeof(Word);
  const auto copy = [=](std::ptrdiff_t item) {
    std::memcpy(to + item * kBytes, from + item * step * kBytes, kBytes);
  };
  const std::ptrdiff_t length = count / kStreams;
  for (std::ptrdiff_t item = 0; item < length; ++item) {
    const std::ptrdiff_t later = std::min(item + kAhead, length);
    for (std::ptrdiff_t stream = 0; stream < kStreams; ++stream) {
      __builtin_prefetch(from + (stream * length + later - 1) * step * kBytes, 0, 2);
      copy(stream * length + item);
    }
  }
  for (std::ptrdiff_t item = kStreams * length; item < count; ++item) copy(item);
}

template <class Word>
void copy_items(const std::byte* from, std::size_t count, std::ptrdiff_t height, std::ptrdiff_t width,
                const ViewLayout::Steps& steps, std::byte* to) {
  if (height * width == 1)
    return copy_scalars<Word>(from, static_cast<std::ptrdiff_t>(count), steps.item, to);
  const auto copy = [&](std::ptrdiff_t at) {
    std::memcpy(to, from + at * static_cast<std::ptrdiff_t>(sizeof(Word)), sizeof(Word));
    to += sizeof(Word);
  };
  const std::ptrdiff_t items = static_cast<std::ptrdiff_t>(count) / (height * width);
  for (std::ptrdiff_t item = 0; item < items; ++item) {
    for (std::ptrdiff_t i = 0; i < height; ++i) {
      for (std::ptrdiff_t j = 0; j < width; ++j) copy(item * steps.item + i * steps.row + j * steps.column);
    }
  }
}

}  // namespace

const kernels::Port& port_named(std::string_view name) {
  static const auto kByName = [] {
    std::map<std::string_view, kernels::Port> all;
    for (const Declaration& declared : declarations()) {
      for (const kernels::Port& port : declared.ports) all.try_emplace(port.name, port);
      for (const kernels::Port& port : preprocessing_ports(declared)) all.try_emplace(port.name, port);
    }
    for (const char* scene : {"scene", "target_scene"})
      all.try_emplace(scene, kernels::takes(scene, kernels::Form::index));
    return all;
  }();
  return kByName.at(name.starts_with("grad_") ? name.substr(5) : name);
}

FieldLayout::FieldLayout(std::size_t field, VarType type, const ViewLayout& view)
    : field_(field),
      type_(type),
      given_(view),
      rank_(rank_of(port_named(kInputNames[field]))),
      height_(std::max(view.height, 1)),
      width_(std::max(view.width, 1)),
      steps_(view.steps) {
  const std::string_view name = kInputNames[field];
  if (view.height < 0 || view.width < 0 || view.size % item_size() != 0)
    refuse(name, " has ", view.size, " values, which do not make whole items of ", view.height, " × ",
           width_);
  if (rank_ < 2 && height_ == 1) {
    std::swap(height_, width_);
    std::swap(steps_.row, steps_.column);
  }
  if (rank_ < 2 && width_ > 1)
    refuse(name, " takes no matrix; give the rows or the columns of one with each_row or each_column");
  if (view.steps == ViewLayout::Steps()) return;

  const auto lies_by = [&](std::size_t row, std::size_t column) {
    return (height_ == 1 || std::cmp_equal(steps_.row, row)) &&
           (width_ == 1 || std::cmp_equal(steps_.column, column));
  };
  const bool is_symmetric = port_named(name).form == kernels::Form::symmetric;
  has_packed_items_ = (lies_by(width_, 1) || (is_symmetric && lies_by(1, height_))) &&
                      std::cmp_greater_equal(steps_.item, item_size());
  if (std::cmp_greater(steps_.item, item_size())) stride_ = steps_.item;
}

std::size_t FieldLayout::bytes_of(const ViewLayout& view) const { return view.size * size_of(type_); }

void FieldLayout::pack(const ViewLayout& view, std::byte* to) const {
  const auto copy = type_ == VarType::f64 ? copy_items<std::uint64_t> : copy_items<std::uint32_t>;
  copy(static_cast<const std::byte*>(view.data()), view.size, static_cast<std::ptrdiff_t>(height_),
       static_cast<std::ptrdiff_t>(width_), steps_, to);
}

ArrayView FieldLayout::as_array(const ViewLayout& view, const void* data, const ViewLayout& mean) const {
  ArrayView array;
  array.data = data;
  array.size = view.size;
  array.type = type_;
  const bool shows_its_shape = rank_ == 1 ? view.height > 0 : rank_ == 2 && view.width > 0;
  if (!shows_its_shape) return array;
  std::vector<std::size_t>& shape = array.shape.emplace();
  const std::size_t items = view.size / item_size();
  // A single item is one for all, unless it is part of the batch's only estimate.
  const bool is_of_an_estimate = &view == &mean || (kInputNames[field_] == "cov" && mean.size == height_);
  if (items != 1 || is_of_an_estimate) shape.push_back(items);
  shape.push_back(height_);
  if (rank_ == 2) shape.push_back(width_);
  return array;
}

}  // namespace engine

template <class Real>
NamedInputs::NamedInputs(const Inputs<Real>& inputs) {
  for (std::size_t field = 0; const ViewLayout* view : engine::fields_of(inputs)) {
    if (engine::is_present(*view, inputs.mean)) {
      const engine::FieldLayout layout(field, engine::kInputTypes<Real>[field], *view);
      const void* data = view->data();
      if (!layout.is_packed()) {
        std::byte* copy = copies_.emplace_back(layout.bytes_of(*view)).data();
        layout.pack(*view, copy);
        data = copy;
      }
      arrays_.emplace(engine::kInputNames[field], layout.as_array(*view, data, inputs.mean));
    }
    ++field;
  }
}

template NamedInputs::NamedInputs(const Inputs<double>&);
template NamedInputs::NamedInputs(const Inputs<float>&);

}  // namespace fusegrad
