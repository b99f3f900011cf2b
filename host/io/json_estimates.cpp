/// Estimates from the info objects of a JSON Lines file.
#include <algorithm>
#include <bitset>
#include <cmath>
#include <utility>

#include <boost/algorithm/string.hpp>

#include "fusegrad/arrays.hpp"
#include "host/arrays/estimate_view.hpp"
#include "host/arrays/forms.hpp"
#include "host/io/cells.hpp"
#include "host/io/estimate_reader.hpp"
#include "host/io/header.hpp"
#include "host/io/input_error.hpp"
#include "host/wire/digits.hpp"

namespace fusegrad::host {
namespace {

class JsonEstimates final : public EstimateReader {
 public:
  JsonEstimates(LineReader& lines, Content content)
      : EstimateReader(lines.name(), std::move(content)), lines_(lines) {
    static_cast<void>(reader_.read(lines.text(), [&](const wire::JsonObject& object) {
      if (names_.empty()) read_names(object);
    }));
    if (content_.targets) pick_axes();
    if (!content_.scene.empty() && content_.scene != name_of(Key::scene))
      throw InputError(lines.name(), "in JSON Lines, the key of a scene must be scene");
  }

  [[nodiscard]] FileAxes axes() const override {
    return {picked_.empty() ? names_ : content_.names,
            names_.empty() ? FileAxes::Source::none : FileAxes::Source::columns};
  }

  [[nodiscard]] int dim() const override { return 0; }
  [[nodiscard]] std::size_t line() const override { return lines_.number(); }

  void for_each_row(const std::function<void()>& visit) override {
    const wire::JsonReader::Visit visit_object = [&](const wire::JsonObject& object) {
      look_at(object);
      visit();
    };
    do {
      const std::string_view line = lines_.text();
      if (line.find_first_not_of(" \t") == std::string_view::npos || is_comment(line)) continue;
      if (std::string fault = reader_.read(line, visit_object); !fault.empty()) {
        object_ = &no_object_;
        fault_ = std::move(fault);
        visit();
      }
    } while (lines_.next());
  }

  [[nodiscard]] std::optional<std::string_view> text(Key key) const override {
    if (key == Key::scene && content_.scene.empty()) return std::nullopt;
    if (object_->has(key)) return object_->text(key);
    return expected_[static_cast<std::size_t>(key)] ? std::optional<std::string_view>("") : std::nullopt;
  }

  const Estimate& estimate() override {
    check_row();
    const auto mean = object_->vector(Key::mean);
    if (mean.empty()) refuse_array(Key::mean, fmt::format("1 to {} numbers", kMaxDim));
    const auto cov = object_->matrix(Key::cov, mean.size());
    const std::vector<double> stand_in =
        cov.empty() && !content_.targets
            ? reading().covariance_of(names_.empty() ? content_.names : names_, mean.size())
            : std::vector<double>();
    if (cov.empty() &&
        ((!content_.targets && stand_in.empty()) || object_->has(Key::cov) || object_->has(Key::covariance)))
      refuse_array(Key::cov, fmt::format("{0} rows of {0} numbers", mean.size()));
    if (!names_.empty() &&
        ((object_->text(Key::names).value_or(listed_) != listed_ && names_in(*object_) != names_) ||
         mean.size() != names_.size()))
      throw MalformedRow(fmt::format("the axes are not {}, as on the first line", excerpt(listed_)));
    if (names_.empty() && object_->has(Key::names) && names_in(*object_) != content_.names)
      throw MalformedRow("this line names its axes, but the first line does not");
    estimate_.mean.assign(mean.begin(), mean.end());
    estimate_.cov.assign(cov.begin(), cov.end());
    if (!stand_in.empty()) estimate_.cov = stand_in;
    close_gaps(estimate_);
    read_fix();
    if (picked_.empty()) return estimate_;
    const std::vector<double> whole = std::exchange(estimate_, {}).mean;
    for (const std::size_t i : picked_) {
      estimate_.mean.push_back(whole[i]);
      for (const std::size_t j : std::span(picked_).first(cov.empty() ? 0 : picked_.size()))
        estimate_.cov.push_back(cov[i * mean.size() + j]);
    }
    return estimate_;
  }

  const Estimate& pose() override {
    if (!object_->has(Key::pose)) {
      pose_ = {.mean = std::vector<double>(pose_.mean.size(), NAN)};
      return pose_;
    }
    const auto mean = object_->vector(Key::pose);
    if (mean.size() != 3 && mean.size() != 6) refuse_array(Key::pose, "3 or 6 numbers");
    const auto cov = object_->matrix(Key::pose_cov, mean.size());
    if (cov.empty() && object_->has(Key::pose_cov))
      refuse_array(Key::pose_cov, fmt::format("{0} rows of {0} numbers", mean.size()));
    pose_ = EstimateView{mean, cov}.copy();
    return pose_;
  }

