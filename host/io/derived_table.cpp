/// Works out a table's derived columns, a row at a time.
#include <algorithm>
#include <cmath>

#include "host/arrays/degrees.hpp"
#include "host/io/cells.hpp"
#include "host/io/derived_columns.hpp"
#include "host/io/estimate_reader.hpp"
#include "host/io/input_error.hpp"

namespace fusegrad::host {
namespace {

class DerivedTable final : public Table {
 public:
  DerivedTable(std::unique_ptr<Table> given, HeaderRule rule)
      : Table(given->name()),
        given_(std::move(given)),
        rule_(std::move(rule)),
        values_(columns_.names.size()) {
    separator_ = given_->separator();
    header_ = columns_.names;
    line_ = given_->line();
  }

  bool next() override {
    if (!given_->next()) {
      numbers_.finish();
      return false;
    }
    line_ = given_->line();
    std::ranges::fill(values_, std::nullopt);
    place_.reset();
    fault_ = given_->row_fault();
    if (columns_.stamp) {
      const auto ticks = stored_number(columns_.stamp->nanoseconds);
      if (ticks) values_[columns_.stamp->first] = *ticks / 1e9;
    }
    try {
      for (const DerivedColumns::Quaternion& quaternion : columns_.quaternions) fill(quaternion);
      if (columns_.fix && fault_.empty()) fill(*columns_.fix);
    } catch (const MalformedRow& fault) {
      if (fault_.empty()) fault_ = fault.what();
    }
    for (const auto& [axis, value, column] : columns_.spreads) {
      if (!is_empty(axis)) values_[column] = value;
    }
    return true;
  }

  [[nodiscard]] std::string_view cell(Column column) const override {
    if (columns_.stamp && column == columns_.stamp->first) column = columns_.stamp->nanoseconds;
    return is_own(column) ? given_->cell(column) : std::string_view();
  }
  [[nodiscard]] bool is_empty(Column column) const override {
    return is_own(column) ? given_->is_empty(column) : !values_[column];
  }
  [[nodiscard]] std::optional<double> stored_number(Column column) const override {
    return is_own(column) ? numbers_.read(*given_, column) : values_[column];
  }
  [[nodiscard]] bool holds_dates(Column column) const override {
    return !is_own(column) || given_->holds_dates(column);
  }
  [[nodiscard]] bool may_hold_text(Column column) const override {
    return is_own(column) && given_->may_hold_text(column);
  }
  [[nodiscard]] std::string row_fault() const override { return fault_; }
  [[nodiscard]] const LocalFrame::Place* place_of_spreads() const override {
    return place_ ? &*place_ : nullptr;
  }
  [[nodiscard]] bool had_a_quaternion() const override {
    return std::ranges::any_of(columns_.quaternions,
                               [&](const auto& one) { return header_[one.first] == "rx"; });
  }

 private:
  [[nodiscard]] bool is_own(Column column) const { return column < given_->header().size(); }

  [[nodiscard]] double finite_number(Column column) const {
    if (const auto value = stored_number(column); value && std::isfinite(*value)) return *value;
    throw MalformedRow(
        unreadable(given_->header()[column], cell(column), "a finite number written like the file's others"));
  }

  void fill(const DerivedColumns::Quaternion& quaternion) {
    if (std::ranges::all_of(quaternion.parts, [&](Column column) { return is_empty(column); })) return;
    std::array<double, 4> parts{};
    std::ranges::transform(quaternion.parts, parts.begin(),
                           [&](Column column) { return finite_number(column); });
    if (parts == std::array<double, 4>{})
      throw MalformedRow("the quaternion has the length 0, so it is no rotation");
    const double unit = rule_.reading != nullptr && rule_.reading->options().degrees ? kDegree : 1;
    for (Column column = quaternion.first;
         const double number : Rotation::of_quaternion(parts).as(quaternion.form))
      values_[column++] = number / unit;
  }

  void fill(const DerivedColumns::Fix& columns) {
    // The radius that holds 68% of a round Gaussian, in its σ
    static const double kAccuracy = std::sqrt(-2 * std::log(1 - 0.68));
    if (is_empty(columns.latitude) && is_empty(columns.longitude)) return;
    Fix fix{finite_number(columns.latitude), finite_number(columns.longitude)};
    if (columns.altitude && !is_empty(*columns.altitude)) fix.altitude = finite_number(*columns.altitude);
    const double accuracy = columns.accuracy ? finite_number(*columns.accuracy) : 1;
    if (rule_.use == TableUse::messages && (accuracy <= 0 || !has_usable_spreads()))
      throw MalformedRow("the fix's spread is not above 0, so its accuracy is not known");

    const LocalFrame::Place place =
        rule_.reading->locate(fix, rule_.use != TableUse::targets, {name(), line_});
    if (columns.has_local_spreads) place_ = place;
    Column column = columns.first;
    for (const double number : std::span(place.position).first(columns.altitude ? 3 : 2))
      values_[column++] = number;
    if (columns.altitude && std::isnan(fix.altitude)) values_[column - 1].reset();
    if (columns.accuracy) values_[column] = values_[column + 1] = accuracy / kAccuracy;
  }

  /// A receiver that has no fix often reports zeros, and such a row must not become the origin.
  [[nodiscard]] bool has_usable_spreads() const {
    return rule_.reading->frame() != nullptr ||
           std::ranges::all_of(std::array{"std_x", "var_x", "cov_x_x"}, [&](const char* spread) {
             const Column column = std::ranges::find(header_, spread) - header_.begin();
             return !is_own(column) || stored_number(column).value_or(0) > 0;
           });
  }

  std::unique_ptr<Table> given_;
  HeaderRule rule_;
  DerivedColumns columns_{given_->header(), rule_};
  mutable NumberReader numbers_{*given_};
  std::vector<std::optional<double>> values_;  ///< For each column, but only those that are derived have any
  std::optional<LocalFrame::Place> place_;
  std::string fault_;
};

}  // namespace

std::unique_ptr<Table> with_derived_columns(std::unique_ptr<Table> table, const HeaderRule& rule) {
  const DerivedColumns derived(table->header(), rule);
  if (!derived.fault.empty()) throw InputError(table->name(), table->line(), derived.fault);
  if (derived.names == table->header()) return table;
  return std::make_unique<DerivedTable>(std::move(table), rule);
}

}  // namespace fusegrad::host
