#include "engine/plan/check.hpp"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include <boost/container/static_vector.hpp>

#include "engine/api/cost_definition.hpp"
#include "engine/backends/backend.hpp"
#include "engine/memory/variables.hpp"
#include "kernels/linalg/lane.hpp"
#include "kernels/tape/tape.hpp"

namespace fusegrad::engine {
namespace {

using kernels::Extent;
using kernels::Form;
using kernels::Per;
using kernels::Port;
using ArrayShape =
    boost::container::static_vector<std::size_t, 4>;  // A call checks dozens, so none allocates.

constexpr std::string_view kGradientPrefix = "grad_";

/// As Python prints a tuple.
std::string shown(const auto& shape) {
  std::string text = "(";
  for (const std::size_t extent : shape)
    text.append(text.size() > 1 ? ", " : "").append(std::to_string(extent));
  return text + (shape.size() == 1 ? ",)" : ")");
}

std::size_t size_of_shape(const ArrayShape& shape) { return product_of({shape.data(), shape.size()}); }

VarMeta meta_of(const ArrayShape& shape, VarType type) { return {{shape.begin(), shape.end()}, type}; }

ArrayShape concatenated(ArrayShape front, const ArrayShape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

void check_fusion(const Operation& operation, const Fusion& fusion, const ArrayViews& arrays) {
  if (operation.within && !arrays.contains("sender"))
    refuse("within needs sender, the number of each estimate's sender");
  if (arrays.contains("time") && !arrays.contains("drift"))
    refuse("`time` was given, but no `motion` or `drift`");
  if (!operation.pools_senders() && arrays.contains("sender") && !arrays.contains("drift"))
    refuse("sender was given, but no rule for within");
  if (!arrays.contains("member_weight")) return;
  if (!fusion.info().weighs_members) refuse("only intersection takes member_weight");
  if (fusion.weights == Weights::trace || fusion.smoothing > 0)
    refuse("member_weight takes the place of optimal weights, so leave out weights and smoothing");
  if (operation.within)
    refuse("member_weight and within cannot be combined; pool the senders in a call of their own");
}

void check_dim(const Operation& operation, int dim, bool has_weights) {
  if (operation.fusion && !has_weights && dim > operation.fusion->max_dim())
    refuse("optimal weights stop at d = ", operation.fusion->max_dim(), "; use equal weights");
  if (!operation.cost || operation.cost->fits(dim)) return;
  if (dim > kernels::kMaxLaneDim)
    refuse("expressions stop at d = ", kernels::kMaxLaneDim, ", and these estimates have d = ", dim);
  refuse("the expression uses axis ", CostDefinition::of(*operation.cost).program->least_dim - 1,
         ", but these estimates have axes 0 to ", dim - 1);
}

/// Works out a call's sizes from its inputs, and from those the shape of every array.
class Checker {
 public:
  Checker(const Step& step, const ArrayViews& arrays, GroupCount groups, bool on_gpu)
      : call_{.step = &step, .grouping = {{}, groups.count, groups.sorted, groups.largest}},
        ports_(call_.ports()),
        on_gpu_(on_gpu) {
    const Operation& operation = step.operation;
    for (const Named& array : arrays) slot_for(array.first) = &array;
    if (operation.fusion) check_fusion(operation, *operation.fusion, arrays);
    for (std::size_t port = 0; port < ports_.size(); ++port) {
      if (ports_[port].role == PortRole::input && values_[port] == nullptr &&
          ports_[port].absent == kernels::Absent::refused)
        refuse(operation.name, " needs ", ports_[port].name);
    }
    if (values_[1]->second.type == VarType::f32) call_.precision = Precision::f32;
    find_extents();
    resolve_d();
    check_frames_and_motion(call_, arrays);
    resolve_k();
    check_dim(operation, call_.sizes.d(), arrays.contains("member_weight"));
    find_counts();
    for (std::size_t port = 0; port < ports_.size(); ++port) {
      if (values_[port] != nullptr && call_.is_input(port)) check_input(port);
    }
    check_indices(call_, on_gpu);
    check_drift(call_, arrays, on_gpu);
  }

  /// Checks the results' arrays too.
  Call call() {
    for (std::size_t port = 0; port < ports_.size(); ++port) {
      if (values_[port] != nullptr && !call_.is_input(port)) check_output(port);
    }
    bool has_loss = call_.declaration->has_port("cost");
    for (std::size_t port = 0; port < ports_.size(); ++port) {
      if (gradients_[port] == nullptr) continue;
      check_gradient(port);
      if (!call_.is_input(port)) has_loss = true;
    }
    for (std::size_t port = 0; port < ports_.size(); ++port) {
      if (call_.values[port].given || call_.gradients[port].given || !call_.is_input(port) ||
          ports_[port].absent == kernels::Absent::zero || ports_[port].absent == kernels::Absent::identity)
        call_.used_ports.push_back(static_cast<std::uint8_t>(port));
    }
    if (call_.pulls_back() && !has_loss)
      refuse(call_.declaration->name, " has no cost, so its gradients need those of a loss at its outputs");
    return call_;
  }

  [[nodiscard]] std::map<std::string, VarMeta> results() const {
    std::map<std::string, VarMeta> all;
    for (std::size_t at = 0; at < ports_.size(); ++at) {
      const Port& port = ports_[at];
      if (!call_.is_input(at)) {
        all[std::string(port.name)] = meta_of(one_each(port, port.rows), type_of(port.form, call_.precision));
      } else if (port.differentiable && (values_[at] != nullptr || port.role == PortRole::setting)) {
        all[std::string(kGradientPrefix).append(port.name)] = meta_of(gradient_shape(at), real());
      }
    }
    return all;
  }

 private:
  using Named = ArrayViews::value_type;

  [[nodiscard]] VarType real() const { return type_of(Form::number, call_.precision); }

  const Named*& slot_for(std::string_view name) {
    const bool is_gradient = name.starts_with(kGradientPrefix);
    const int at = kernels::position_of(ports_, name.substr(is_gradient ? kGradientPrefix.size() : 0));
    if (at >= 0 && (is_gradient ? ports_[at].differentiable : ports_[at].role != PortRole::setting))
      return (is_gradient ? gradients_ : values_)[at];
    if (at < 0 && (name == "time" || name == "at" || name == "process_noise") &&
        call_.operation().motion.model.empty())
      refuse("`", name, "` was given, but no `motion`");
    std::string known;
    for (const Port& port : ports_) {
      if (is_gradient ? port.differentiable : port.role != PortRole::setting)
        known.append(known.empty() ? "" : ", ").append(is_gradient ? kGradientPrefix : "").append(port.name);
    }
    refuse(call_.declaration->name, " has no port named '", name, "'; it has ", known);
  }

  /// The shape of one row. With `given`, an estimate still has the axes that the sensors drop.
  [[nodiscard]] ArrayShape row_shape(const Port& port, bool given = false) const {
    const bool whole = given && call_.declaration->takes_sensors && &port - ports_.data() < 2;
    const std::optional<Cost>& cost = call_.operation().cost;
    ArrayShape shape;
    for (const Extent extent : {port.height, port.width}) {
      if (extent == Extent::p) {
        if (cost) shape.push_back(cost->parameters().size());
      } else if (extent != Extent::none) {
        shape.push_back(whole ? call_.given_dim : call_.sizes[extent]);
      }
    }
    return shape;
  }

  /// The shape of an array that has a row for each item, group or pair.
  [[nodiscard]] ArrayShape one_each(const Port& port, Per per, bool given = false) const {
    ArrayShape front{call_.rows_per(per)};
    if (per == Per::pair) front = {call_.rows_per(Per::item), call_.rows_per(Per::other)};
    if (per == Per::item && count_from_ == nullptr) front.clear();
    return concatenated(std::move(front), row_shape(port, given));
  }

  [[nodiscard]] ArrayShape gradient_shape(std::size_t at) const {
    const Argument& value = call_.values[at];
    return concatenated(value.shared || !value.given ? ArrayShape() : ArrayShape{value.rows},
                        row_shape(ports_[at]));
  }

  /// Each extent comes from the first input whose shape shows it.
  void find_extents() {
    call_.sizes[Extent::frame] = kernels::kFrameSize;
    call_.sizes[Extent::arm] = 3;
    for (std::size_t at = 0; at < ports_.size(); ++at) {
      const Port& port = ports_[at];
      if (values_[at] == nullptr || !call_.is_input(at)) continue;
      const auto& stated = values_[at]->second.shape;
      if (!stated) {
        if (port.height == Extent::densities || port.height == Extent::model)
          note_extent(port.height, values_[at]->second.size, values_[at]);
        if ((port.height == Extent::pose || port.height == Extent::mount || port.height == Extent::lever) &&
            source_of(port.height) == nullptr)
          refuse(port.name, " needs its shape");
        continue;
      }
      const std::size_t rank = row_shape(port).size();
      const auto& shape = *stated;
      if (shape.size() != rank && shape.size() != rank + 1)
        refuse(port.name, " has shape ", shown(shape), ", but must have ", rank,
               " axes for all items, or one more for one each");
      if (rank > 0) note_extent(port.height, shape[shape.size() - rank], values_[at]);
      if (rank > 1) note_extent(port.width, shape.back(), values_[at]);
    }
  }

  /// Takes d down to the axes that are kept.
  void resolve_d() {
    if (source_of(Extent::d) == nullptr) refuse("no array's shape shows d; give that of mean");
    const Sensors& sensors = call_.operation().sensors;
    call_.given_dim = call_.sizes.d();
    if (const std::size_t named = call_.operation().names.size();
        named > 0 && std::cmp_not_equal(named, call_.given_dim))
      refuse("`names` has ", named, " names, but the estimates have ", call_.given_dim, " axes");
    if (!sensors.fits(call_.given_dim))
      refuse("axes or angles names an axis that estimates of dim = ", call_.given_dim, " lack");
    call_.sizes[Extent::d] = sensors.kept_dim(call_.given_dim);
  }

  /// The extent k is d, unless some array has shown otherwise.
  void resolve_k() {
    if (call_.sizes.k() == 0 && std::ranges::count(ports_, Extent::k, &Port::height) > 0)
      call_.sizes[Extent::k] = call_.sizes.d();
    for (std::size_t at = 0; at < ports_.size(); ++at) {
      if (values_[at] == nullptr && ports_[at].absent == kernels::Absent::identity &&
          ports_[at].form == Form::matrix && call_.sizes.k() != call_.sizes.d())
        refuse(shape_of(source_of(Extent::k)), " and ", shape_of(source_of(Extent::d)), ", so ",
               ports_[at].name, " cannot be left out");
    }
  }

  [[nodiscard]] const Named* source_of(Extent extent) const { return extent_from_[static_cast<int>(extent)]; }

  void note_extent(Extent extent, std::size_t size, const Named* array) {
    const Named*& source = extent_from_[static_cast<int>(extent)];
    if (source != nullptr || extent == Extent::frame || extent == Extent::arm) return;
    if (size < 1 || size > kMaxDim) refuse(shape_of(array), ", but a dimension must be from 1 to ", kMaxDim);
    source = array;
    call_.sizes[extent] = static_cast<int>(size);
  }

  static std::string shape_of(const Named* array) {
    const auto& [name, view] = *array;
    return view.shape ? name + " has shape " + shown(*view.shape)
                      : name + " has " + std::to_string(view.size) + " values";
  }

  /// Counts an array's rows. Returns nothing if it has one row for all.
  [[nodiscard]] std::optional<std::size_t> rows_of(const Port& port, const ArrayView& array) const {
    const ArrayShape row = row_shape(port, true);
    if (array.shape)
      return array.shape->size() > row.size() ? std::optional(array.shape->front()) : std::nullopt;
    return array.size == size_of_shape(row) && may_share(port)
               ? std::nullopt
               : std::optional(array.size / size_of_shape(row));
  }

  [[nodiscard]] const Named* index_of(const Port& port) const {
    return port.index.empty() ? nullptr : values_[kernels::position_of(ports_, port.index)];
  }

  void find_counts() {
    call_.count = call_.others = 1;
    for (std::size_t at = 0; at < ports_.size(); ++at) {
      const Port& port = ports_[at];
      if (values_[at] == nullptr || !call_.is_input(at) || port.rows == Per::group ||
          index_of(port) != nullptr)
        continue;
      const Named*& source = port.rows == Per::other ? others_from_ : count_from_;
      const auto rows = rows_of(port, values_[at]->second);
      if (source != nullptr || !rows) continue;
      source = values_[at];
      (port.rows == Per::other ? call_.others : call_.count) = checked_count(*rows);
    }
    if (call_.declaration->on_groups()) return find_groups();
    call_.grouping = {};
  }

  void find_groups() {
    const int at = call_.declaration->group_port;
    check_input(at);
    const ArrayView& numbers = values_[at]->second;
    Grouping& grouping = call_.grouping;
    grouping.group = {static_cast<const Index*>(numbers.data), numbers.size};
    if (on_gpu_ && call_.count > 0 && grouping.count < 1)
      refuse("a grouping in device memory needs its count");
    const Index needed = on_gpu_ ? 0 : survey(grouping);
    if (grouping.count == 0) grouping.count = needed;
    if (grouping.count < needed) refuse("group holds ", needed - 1, ", but its count is ", grouping.count);
    if (call_.count == 0 && grouping.count > 0)
      refuse("there are no estimates, so the count of groups must be 0");
    checked_count(grouping.count);
  }

  /// What the arrays of this port must agree with.
  [[nodiscard]] std::string reasons(const Port& port, Per per, const Named* array) const {
    std::vector<const Named*> sources;
    for (const Named* source :
         {source_of(Extent::d), source_of(port.height), per == Per::other ? others_from_ : count_from_}) {
      if (source != nullptr && source != array && std::ranges::count(sources, source) == 0)
        sources.push_back(source);
    }
    std::string text =
        per == Per::group ? "there are " + std::to_string(call_.grouping.count) + " groups" : "";
    for (const Named* source : sources) text.append(text.empty() ? "" : " and ").append(shape_of(source));
    return text.empty() ? "" : text + ", so ";
  }

  /// The array must have the shape `wanted`, or else the shape `row` if it may be `shared`.
  Argument checked(const Port& port, const Named* array, VarType type, const ArrayShape& wanted,
                   const ArrayShape& row, bool shared) const {
    const auto& [name, view] = *array;
    if (view.type != type) refuse(name, " holds ", name_of(view.type), ", not ", name_of(type));
    if (view.shape && product_of(*view.shape) != view.size)
      refuse("the ", view.size, " values of ", name, " do not fill its shape");
    const auto has = [&](const ArrayShape& shape) {
      return view.shape ? std::ranges::equal(*view.shape, shape) : view.size == size_of_shape(shape);
    };
    const bool is_shared = shared && has(row);
    if (!is_shared && !has(wanted)) {
      const bool either = shared && wanted != row;
      if (view.shape) {
        refuse(shape_of(array), ", but ", reasons(port, port.rows, array), "it must be ",
               either ? shown(row) + " or " : "", shown(wanted));
      }
      if (either && size_of_shape(row) != size_of_shape(wanted))
        refuse(shape_of(array), "; give ", size_of_shape(row), " for all, or ", size_of_shape(wanted),
               " for one each");
      refuse(shape_of(array), ", but needs ", size_of_shape(wanted));
    }
    const std::size_t row_size = size_of_shape(row);
    return {.given = true,
            .data = static_cast<std::byte*>(const_cast<void*>(view.data)),
            .row_size = row_size,
            .row_bytes = row_size * size_of(type),
            .rows = row_size > 0 ? view.size / row_size : 1,
            .shared = is_shared};
  }

  void check_input(std::size_t at) {
    const Port& port = ports_[at];
    const ArrayShape row = row_shape(port, true);
    const Named* index = index_of(port);
    const ArrayShape wanted = index != nullptr
                                  ? concatenated({rows_of(port, values_[at]->second).value_or(1)}, row)
                                  : one_each(port, port.rows, true);
    Argument& value = call_.values[at] =
        checked(port, values_[at], type_of(port.form, call_.precision), wanted, row, may_share(port));
    if (index != nullptr && !value.shared) value.index = static_cast<const Index*>(index->second.data);
  }

  static void check_writable(const Named* array) {
    if (!array->second.writable) refuse(array->first, " is a result, but its array is read-only");
  }

  void check_output(std::size_t at) {
    const Port& port = ports_[at];
    check_writable(values_[at]);
    if (port.name == "weight" && call_.operation().fusion && !call_.operation().fusion->info().weighs_members)
      refuse("only intersection has a weight for each member");
    call_.values[at] = checked(port, values_[at], type_of(port.form, call_.precision),
                               one_each(port, port.rows), row_shape(port), false);
  }

  void check_gradient(std::size_t at) {
    const Port& port = ports_[at];
    Argument& gradient = call_.gradients[at];
    if (!call_.is_input(at)) {
      gradient =
          checked(port, gradients_[at], real(), one_each(port, port.gradient_rows), row_shape(port), true);
      return;
    }
    const Argument& value = call_.values[at];
    if (port.rows == Per::group && port.role == PortRole::input && call_.operation().cost &&
        call_.operation().cost->info().of_group)
      refuse(call_.operation().cost->info().name, " has no target, so it has no gradient there");
    if (!value.given && port.role != PortRole::setting)
      refuse(port.name, " was not given, so it has no gradient");
    check_writable(gradients_[at]);
    gradient = checked(port, gradients_[at], real(), gradient_shape(at), row_shape(port), false);
    gradient.given = gradient.row_size > 0;
    gradient.shared = value.shared || !value.given;
    gradient.index = value.index;
  }

  Call call_;
  std::span<const Port> ports_;
  bool on_gpu_;
  std::array<const Named*, kernels::kMostPorts> values_{};
  std::array<const Named*, kernels::kMostPorts> gradients_{};

  // The inputs that decided the sizes.
  std::array<const Named*, kernels::kExtents> extent_from_{};
  const Named* count_from_ = nullptr;
  const Named* others_from_ = nullptr;
};

}  // namespace

Index count_numbered(std::string_view name, std::span<const Index> numbers) {
  const auto [lowest, highest] = extremes_of(numbers);
  if (lowest < 0 || highest >= kMostItems) {
    refuse(name, " holds ", lowest < 0 ? lowest : highest, "; its numbers must be from 0 to ",
           kMostItems - 1);
  }
  return highest + 1;
}

Index survey(Grouping& grouping) {
  const std::span<const Index> numbers = grouping.group;
  grouping.sorted = never_falls(numbers);
  const bool fits =
      grouping.sorted && !numbers.empty() && numbers.front() >= 0 && numbers.back() < kMostItems;
  return fits ? numbers.back() + 1 : count_numbered("group", numbers);
}

void check_empty_groups(Index groups, std::size_t members, std::size_t bytes_each) {
  if (std::cmp_less_equal(groups, members) || (groups - members) * bytes_each <= kMostEmptyBytes) return;
  refuse("group holds ", groups - 1, " for only ", members,
         " estimates, and the rows of the empty groups would take over ", kMostEmptyBytes >> 20,
         " MiB; number the groups from 0 without gaps");
}

void check_picked_rows(const Call& call, std::string_view index, Index needed) {
  for (std::size_t at = 0; at < call.ports().size(); ++at) {
    const Port& port = call.ports()[at];
    const Argument& value = call.values[at];
    const bool of_targets = port.index == "target_index";  // An index says that there is a table of those.
    if (port.index != index || !value.given || (value.shared && !of_targets) ||
        std::cmp_greater_equal(value.rows, needed))
      continue;
    refuse(port.name, " holds ", value.rows, ", but ", port.index, " needs at least ", needed,
           of_targets ? " targets" : " rows");
  }
}

void check_indices(const Call& call, bool on_gpu) {
  for (const std::string_view name : {"target_index", "sender", "group"}) {
    const int at = kernels::position_of(call.ports(), name);
    if (at < 0 || !call.values[at].given || std::ranges::count(call.ports(), name, &Port::index) == 0)
      continue;
    const std::span numbers(reinterpret_cast<const Index*>(call.values[at].data), call.values[at].rows);
    check_picked_rows(call, name, on_gpu ? std::min(call.count, 1) : count_numbered(name, numbers));
  }
}

Call check_call(const Step& step, const ArrayViews& arrays, GroupCount groups, bool on_gpu) {
  return Checker(step, arrays, groups, on_gpu).call();
}

std::map<std::string, VarMeta> possible_results(const Step& step, const ArrayViews& inputs,
                                                GroupCount groups) {
  return Checker(step, inputs, groups, true).results();
}

}  // namespace fusegrad::engine