  std::span<const UnreadCell> unread_cells() override {
    unread_.clear();
    for (const auto& [key, text] : object_->others())
      unread_.push_back({key, is_text(text) ? text : std::string_view()});
    return unread_;
  }

 protected:
  std::optional<double> seconds() override { return wire::parse_number(text(Key::time).value_or("")); }

  void check_row() const override {
    if (!fault_.empty()) throw MalformedRow(fault_);
  }

 private:
  static std::vector<std::string> names_in(const wire::JsonObject& object) {
    std::vector<std::string> names;
    const std::string listed = boost::to_lower_copy(std::string(object.text(Key::names).value_or("")));
    return boost::split(names, listed, boost::is_any_of(", "), boost::token_compress_on);
  }

  void read_names(const wire::JsonObject& object) {
    if (!object.has(Key::names)) return;
    listed_ = object.text(Key::names).value_or("");
    names_ = names_in(object);
    if (const std::size_t dim = object.vector(Key::mean).size();
        listed_.empty() || (dim > 0 && names_.size() != dim)) {
      throw InputError(
          lines_.name(), lines_.number(),
          R"(names must have a name for each axis, as in "x,y" or ["x","y"]; `rename` names= passes over it)");
    }
  }

  /// A result has its fix beside its mean. That counts, since this run may have another origin.
  void read_fix() {
    const auto number = [&](std::string_view name) -> double {
      for (const auto& [key, text] : object_->others()) {
        if (key == name) return wire::parse_number(text).value_or(NAN);
      }
      return NAN;
    };
    const auto axis = [&](const char* name) -> std::size_t {
      return std::ranges::find(names_, name) - names_.begin();
    };
    const Fix fix{number("latitude"), number("longitude"), number("altitude")};
    if (std::isnan(fix.latitude + fix.longitude) || std::max(axis("x"), axis("y")) == names_.size()) return;
    const auto [x, y, z] = reading().locate(fix, !content_.targets, {lines_.name(), line()}).position;
    estimate_.mean[axis("x")] = x;
    estimate_.mean[axis("y")] = y;
    if (axis("z") < names_.size() && !std::isnan(fix.altitude)) estimate_.mean[axis("z")] = z;
  }

  wire::JsonReader::Rename renamer() {
    if (reading().options().renames.empty()) return {};
    return [this](std::string_view key) {
      return content_.targets && is_label(key) ? key : reading().renamed(key);
    };
  }

  /// A target's axes are those of the messages, in their order.
  void pick_axes() {
    content_.names = in_form_of(names_, content_.names);
    const auto is_lacking = [&](const std::string& name) { return std::ranges::count(names_, name) == 0; };
    if (content_.truth && !std::ranges::all_of(content_.names, is_lacking))
      std::erase_if(content_.names, is_lacking);
    for (const std::string& name :
         std::span(content_.names).first(names_.empty() ? 0 : content_.names.size())) {
      picked_.push_back(std::ranges::find(names_, name) - names_.begin());
      if (picked_.back() == names_.size())
        throw InputError(lines_.name(), lines_.number(), "the targets have no axis " + name);
    }
  }

  /// A reply names an object and a counter too, and must not supersede the estimate that it answers.
  void look_at(const wire::JsonObject& object) {
    fault_ = object.fault();
    if (const auto type = object.text(Key::type); type && type != "info")
      fault_ = fmt::format(R"(type is {}, not "info")", excerpt(*type));
    object_ = fault_.empty() ? &object : &no_object_;
    for (const Key key : {Key::sender, Key::object, Key::counter, Key::time, Key::scene}) {
      if (object_->has(key)) expected_.set(static_cast<std::size_t>(key));
    }
  }

  [[noreturn]] void refuse_array(Key key, std::string_view content) const {
    throw MalformedRow(object_->has(key) ? fmt::format("{} is not an array of {}", name_of(key), content)
                                         : fmt::format("the key {} is missing", name_of(key)));
  }

  std::string listed_;
  std::vector<std::string> names_;
  std::vector<std::size_t> picked_;
  LineReader& lines_;
  wire::JsonReader reader_{renamer()};
  std::vector<UnreadCell> unread_;
  const wire::JsonObject no_object_{};
  const wire::JsonObject* object_ = &no_object_;
  std::string fault_;
  /// Once a line has had a key, it is like a column: a line without it has lost it.
  std::bitset<wire::kKeyNames.size()> expected_;
  Estimate estimate_;
  Estimate pose_;
};

}  // namespace

std::unique_ptr<EstimateReader> open_json_lines(LineReader& lines, const Content& content) {
  return std::make_unique<JsonEstimates>(lines, content);
}

}  // namespace fusegrad::host
