#include "host/io/result_writers.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "host/wire/json.hpp"
#include "host/wire/json_writer.hpp"

namespace fusegrad::host {
namespace {

void end_line(wire::JsonWriter& object, const TableStyle& style, std::string& line, const TextSink& sink) {
  if (!style.names.empty()) object.text("names", fmt::format("{}", fmt::join(style.names, ",")));
  object.close();
  sink(line += '\n');
  line.clear();
}

}  // namespace

void GradientWriter::write_header() {
  if (style_.format != Format::csv) return;
  table_.texts({"receiver", "object", "channel", "counter"});
  if (style_.has_time) table_.text("time");
  table_.text("cost");
  for (const std::string& name : estimate_columns("grad_", style_.columns_dim, style_.names))
    table_.text(name);
  if (style_.has_grad_time) table_.text("grad_time");
  table_.end_row();
}

void GradientWriter::write(const InfoView& message, const Channel& channel, const ResultView& result) {
  const auto dim = static_cast<int>(result.estimate.mean.size());
  if (style_.format == Format::csv) {
    table_.texts({message.sender, message.object, channel.name});
    table_.integer(message.counter);
    if (style_.has_time) table_.time(message.time.value_or(NAN));
    table_.number(result.cost, style_.precision);
    table_.vector(result.estimate.mean, style_.columns_dim, style_.precision);
    table_.matrix(result.estimate.cov, dim, style_.columns_dim, style_.precision);
    if (style_.has_grad_time) table_.number(result.time, style_.precision);
    table_.end_row();
    return;
  }
  wire::JsonWriter object(line_, "gradient");
  object.text("sender", message.sender);
  object.text("receiver", message.sender);
  object.text("object", message.object);
  object.integer("counter", message.counter);
  if (message.epoch != 0) object.integer("epoch", message.epoch);
  object.text("channel", channel.name);
  object.text("mode", wire::name_of(channel.mode));
  if (style_.has_time) object.number("time", message.time.value_or(NAN), Precision::f64);
  object.number("cost", result.cost, style_.precision);
  object.vector("gradient", result.estimate.mean, style_.precision);
  object.matrix("grad_cov", result.estimate.cov, dim, style_.precision);
  if (style_.has_grad_time) object.number("grad_time", result.time, style_.precision);
  end_line(object, style_, line_, sink_);
}

void EstimateWriter::write_header() {
  if (style_.format != Format::csv) return;
  for (const std::string_view label : labels_) table_.text(label);
  for (const std::string& name : style_.means.among(estimate_columns("", style_.columns_dim, style_.names)))
    table_.text(name);
  table_.end_row();
}

void EstimateWriter::write(const std::vector<Cell>& values, EstimateView estimate) {
  const std::span labels(values.data(), labels_.size());
  const bool is_plain = style_.means.names().empty();
  const std::span<const double> means =
      is_plain ? estimate.mean : style_.means.values_of(estimate.mean, estimate.cov);
  if (style_.format != Format::csv) return write_json(labels, estimate, means);
  for (const Cell& label : labels) {
    if (const auto* id = std::get_if<std::string_view>(&label)) table_.text(*id);
    if (const auto* count = std::get_if<std::uint64_t>(&label)) table_.integer(*count);
    if (const auto* time = std::get_if<double>(&label)) table_.time(*time);
    if (const auto* number = std::get_if<Number>(&label))
      std::isnan(number->value) ? table_.text("") : table_.number(number->value, Precision::f64);
  }
  table_.vector(means, is_plain ? style_.columns_dim : static_cast<int>(means.size()), Precision::f64);
  table_.matrix(estimate.cov, estimate.dim(), style_.columns_dim, style_.precision);
  table_.end_row();
}

/// `mean` keeps the axes, and a quaternion or a fix has keys of its own.
void EstimateWriter::write_json(std::span<const Cell> labels, EstimateView estimate,
                                std::span<const double> means) {
  wire::JsonWriter object(line_, json_type_);
  for (std::size_t at = 0; at < labels.size(); ++at) {
    if (const auto* id = std::get_if<std::string_view>(&labels[at])) object.text(labels_[at], *id);
    if (const auto* count = std::get_if<std::uint64_t>(&labels[at])) object.integer(labels_[at], *count);
    if (const auto* time = std::get_if<double>(&labels[at]))
      object.number(labels_[at], *time, Precision::f64);
    if (const auto* number = std::get_if<Number>(&labels[at]))
      object.number(labels_[at], number->value, Precision::f64);
  }
  if (estimate.dim() > 0) {
    object.vector("mean", estimate.mean, Precision::f64);
    object.matrix("cov", estimate.cov, estimate.dim(), style_.precision);
  }
  for (std::size_t at = 0; const std::string& name : style_.means.names()) {
    if (std::ranges::count(style_.names, name) == 0) object.number(name, means[at], Precision::f64);
    ++at;
  }
  end_line(object, style_, line_, sink_);
}

}  // namespace fusegrad::host
